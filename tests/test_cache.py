"""Compiled programs that are kept between processes."""

import os

import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.runtime import cache, compiling
from support import compilations, python

GENOME = ne.MatrixGenome([[0], [0], [2]], 1)  # its output is 1


@pytest.fixture
def anew(tmp_path, monkeypatch):
    """Evaluates as a new process would, and tells whether that compiled."""
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path))

    def evaluate(gain=3):
        monkeypatch.setattr(compiling, "_outermost", compiling._Latest())
        problem = ne.Objective(lambda net, key, g: gain * net(jnp.ones(1))[0], 1, 1)
        with compilations() as compiled:
            assert np.asarray(ne.evaluate(GENOME, problem)) == gain
        return bool(compiled)

    return evaluate


def test_a_program_is_kept_for_its_own_code_and_machine(anew, monkeypatch, capfd):
    assert [anew(), anew(), anew(gain=4), anew(gain=4), anew()] == [True, False, True, False, False]
    assert capfd.readouterr().err == ""
    monkeypatch.setattr(cache, "_processor", lambda: ["one without AVX"])
    assert [anew(), anew()] == [True, False]


def test_a_damaged_program_is_compiled_again(anew, tmp_path):
    anew()
    (file,) = tmp_path.iterdir()
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    for damaged in (data, data[:100], b""):
        file.write_bytes(damaged)
        assert [anew(), anew()] == [True, False]


def test_the_folder_is_bounded_and_keeps_what_was_used_last(anew, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("precious")
    anew(gain=3)
    (first,) = tmp_path.glob("*.program")
    monkeypatch.setattr(cache, "MAX_BYTES", 2.5 * first.stat().st_size)
    anew(gain=4)
    for file in tmp_path.iterdir():
        os.utime(file, (0, 0))
    assert [anew(gain=3), anew(gain=5), anew(gain=3), anew(gain=4)] == [False, True, False, True]
    assert len(list(tmp_path.glob("*.program"))) == 2
    assert (tmp_path / "notes.txt").read_text() == "precious"


def test_it_can_be_off_or_impossible_to_write(anew, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    for value in ("off", "file/below"):
        monkeypatch.setenv(cache.VARIABLE, value)
        assert [anew(), anew()] == [True, True]
    assert [file.name for file in tmp_path.iterdir()] == ["file"]


RUN = """
import neuroevo_jax as ne
from support import compilations, small_regression

with compilations() as compiled:
    result = ne.run(ne.NEAT(population_size=31), small_regression(), 9)
print(len(compiled), result.records.best_fitness.tobytes().hex())
"""


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_gets_the_same_bits(tmp_path):
    first, second = (python(RUN, NEUROEVO_JAX_CACHE=str(tmp_path)).split() for _ in range(2))
    assert int(first[0]) > 0
    assert second == ["0", first[1]]


@pytest.mark.slow
def test_a_kept_program_can_call_lapack(tmp_path):
    code = """
import jax.numpy as jnp, neuroevo_jax as ne
solve = lambda net, key, g: jnp.linalg.solve(4 * jnp.eye(2), net(jnp.ones(1)) * jnp.ones(2))[0]
print(ne.evaluate(ne.MatrixGenome([[0], [0], [2]], 1), ne.Objective(solve, 1, 1)))
"""
    assert [python(code, NEUROEVO_JAX_CACHE=str(tmp_path)) for _ in range(2)] == ["0.25\n"] * 2


def test_numpys_print_options_do_not_confuse_programs():
    genome, rows = (
        ne.GraphGenome([1], 0, 1, [0], [3], [True], [1], [0], 1, 1),
        ne.Regression([-2, 3], [0, 0]),
    )
    with np.printoptions(threshold=5, edgeitems=1):
        scores = [
            ne.evaluate(genome.replace(output_activation=n), rows) for n in ("identity", "relu")
        ]
    assert scores == [-6.5, -4.5]
