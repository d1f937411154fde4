"""Islands: what migrates, what the history says, and the same bits on any devices."""

import signal
import time

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from support import (
    assert_same_bits,
    assert_same_run,
    finish,
    on_two_processes,
    python,
    small_regression,
    start_two_processes,
)

KEY = jax.random.key(0)
on_cpus = pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares CPU bits")


def test_the_best_go_to_the_next_island_every_few_generations():
    inner = ne.SGA(population_size=10)
    algorithm = ne.Islands(inner, 3, migrate_every=2, num_migrants=2)
    state, fitness, home = algorithm.init(KEY, 2, 1), np.arange(30.0), np.arange(30) // 10
    for generation in range(1, 5):
        before = algorithm.ask(state)
        state, info = algorithm.tell(jax.random.key(generation), state, fitness)
        parents = np.asarray(info.parents)[:, 0]
        (arrived,) = np.nonzero(parents // 10 != home)
        assert sorted(parents[arrived]) == ([] if generation % 2 else [8, 9, 18, 19, 28, 29])
        assert (home[arrived] == (parents[arrived] // 10 + 1) % 3).all()
        assert_same_bits(algorithm.ask(state)[arrived], before[parents[arrived]])


@pytest.mark.parametrize(
    "inner",
    [
        ne.GASP(population_size=11),
        pytest.param(ne.NEAT(population_size=11), marks=pytest.mark.slow),
    ],
    ids=["GASP", "NEAT"],
)
def test_the_history_is_of_all_islands_together(inner):
    rows = small_regression()
    result = ne.run(ne.Islands(inner, 5), rows, 12)
    last, genomes = result.history.iloc[-1], result.population.genome
    errors = ((result.population(rows.x) - rows.y) ** 2).mean(axis=(1, 2))
    assert (len(errors), result.num_evaluations) == (55, 55 * 12)
    np.testing.assert_allclose(result.fitness, -errors, rtol=1e-4)
    wanted = [-errors.min(), -errors.mean(), genomes.num_hidden.mean(), genomes.num_links.mean()]
    found = last[["best_fitness", "mean_fitness", "mean_hidden", "mean_links"]]
    np.testing.assert_allclose(found, wanted, rtol=1e-4)
    assert last.diversity == pytest.approx(ne.diversity.set_union(genomes))
    assert result.best_fitness == result.history.best_fitness.max()
    assert rows.error(result.best) == pytest.approx(-result.best_fitness, rel=1e-4)


def test_islands_go_outside():
    with pytest.raises(ValueError, match="Islands cannot be inside"):
        ne.Pareto(ne.Islands(ne.GASP()))


RUNS = """
import jax, neuroevo_jax as ne
from support import small_regression

def noisy(network, key, generation):
    return -(network(jax.numpy.ones(2))[0] - 1) ** 2 + 0.1 * jax.random.normal(key)

CASES = {
    "gasp": (ne.Islands(ne.GASP(population_size=11), 5, migrate_every=2), small_regression()),
    # Two of these make a group, and the groups do not fall in with the devices.
    "groups": (
        ne.Islands(ne.DynNEAT(population_size=1401), 5, migrate_every=2),
        small_regression(),
    ),
    "neat": (
        ne.Islands(ne.Pareto(ne.NEAT(population_size=12)), 3, migrate_every=3),
        ne.Objective(noisy, 2, 1),
    ),
}

def run(name, generations, folder=None):
    path = folder and f"{folder}/{name}.npz"
    return ne.run(*CASES[name], generations, 7, checkpoint=path, checkpoint_every=path and 2)
"""
LEG = (
    RUNS
    + """
for name in CASES:
    run(name, int(sys.argv[2]), sys.argv[1])
"""
)
JOIN = """
import sys, jax
address, rank = sys.argv[3], int(sys.argv[4])
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
"""


@pytest.fixture(scope="module")
def run_here():
    scope = {"__name__": "__main__"}
    exec(RUNS, scope)
    return scope["run"]


@on_cpus
@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.filterwarnings("ignore:capacity was reached")
def test_a_run_that_moves_between_devices_and_processes_has_the_bits_of_one(tmp_path, run_here):
    def assert_like_one_device(generations):
        for name in ("gasp", "groups", "neat"):
            found, wanted = ne.load(tmp_path / f"{name}.npz"), run_here(name, generations)
            assert_same_run(found, wanted)
            assert_same_bits((found.genomes, found.tradeoffs), (wanted.genomes, wanted.tradeoffs))

    python("import sys" + LEG, tmp_path, 4, JAX_NUM_CPU_DEVICES="4")
    assert_like_one_device(4)
    on_two_processes(JOIN + LEG, tmp_path, 9)
    assert_like_one_device(9)
    parts = sorted(file.name for file in (tmp_path / "gasp.npz.islands").iterdir())
    assert parts == ["9-1-of-2.npz", "9-2-of-2.npz"]
    assert ne.load(tmp_path / "gasp.npz", population=False).num_generations == 9
    python("import sys" + LEG, tmp_path, 13, JAX_NUM_CPU_DEVICES="2")
    assert_like_one_device(13)
    assert_same_run(run_here("gasp", 16, tmp_path), run_here("gasp", 16))


KILLED_WHILE_SAVING = """
import os, signal
from neuroevo_jax.storage import archive

save, count = archive.save, iter(range(10**6))
def save_or_die(value, path):
    is_part = path.parent.name.endswith(".islands")
    if is_part == (rank == 1) and next(count) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    save(value, path)
if rank == int(sys.argv[2]):
    archive.save = save_or_die
run("gasp", 50, sys.argv[1])
"""


@on_cpus
@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1], ids=["before the result", "before a part"])
def test_a_kill_in_the_middle_of_a_save_leaves_a_whole_checkpoint(victim, tmp_path, run_here):
    children = start_two_processes(JOIN + RUNS + KILLED_WHILE_SAVING, tmp_path, victim)
    try:
        finish(children[victim], -signal.SIGKILL)
        time.sleep(0.5)  # for the other to do what harm it can
    finally:
        for child in children:
            child.kill()
            child.communicate()
    saved = ne.load(tmp_path / "gasp.npz")
    assert 0 < saved.num_generations < 10
    assert_same_run(saved, run_here("gasp", saved.num_generations))
    assert_same_run(run_here("gasp", 12, tmp_path), run_here("gasp", 12))
