"""Fitness in plain Python: the same on any number of workers, and safe when something breaks."""

import os
import random
import re
import signal
import tempfile
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
import simulators
from support import assert_same_run, finish, matrix_outputs, random_matrices, start_python

GASP, GENOMES = ne.GASP(population_size=31), ne.MatrixGenome(*random_matrices(0, 9, 2))
slow = pytest.mark.slow


def problem(fn=simulators.noisy, workers=1, **settings):
    return ne.PythonObjective(fn, 2, 1, workers, **settings)


def output(genome):
    return matrix_outputs(genome.weights, genome.num_hidden, np.array([[1.0, -1.0]])).item()


@pytest.fixture(scope="module")
def whole():
    return ne.run(GASP, problem(), 6)


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_the_result_does_not_depend_on_the_workers(whole):
    before = np.random.get_state()[1].copy(), random.getstate()
    assert_same_run(ne.run(GASP, problem(), 6), whole)
    np.testing.assert_equal((np.random.get_state()[1], random.getstate()), before)
    assert_same_run(ne.run(GASP, problem(workers=3), 6), whole)


def test_the_winner_is_measured_afresh_and_can_be_scored_again(whole):
    truth = -((output(whole.best.genome) - 1) ** 2) + 0.05
    assert whole.fresh_fitness == pytest.approx(truth, abs=4 * whole.fresh_standard_error)
    assert whole.fresh_standard_error == pytest.approx(0.144 / 32**0.5, rel=0.5)
    again = ne.evaluate(whole.best, problem(), whole.best_key, whole.best_generation)
    assert again == whole.best_fitness


def test_each_genome_has_a_generator_of_its_own():
    draws = problem(lambda network, rng, generation: rng.random() + generation)
    first, second = (ne.evaluate(GENOMES, draws, jax.random.key(seed), 7) for seed in (0, 1))
    assert len({*first.tolist(), *second.tolist()}) == 18
    assert (np.floor(first) == 7).all()


def test_workers_see_globals_as_they_are_now_and_need_no_jax(monkeypatch):
    monkeypatch.setattr(simulators, "GOAL", 50.0)
    assert not ne.evaluate(GENOMES, problem(simulators.has_jax, 2)).any()
    assert (ne.evaluate(GENOMES, problem(workers=2)) < -1000).all()
    table = np.arange(100_000.0)
    for first in (1, 2):
        table[0] = first
        assert (ne.evaluate(GENOMES, problem(lambda *_: table[0], 2)) == first).all()


def test_a_batched_function_takes_the_population():
    def wins(networks, rng, generation):
        _, outputs = networks.step(networks.initial_state(), [[1.0, -1.0]] * len(networks))
        return (outputs > outputs.T).sum(axis=1)

    ranks = np.argsort(np.argsort([output(GENOMES[index]) for index in range(9)]))
    np.testing.assert_array_equal(ne.evaluate(GENOMES, problem(wins, batched=True)), ranks)
    result = ne.run(GASP, problem(wins, batched=True), 6)
    assert (result.fresh_fitness, result.noisy) == (result.fitness.max(), False)


def test_an_evaluation_comes_through():
    more = problem(lambda network, *_: ne.Evaluation(1, [2, network.num_hidden]))
    objectives = ne.evaluate(GENOMES, more, details=True).objectives
    np.testing.assert_array_equal(objectives, np.column_stack([[2] * 9, GENOMES.num_hidden]))


@pytest.mark.parametrize("returned", [None, "3", [1, 2], 1j])
def test_what_is_no_number_is_refused(returned):
    with pytest.raises(ValueError, match="must return one number"):
        ne.evaluate(GENOMES, problem(lambda *_: returned))


def test_what_cannot_be_sent_names_the_way_out():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="workers=1"):
        ne.evaluate(GENOMES, problem(lambda *_: lock.locked(), 2))


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_has_the_traceback_the_generation_and_the_run(workers, whole):
    def fragile(network, rng, generation):
        return simulators.noisy(network, rng, generation) + 0 / (generation - 4)

    with pytest.raises(ZeroDivisionError, match="generation 4") as caught:
        ne.run(GASP, problem(fragile, workers), 6)
    assert "0 / (generation - 4)" in str(caught.getrepr())
    assert caught.value.result.num_generations == 3
    saved = re.search(r"saved in (.*)\.$", caught.value.__notes__[-1])[1]
    assert_same_run(ne.run(GASP, problem(), 6, checkpoint=saved), whole)


def test_a_run_that_fails_in_a_sweep_is_saved_too(whole):
    def fragile(network, rng, generation):
        return simulators.noisy(network, rng, generation) + 0 / (generation - 4)

    with pytest.raises(ZeroDivisionError) as caught:
        ne.sweep(GASP, problem(fragile), 6, 2)
    assert caught.value.result.num_generations == 3
    saved = dict(re.findall(r"seed (\d): .*saved in (.*)\.", "\n".join(caught.value.__notes__)))
    assert ne.load(saved["1"]).seed == 1
    assert_same_run(ne.run(GASP, problem(), 6, checkpoint=saved["0"]), whole)


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(ChildProcessError, match="died"):
        ne.evaluate(GENOMES, problem(lambda *_: os._exit(1), 2))
    with pytest.raises(RuntimeError, match="SystemExit: 3"):
        ne.evaluate(GENOMES, problem(lambda *_: __import__("sys").exit(3), 2))


@slow
def test_a_sweep_with_all_that_it_offers(whole, tmp_path):
    call = {"test": problem(workers=2), "checkpoint": tmp_path / "study.npz", "record": "entropy"}
    ne.sweep([GASP, ne.NEAT(population_size=12)], problem(), 3, 2, **call)
    study = ne.sweep([GASP, ne.NEAT(population_size=12)], problem(workers=2), 6, 2, **call)
    assert study["GASP"][0].fresh_fitness == whole.fresh_fitness
    assert study.histories.test_fitness.notna().all()


@slow
def test_a_checkpoint_of_other_code_is_refused(tmp_path, monkeypatch):
    ne.run(GASP, problem(), 2, checkpoint=tmp_path / "run.npz")
    monkeypatch.setattr(simulators, "GOAL", 2.0)
    with pytest.raises(ValueError, match="code in problem"):
        ne.run(GASP, problem(), 4, checkpoint=tmp_path / "run.npz")


# It has no main guard.
STALLS = """
import signal, sys
import neuroevo_jax as ne, simulators
signal.signal(signal.SIGINT, signal.default_int_handler)
problem = ne.PythonObjective(simulators.stalling(4, sys.argv[2]), 2, 1, 2)
seeds = {"seeds": 1} if sys.argv[1] == "sweep" else {}
call = {"checkpoint": sys.argv[2] + "/run.npz", "checkpoint_every": 1, **seeds}
getattr(ne, sys.argv[1])(ne.GASP(population_size=31), problem, 6, **call)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@slow
@pytest.mark.parametrize(
    ("call", "number"),
    [("run", "SIGINT"), ("run", "SIGTERM"), ("run", "SIGKILL"), ("sweep", "SIGINT")],
)
def test_a_signal_ends_the_workers_and_the_run_resumes(call, number, whole, tmp_path):
    process, number = start_python(STALLS, call, tmp_path), getattr(signal, number)
    try:
        wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2 or process.poll() is not None)
    finally:
        process.send_signal(number)
    finish(process, 0 if number == signal.SIGINT else -number)
    wait_until(lambda: all(has_ended(file.stem) for file in tmp_path.glob("*.pid")))
    path = tmp_path / "run.npz"
    if call == "sweep":
        assert_same_run(ne.sweep(GASP, problem(), 6, 1, checkpoint=path)["GASP"][0], whole)
    else:
        assert ne.load(path).num_generations == 3
        assert_same_run(ne.run(GASP, problem(), 6, checkpoint=path), whole)


KEPT = np.random.default_rng(0)
PLAIN_PYTHON = {
    "if": lambda y, key: 1.0 if y > 0 else 0.0,
    "float": lambda y, key: float(y),
    "numpy": lambda y, key: np.tanh(y),
    "index": lambda y, key: [1, 2][(y > 0).astype(int)],
    "assignment": lambda y, key: y[None].__setitem__(0, 1),
    "key as generator": lambda y, key: y + key.normal(),
    "key as seed": lambda y, key: y + np.random.default_rng(key).normal(),
    "global": lambda y, key: y + np.random.normal(),
    "coin": lambda y, key: y + random.choice([0, 1, 2]),
    "kept generator": lambda y, key: y + KEPT.normal(size=3).sum(),
    "new generator": lambda y, key: y * np.random.default_rng().normal(size=1),
}


@pytest.mark.parametrize("name", PLAIN_PYTHON)
def test_plain_python_in_an_objective_names_the_right_door(name):
    def fitness(network, key, generation):
        return PLAIN_PYTHON[name](network(jnp.ones(2))[0], key)

    with pytest.raises(TypeError, match=r"ne\.PythonObjective") as caught:
        ne.run(GASP, ne.Objective(fitness, 2, 1), 1)
    assert "\n" not in str(caught.value)


def test_seeded_constants_are_welcome_in_an_objective():
    def fitness(network, key, generation):
        return np.random.default_rng(3).normal() + 0 * network(jnp.ones(2))[0]

    scores = ne.evaluate(GENOMES, ne.Objective(fitness, 2, 1))
    np.testing.assert_allclose(scores, np.random.default_rng(3).normal(), rtol=1e-6)


def test_a_fitness_that_converges_on_a_large_value_is_never_overstated():
    def fitness(network, rng, generation):
        return 20_000 - 100 * (network([1.0])[0] - 0.3) ** 2

    problem = ne.PythonObjective(fitness, 1, 1, workers=1, stationary=True)
    result = ne.run(ne.AdaptiveGASP(population_size=20), problem, 40)
    assert 19_999.99 < result.history.best_fitness.max() <= 20_000


def test_an_edit_that_touches_only_the_best_is_refused(tmp_path):
    def run(limit):
        def fitness(network, rng, generation):
            return value if (value := network([1.0])[0]) < limit else -100

        problem = ne.PythonObjective(fitness, 1, 1, workers=1, stationary=True)
        return ne.run(ne.AdaptiveGASP(population_size=20), problem, 3, checkpoint=tmp_path / "run")

    best = run(np.inf).best_fitness
    with pytest.raises(ValueError, match="code in problem"):
        run(best - 1e-3)


@pytest.mark.slow
def test_a_module_that_a_worker_imports_has_the_settings_of_the_script(tmp_path, monkeypatch):
    (tmp_path / "late_settings.py").write_text("GOAL = 0.0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(__import__("late_settings"), "GOAL", 5.0)
    problem = ne.PythonObjective(lambda *_: __import__("late_settings").GOAL, 1, 1, workers=2)
    assert ne.run(ne.AdaptiveGASP(population_size=20), problem, 1).fitness.tolist() == [5] * 20
