"""Neither a mistake with files nor a long session costs work that was already done."""

import errno
import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import neuroevo_jax as ne
from support import (
    assert_same_bits,
    assert_same_run,
    finish,
    small_regression,
    start_python,
)

GASP, ROWS = ne.GASP(population_size=31), small_regression()


def run(generations, **options):
    return [ne.run(GASP, ROWS, generations, **options)]


def sweep(generations, **options):
    return ne.sweep(GASP, ROWS, generations, 2, **options)["GASP"]


both = pytest.mark.parametrize("evolve", [run, sweep])


def assert_same_runs(first, second):
    for pair in zip(first, second, strict=True):
        assert_same_run(*pair)


def saved_runs(path):
    saved = ne.load(path)
    return saved["GASP"] if isinstance(saved, ne.Study) else [saved]


@pytest.fixture
def lone_file(tmp_path):
    """The file of a sweep that finished 6 generations, copied without its folder of runs."""
    sweep(6, checkpoint=tmp_path / "sweep.npz")
    (tmp_path / "copy").mkdir()
    return shutil.copy(tmp_path / "sweep.npz", tmp_path / "copy" / "sweep.npz")


def test_a_lone_sweep_file_is_not_overwritten_by_a_shorter_sweep(lone_file):
    before = lone_file.read_bytes()
    with pytest.raises(ValueError, match="generation"):
        sweep(3, checkpoint=lone_file)
    assert lone_file.read_bytes() == before


def test_a_lone_sweep_file_gives_its_study(lone_file):
    saved, again = saved_runs(lone_file), sweep(6, checkpoint=lone_file)
    assert_same_runs(again, saved)
    assert [result.seconds for result in again] == [result.seconds for result in saved]


def test_a_lone_sweep_file_is_extended(lone_file):
    assert_same_runs(sweep(9, checkpoint=lone_file), sweep(9))
    assert_same_runs(saved_runs(lone_file), sweep(9))


@pytest.mark.parametrize(
    ("algorithm", "generations"),
    [(GASP, 3), (GASP.replace(mutation_rate=0.2), 9)],
    ids=["shorter", "other settings"],
)
def test_deleting_a_sweeps_file_starts_afresh(tmp_path, algorithm, generations):
    path = tmp_path / "sweep.npz"
    ne.sweep(GASP, ROWS, 6, 3, checkpoint=path)
    path.unlink()
    for length in (generations, generations + 1):
        study = ne.sweep(algorithm, ROWS, length, 2, checkpoint=path)
        assert_same_runs(study["GASP"], ne.sweep(algorithm, ROWS, length, 2)["GASP"])


@pytest.fixture
def before_saves(monkeypatch, tmp_path):
    """Has a function called with the number of each save into `tmp_path`, counted from 1."""

    def install(function):
        replace, saves = os.replace, []

        def hooked(source, target, **options):
            if Path(target).is_relative_to(tmp_path):
                saves.append(target)
                function(len(saves))
            return replace(source, target, **options)

        monkeypatch.setattr(os, "replace", hooked)

    return install


@both
def test_a_checkpoint_in_use_in_this_process_is_refused(tmp_path, before_saves, evolve):
    errors, path = [], tmp_path / "c.npz"
    (tmp_path / "link").symlink_to(tmp_path)

    def intrude(number):
        if number == 1:
            with ThreadPoolExecutor(1) as pool:
                second = pool.submit(evolve, 6, checkpoint=tmp_path / "link" / "c.npz")
                errors.append(second.exception())

    before_saves(intrude)
    results = evolve(6, checkpoint=path, checkpoint_every=3)
    assert isinstance(errors[0], ValueError)
    assert "in use" in str(errors[0])
    assert_same_runs(results, evolve(6))
    assert_same_runs(evolve(7, checkpoint=path), evolve(7))


@both
def test_a_refused_call_does_not_keep_the_checkpoint(tmp_path, evolve):
    evolve(6, checkpoint=tmp_path / "c.npz")
    with pytest.raises(ValueError) as refusal:  # which keeps the call's frames alive
        evolve(3, checkpoint=tmp_path / "c.npz")
    assert_same_runs(evolve(7, checkpoint=tmp_path / "c.npz"), evolve(7))
    assert "in use" not in str(refusal.value)


# Stalls after its first save.
HOLDER = """
import os, sys, time
from loop import test_lost_work

def stalling(source, target, replace=os.replace):
    replace(source, target)
    if str(target).endswith(".npz"):
        print("ready", flush=True)
        time.sleep(300)

os.replace = stalling
getattr(test_lost_work, sys.argv[1])(6, checkpoint=sys.argv[2], checkpoint_every=3)
"""


@pytest.mark.slow
@both
def test_a_second_process_is_refused_until_the_first_has_died(tmp_path, evolve):
    def files():
        return {file: file.read_bytes() for file in tmp_path.rglob("*.npz")}

    path = tmp_path / "c.npz"
    holder = start_python(HOLDER, evolve.__name__, path)
    try:
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        before = files()
        with pytest.raises(ValueError, match="in use"):
            evolve(6, checkpoint=path)
        assert files() == before
    finally:
        holder.kill()
        finish(holder, -signal.SIGKILL)
    assert_same_runs(evolve(6, checkpoint=path), evolve(6))


def full_disk(when=lambda number: True):
    def fail(number):
        if when(number):
            raise OSError(errno.ENOSPC, "No space left on device")

    return fail


@both
def test_the_result_is_returned_when_the_last_save_fails(tmp_path, before_saves, evolve):
    path = tmp_path / "c.npz"
    earlier = evolve(3, checkpoint=path)
    before_saves(full_disk())
    with pytest.warns(ne.EvolutionWarning, match="could not be saved"):
        results = evolve(6, checkpoint=path)
    assert_same_runs(results, evolve(6))
    assert_same_runs(saved_runs(path), earlier)
    assert not list(tmp_path.rglob("*.partial"))


@both
def test_saving_goes_on_after_one_save_fails(tmp_path, before_saves, evolve):
    path = tmp_path / "c.npz"
    before_saves(full_disk(lambda number: number == 2))
    with pytest.warns(ne.EvolutionWarning, match="could not be saved"):
        results = evolve(9, checkpoint=path, checkpoint_every=3)
    assert_same_runs(results, evolve(9))
    assert_same_runs(saved_runs(path), results)
    assert_same_runs(evolve(10, checkpoint=path), evolve(10))


@both
@pytest.mark.parametrize("fault", ["under a file", "a folder", "long name", "full", "lock"])
def test_a_checkpoint_that_cannot_be_kept_is_refused_at_the_start(
    tmp_path, monkeypatch, evolve, fault
):
    path = tmp_path / {"under a file": "file/c.npz", "long name": "c" * 245}.get(fault, "c.npz")
    (tmp_path / "file").touch()
    if fault in ("a folder", "lock"):
        (tmp_path / {"a folder": "c.npz", "lock": ".c.npz.lock"}[fault]).mkdir()
    if fault == "full":
        monkeypatch.setattr(os, "fsync", full_disk())
    before = set(tmp_path.iterdir())
    with pytest.raises(ValueError, match=f"{path} cannot be (written|locked)"):
        evolve(3, checkpoint=path)
    assert set(tmp_path.iterdir()) == before


def test_a_sweep_whose_folder_of_runs_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "c.npz.runs").write_text("mine")
    with pytest.raises(ValueError, match=r"c\.npz cannot be written.*c\.npz\.runs"):
        sweep(3, checkpoint=tmp_path / "c.npz")
    assert (tmp_path / "c.npz.runs").read_text() == "mine"


@both
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_keeps_a_checkpoint(tmp_path, monkeypatch, evolve, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    (tmp_path / ".c.npz.lock").write_text("left by a job that was killed")
    results = evolve(3, checkpoint=tmp_path / "c.npz")
    assert_same_runs(saved_runs(tmp_path / "c.npz"), results)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder. Nothing may appear in the working one."""
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    yield tmp_path / "home"
    assert os.listdir(tmp_path / "work") == []


@both
def test_a_checkpoint_can_be_in_the_home_folder(home, evolve):
    first = evolve(3, checkpoint="~/c.npz")
    assert_same_runs(saved_runs(home / "c.npz"), first)
    again = evolve(3, checkpoint=Path("~/c.npz"))
    assert again[0].seconds == first[0].seconds


def test_files_can_be_in_the_home_folder(home):
    study = ne.sweep(GASP, ROWS, 3, 2)
    result = study["GASP"][0]
    for name, value in {"study": study, "result": result, "model": result.best}.items():
        value.save(f"~/{name}.npz")
        assert (home / f"{name}.npz").is_file()
        assert type(ne.load(f"~/{name}.npz")) is type(value)
    assert_same_bits(ne.run(GASP, ROWS, 1, start="~/result.npz").population, result.population)


# Prints its memory mappings after each program. The algorithm is the cheapest to compile.
MANY_PROGRAMS = """
import jax, jax.numpy as jnp, numpy as np
import neuroevo_jax as ne
from neuroevo_jax.algorithms.matrix import MatrixAlgorithm

class Still(MatrixAlgorithm):
    def next_state(self, key, state, fitness):
        return state, self.census(state.population.num_hidden)

algorithm = Still(population_size=2, max_hidden=1)
genomes = algorithm.ask(algorithm.init(jax.random.key(0), 1, 1))
for number in range(135):
    if number % 2:
        problem = ne.Regression(np.arange(number + 1), np.arange(number + 1))
    else:
        problem = ne.Objective(lambda net, *_, n=number: net(jnp.ones(1))[0] + n, 1, 1)
    if number % 3:
        ne.evaluate(genomes, problem)
    else:
        ne.run(algorithm, problem, 1)
    with open("/proc/self/maps") as maps:
        print(len(maps.readlines()))
"""


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="counts Linux's memory mappings")
def test_compiled_programs_do_not_pile_up():
    child = start_python(MANY_PROGRAMS)
    try:
        output, errors = child.communicate(timeout=600)  # longer than `finish` would wait
    finally:
        child.kill()
    assert child.returncode == 0, errors
    mappings = np.array(output.split(), int)
    assert len(mappings) == 135
    # Peaks, since programs may be dropped one by one or many at once.
    early, late = mappings[:90].max(), mappings[90:].max()
    assert late - early < 0.1 * (early - mappings[0]), mappings[::20]


DISTRIBUTED = """
import sys, threading, time, jax
address, then, path = sys.argv[1:]
jax.distributed.initialize(
    address, 1, 0, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
from loop.test_lost_work import run, sweep

run(2, checkpoint=path if then == "sleep after a checkpoint" else None)
threading.Timer(1, print, ["ready"], {"flush": True}).start()
if then.startswith("sleep"):
    time.sleep(300)
else:
    {"run": run, "sweep": sweep}[then](10**8)
"""


@pytest.mark.slow
@pytest.mark.parametrize("then", ["run", "sweep", "sleep", "sleep after a checkpoint"])
def test_sigterm_ends_a_distributed_process(tmp_path, then):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    child = start_python(DISTRIBUTED, address, then, tmp_path / "c.npz")
    try:
        assert child.stdout.readline() == "ready\n", child.stderr.read()
        child.terminate()
        assert child.wait(30) == -signal.SIGTERM
    finally:
        child.kill()
        child.communicate()
