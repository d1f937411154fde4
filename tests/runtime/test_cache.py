"""Compiled programs that are kept between processes."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.core import platform
from neuroevo_jax.files import kept
from neuroevo_jax.runtime import cache, compiling
from support import assert_same_run, compilations, python, small_regression

GENOME = ne.MatrixGenome([[0], [0], [2]], 1)  # its output is 1


@pytest.fixture
def anew(tmp_path, monkeypatch):
    """Evaluates as a new process would, and tells whether that compiled."""
    monkeypatch.setenv(kept.VARIABLE, str(tmp_path))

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
    (file,) = tmp_path.glob("*/*")
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    for damaged in (data, data[:100], b""):
        file.write_bytes(damaged)
        assert [anew(), anew()] == [True, False]


def test_the_folder_is_bounded_and_keeps_what_was_used_last(anew, tmp_path, monkeypatch):
    anew(gain=3)
    (first,) = tmp_path.glob("*/*")
    others = [tmp_path / "tv.programs.csv", tmp_path / first.name, first.with_name("notes.code")]
    for file in others:
        file.write_text("precious")
    monkeypatch.setattr(kept, "MAX_BYTES", 2.5 * first.stat().st_size)
    anew(gain=4)
    for file in tmp_path.rglob("*"):
        os.utime(file, (0, 0))
    assert [anew(gain=3), anew(gain=5), anew(gain=3), anew(gain=4)] == [False, True, False, True]
    assert len(set(tmp_path.glob("*/*")) - set(others)) == 2
    assert [file.read_text() for file in others] == ["precious"] * 3


def test_what_others_can_write_is_not_loaded(anew, tmp_path):
    anew()
    (file,) = tmp_path.glob("*/*")
    file.chmod(0o666)
    assert [anew(), anew()] == [True, False]
    file.parent.chmod(0o777)
    assert [anew(), anew()] == [True, True]


def test_the_results_of_a_kept_program_have_the_types_of_a_new_ones(tmp_path, monkeypatch):
    monkeypatch.setenv(kept.VARIABLE, str(tmp_path))
    results = []
    for _ in range(2):
        monkeypatch.setattr(compiling, "_outermost", compiling._Latest())
        fitness = ne.evaluate(GENOME, ne.Regression([1], [0]))
        assert jax.typeof(fitness) == jax.typeof(jnp.float32(0))
        results.append(ne.run(ne.SGA(population_size=9), small_regression(), 3))
    assert_same_run(*results)


def test_a_compiler_option_that_xla_lacks_is_left_out(anew, monkeypatch):
    known = dict(platform.COMPILER_OPTIONS)
    assert known["xla_gpu_experimental_enable_fusion_autotuner"] is False
    monkeypatch.setitem(platform.COMPILER_OPTIONS, "xla_gpu_of_another_version", True)
    assert anew()
    assert platform.known_compiler_options("cpu") == known


def test_it_can_be_off_or_impossible_to_write(anew, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    for value in ("off", "file/below"):
        monkeypatch.setenv(kept.VARIABLE, value)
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
def test_the_users_own_programs_and_cache_are_left_to_them(tmp_path):
    code = f"""
import jax, neuroevo_jax as ne
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
ne.evaluate(ne.MatrixGenome([[0], [0], [2]], 1), ne.Regression([1], [0]))
def before(x): return x + 1
def after(x): return x + 2
jax.jit(before)(1)
jax.config.update("jax_compilation_cache_dir", {str(tmp_path / "own")!r})
jax.jit(after)(1)
"""
    python(code, NEUROEVO_JAX_CACHE=str(tmp_path / "ours"))
    assert {file.suffix for file in tmp_path.glob("ours/*/*")} == {".code"}
    assert [file.name.split("-")[0] for file in tmp_path.glob("own/*")] == ["jit_after"]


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
