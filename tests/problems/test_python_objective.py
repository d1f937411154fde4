"""Fitness in plain Python: the same on any number of workers, and safe when something breaks."""

import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
import simulators
from neuroevo_jax.host import agreement
from neuroevo_jax.host.workers import end_workers
from neuroevo_jax.loop import progress
from support import assert_same_run, finish, matrix_outputs, python, random_matrices, start_python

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
    assert ne.evaluate(GENOMES, problem(simulators.without_jax(os.getpid()), 2)).all()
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


LOCKED = """
import os, threading
import numpy as np

LOCK, MISSING, TABLE = threading.Lock(), object(), np.zeros(2**18)

CONFIG, parts = {"offset": 0}, {"arm": [threading.Lock(), 0]}

class Settings:
    gain = 0

class Device:
    def __init__(self):
        self.lock, self.bias = threading.Lock(), 0
        self.config, self.itself = CONFIG, self

settings, device = Settings(), Device()
settings.shift = 0

def fitness(network, rng, generation, given=MISSING):
    with LOCK:
        return (given is MISSING) + Settings.gain + settings.shift + TABLE[-1] + unseen()

def unseen():
    return device.bias + getattr(np, "a_setting", 0) + device.config["offset"] + parts["arm"][1]

class Unloadable:
    def __getattr__(self, name):
        return self.values[name]

unloadable = Unloadable()
unloadable.values = {"pid": os.getpid()}

owner = connection = None

def connecting(*arguments):
    global owner, connection
    if owner is None:
        owner, connection = os.getpid(), threading.Lock()
    with connection:
        return fitness(*arguments) + (owner == os.getpid())

def unseeded(*arguments):
    return fitness(*arguments) + np.random.default_rng().random()
"""


@pytest.fixture
def locked(tmp_path, monkeypatch):
    """A module that workers have to import, since it cannot be copied."""
    (tmp_path / "locked.py").write_text(LOCKED)
    monkeypatch.syspath_prepend(tmp_path)
    end_workers()  # which have the old path
    yield __import__("locked")
    del sys.modules["locked"]


def test_workers_get_what_the_script_has_set_in_a_module_with_a_lock(locked):
    locked.Settings.gain, locked.settings.shift, locked.TABLE[-1] = 10, 100, 1000
    assert ne.evaluate(GENOMES, problem(locked.fitness, 2)).tolist() == [1111] * 9
    assert (np.floor(ne.evaluate(GENOMES, problem(locked.unseeded, 2))) == 1111).all()
    locked.Settings.gain = 20
    assert ne.evaluate(GENOMES, problem(locked.fitness, 2)).tolist() == [1121] * 9


def test_workers_get_what_is_set_beside_a_lock(locked):
    locked.device.bias, locked.CONFIG["offset"], locked.parts["arm"][1] = 10, 100, 1000
    assert ne.evaluate(GENOMES, problem(locked.fitness, 2)).tolist() == [1111] * 9


@slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_simulators_folder_does_not_move_the_checkpoint(tmp_path, monkeypatch, workers):
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    task = ne.PythonObjective(lambda *_: os.chdir(scratch) or 1, 1, 1, workers, stationary=True)
    ne.run(ne.GASP(population_size=8), task, 2, checkpoint="run.npz")
    assert ne.load(tmp_path / "run.npz").num_generations == 2
    assert workers == 1 or os.getcwd() == str(tmp_path)


@pytest.mark.parametrize("name", ["fitness", "unseeded"])
def test_workers_that_miss_a_change_are_refused(locked, name, monkeypatch):
    task = problem(getattr(locked, name), 2)
    assert (np.floor(ne.evaluate(GENOMES, task)) == 1).all()
    monkeypatch.setattr(np, "a_setting", 5, raising=False)
    with pytest.raises(ValueError, match=r"scores 6.* in this process and 1.*workers=1"):
        ne.evaluate(GENOMES, task)


@pytest.mark.parametrize("draw", [lambda rng: rng.normal(size=3), lambda rng: rng.random(1) < 0.1])
def test_unseeded_randomness_is_not_taken_for_a_difference_and_costs_few_scores(draw):
    rng, pairs = np.random.default_rng(0), []

    def again():
        pairs.append((draw(rng) * 1.0, draw(rng) * 1.0))
        return pairs[-1]

    for _ in range(1000):
        agreement.check(again(), again, [], np.ravel)
    assert len(pairs) < 4000


@slow
def test_workers_have_the_settings_of_jax():
    def fitness(network, rng, generation):
        import jax.numpy as jnp

        return float(jnp.asarray(1.0) + 2.0**-40) - 1

    with jax.enable_x64(True):
        assert ne.evaluate(GENOMES, problem(fitness, 2)).tolist() == [2.0**-40] * 9


def test_each_worker_opens_its_own_simulator_in_a_module_that_it_imports(locked):
    for _ in range(2):
        assert ne.evaluate(GENOMES, problem(locked.connecting, 2)).tolist() == [2] * 9


OPENED = None


def test_a_simulator_that_is_opened_on_first_use_can_be_sent_again():
    cache = {}

    def fitness(network, rng, generation):
        global OPENED
        OPENED = OPENED or threading.Lock()
        with OPENED, cache.setdefault("lock", threading.Lock()):
            return generation

    for generation in (1, 2):
        assert (ne.evaluate(GENOMES, problem(fitness, 2), None, generation) == generation).all()
    assert (OPENED, cache) == (None, {})


IN_A_POOL = """
import concurrent.futures, multiprocessing
import neuroevo_jax as ne

def score(_):
    from support import random_matrices
    task = ne.PythonObjective(lambda *_: 7, 2, 1, workers=2)
    return int(ne.evaluate(ne.MatrixGenome(*random_matrices(0, 9, 2)), task).sum())

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(score, [0]))
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    print(*pool.map(score, [0]))
"""


@slow
def test_a_problem_is_scored_inside_a_process_pool():
    assert python(IN_A_POOL).split() == ["63", "63"]


def test_a_simulator_that_exits_in_this_process_keeps_the_run(whole):
    def exiting(network, rng, generation):
        return sys.exit(0) if generation == 4 else simulators.noisy(network, rng, generation)

    for evolve in (ne.run, lambda *given: ne.sweep(*given, seeds=1)):
        with pytest.raises(RuntimeError, match="SystemExit: 0") as caught:
            evolve(GASP, problem(exiting), 6)
        assert caught.value.result.num_generations == 3
        saved = re.search(r"saved in (.*)\.$", caught.value.__notes__[-1])[1]
        assert_same_run(ne.run(GASP, problem(), 6, checkpoint=saved), whole)


@pytest.fixture
def time_is_up_after(monkeypatch):
    """Takes a generation. With it, no test has to wait for `max_seconds` or to race it."""

    def install(generation):
        left = property(lambda run: 0.2 if run.generation >= generation else 600)
        monkeypatch.setattr(progress.Progress, "seconds_left", left)
        monkeypatch.setattr(progress, "_GRACE_OF_A_GENERATION", (0.2, 0))
        monkeypatch.setattr(progress, "_GRACE_OF_OTHER_SCORING", (0.2, 0))

    return install


@slow
@pytest.mark.parametrize(
    ("call", "workers"), [("run", 1), ("run", 2), ("thread", 2), ("sweep", 1), ("sweep", 2)]
)
def test_max_seconds_holds_for_a_simulator_that_stalls(
    call, workers, whole, time_is_up_after, tmp_path
):
    time_is_up_after(3)
    given = GASP, problem(simulators.stalling(4, tmp_path), workers), 6
    options = {"max_seconds": 600, "checkpoint": tmp_path / "run.npz"}
    with pytest.warns(ne.EvolutionWarning, match="stalled"), ThreadPoolExecutor(1) as thread:
        if call == "sweep":
            results = ne.sweep(*given, 2, **options)["GASP"]
        elif call == "thread":
            results = [thread.submit(ne.run, *given, **options).result()]
        else:
            results = [ne.run(*given, **options)]
    assert {(each.stop_reason, each.num_generations) for each in results} == {("max_seconds", 3)}
    np.testing.assert_array_equal(results[0].records.best_fitness, whole.records.best_fitness[:3])
    saved = ne.load(tmp_path / "run.npz")
    assert (saved["GASP"][1] if call == "sweep" else saved).num_generations == 3
    assert all(has_ended(file.stem) for file in tmp_path.glob("*.pid") if workers > 1)


def test_max_seconds_holds_for_the_first_generation_and_for_finalists(time_is_up_after, tmp_path):
    calls = []

    def tiring(network, rng, generation):
        calls.append(time.sleep(600 * (len(calls) == 2 * 31)))
        return rng.random()

    time_is_up_after(2)
    with pytest.warns(ne.EvolutionWarning, match="stalled"):
        result = ne.run(GASP, problem(tiring), 2, max_seconds=600)
    assert result.num_generations == 2
    assert np.isnan(result.fresh_fitness)
    time_is_up_after(0)
    with pytest.raises(TimeoutError, match=r"first generation.*max_seconds"):
        ne.run(GASP, problem(simulators.stalling(1, tmp_path)), 2, max_seconds=600)
