import errno
import signal
import time

import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.storage import archive
from support import assert_same_bits, assert_same_run, finish, small_regression, start_python

GASP, DYNNEAT = ne.GASP(population_size=31), ne.DynNEAT(population_size=31)
ROWS, RAPID = small_regression(), ne.problems.RapidOptimum()

# Saves every third generation, and stalls half-way through its fourth write if asked to.
CHILD = """
import itertools, sys, time
import neuroevo_jax as ne
from neuroevo_jax.storage import archive

dump, writes = archive.dump, itertools.count(1)

def stalling_dump(value, file):
    dump(value, file)
    if next(writes) == 4:
        if sys.argv[2] == "stall":
            file.truncate(file.tell() // 2)
        print("ready", flush=True)
        time.sleep(60 * (sys.argv[2] == "stall"))

archive.dump = stalling_dump
problem, saving = ne.problems.RapidOptimum(), {"checkpoint": sys.argv[1], "checkpoint_every": 3}
if sys.argv[3] == "run":
    ne.run(ne.DynNEAT(population_size=31), problem, 10**6, **saving)
else:
    ne.sweep(ne.GASP(population_size=31), problem, 10**6, 2, batch_size=2, **saving)
"""


def stop_child(path, number, stall, kind="run"):
    child = start_python(CHILD, path, "stall" if stall else "go", kind)
    try:
        assert child.stdout.readline() == "ready\n", child.stderr.read()
        time.sleep(0.02)
    finally:
        child.send_signal(number)
    finish(child, -number)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:capacity was reached")
@pytest.mark.parametrize(("number", "stall"), [(signal.SIGKILL, True), (signal.SIGTERM, False)])
def test_a_killed_run_resumes_to_the_same_bits(tmp_path, number, stall):
    path = tmp_path / "run.npz"
    stop_child(path, number, stall)
    saved = ne.load(path).num_generations
    assert saved == 9 if stall else saved >= 12
    resumed = ne.run(DYNNEAT, RAPID, saved + 20, checkpoint=path)
    assert_same_run(resumed, ne.run(DYNNEAT, RAPID, saved + 20))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_bits(tmp_path):
    path = tmp_path / "sweep.npz"
    stop_child(path, signal.SIGKILL, stall=True, kind="sweep")
    saved = [ne.load(file)[0].generations.item() for file in tmp_path.glob("sweep.npz.runs/*.npz")]
    assert saved
    resumed = ne.sweep(GASP, RAPID, max(saved) + 5, 2, checkpoint=path)
    for seed, result in enumerate(resumed["GASP"]):
        assert_same_run(result, ne.run(GASP, RAPID, max(saved) + 5, seed))


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def full_disk(value, file):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "run.npz"
    ne.run(GASP, ROWS, 5, checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(archive, "dump", full_disk)
    with pytest.warns(ne.EvolutionWarning, match="could not be saved.*No space"):
        assert ne.run(GASP, ROWS, 9, checkpoint=path, checkpoint_every=2).num_generations == 9
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_a_finished_checkpoint_is_returned_or_extended(tmp_path):
    path = tmp_path / "new" / "run.npz"
    first = ne.run(GASP, ROWS, 5, checkpoint=path)
    again = ne.run(GASP, ROWS, 5, checkpoint=path)
    assert_same_run(again, first)
    assert again.seconds == first.seconds
    assert_same_run(ne.run(GASP, ROWS, 9, checkpoint=path), ne.run(GASP, ROWS, 9))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"algorithm": GASP.replace(kill_rate=0.1)}, "kill_rate is 0.05 there and 0.1 here"),
        ({"algorithm": ne.SGA(population_size=31)}, "algorithm is GASP there and SGA here"),
        ({"problem": ne.Regression(ROWS.x, ROWS.y + 1e-9)}, "problem.y"),
        ({"problem": RAPID}, "problem is Regression there"),
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"test": ROWS}, "test"),
        ({"generations": 4}, "at generation 5"),
    ],
)
def test_another_calls_checkpoint_is_refused(tmp_path, change, named):
    call = {"algorithm": GASP, "problem": ROWS, "generations": 5, "checkpoint": tmp_path / "c"}
    ne.run(**call)
    before = call["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match=named):
        ne.run(**call | change)
    assert call["checkpoint"].read_bytes() == before


@pytest.mark.slow
def test_a_changed_fitness_function_is_refused(tmp_path):
    def towards(goal):
        return ne.Objective(lambda net, key, g: -((net(jnp.ones(1))[0] - goal) ** 2), 1, 1)

    same = towards(0.3)
    ne.run(GASP, same, 3, checkpoint=tmp_path / "c")
    assert ne.run(GASP, same, 5, checkpoint=tmp_path / "c").num_generations == 5
    with pytest.raises(ValueError, match="the code in problem"):
        ne.run(GASP, towards(0.4), 7, checkpoint=tmp_path / "c")


def test_a_sweep_refuses_other_settings_and_extends(tmp_path):
    path = tmp_path / "c.npz"
    ne.sweep(GASP, ROWS, 3, 2, checkpoint=path)
    with pytest.raises(ValueError, match=r"arms\.GASP\.kill_rate"):
        ne.sweep(GASP.replace(kill_rate=0), ROWS, 3, 2, checkpoint=path)
    longer = ne.sweep(GASP, ROWS, 6, 2, checkpoint=path)
    assert_same_run(longer["GASP"][1], ne.run(GASP, ROWS, 6, 1))
    assert ne.load(path).table.equals(longer.table)


@pytest.mark.parametrize("resume", [ne.run, ne.sweep])
def test_a_foreign_file_is_never_overwritten(tmp_path, resume):
    ne.run(GASP, ROWS, 2).best.save(tmp_path / "model.npz")
    (tmp_path / "notes.txt").write_text("precious")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(ValueError, match=path.name):
            resume(GASP, ROWS, 2, checkpoint=path)
        assert path.read_bytes() == before


def test_a_warm_start_keeps_genomes_and_scaling(tmp_path):
    first, shifted = ne.run(GASP, ROWS, 20), ne.Regression(ROWS.x + 1, ROWS.y)
    first.save(tmp_path / "result.npz")
    again = ne.run(GASP, shifted, 1, start=tmp_path / "result.npz")
    assert_same_bits(again.population, first.population)
    assert ne.run(GASP, ROWS, 1, start=first.best).best_fitness == pytest.approx(first.best_fitness)
    for algorithm, message in [
        (DYNNEAT, "cannot start from a MatrixGenome"),
        (GASP.replace(min_hidden=14), "outside min_hidden"),
        (GASP.replace(population_size=9), "31 genomes"),
    ]:
        with pytest.raises(ValueError, match=message):
            ne.run(algorithm, ROWS, start=first)
    assert np.isfinite(again.best_fitness)
