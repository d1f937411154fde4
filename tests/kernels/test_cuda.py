"""The CUDA kernels without a card: whole runs in the emulator, NVRTC, and the way to the card.

Each kernel's numbers are tested wherever a test takes the `form` or `other_form` fixture.
"""

import functools
import re
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.core import tiling
from neuroevo_jax.kernels import choice, layouts
from neuroevo_jax.kernels.calls import Call, shaped
from neuroevo_jax.kernels.cuda import card, launching, plans
from neuroevo_jax.kernels.cuda import emulator as emulation
from neuroevo_jax.loop import memory, step
from neuroevo_jax.loop.experiment import make_experiment
from neuroevo_jax.problems.keys import seed_data
from support import (
    NO_EMULATOR,
    assert_same_run,
    data_file,
    equations,
    has_emulator,
    python,
    small_regression,
)

pytestmark = pytest.mark.skipif(not has_emulator(), reason=NO_EMULATOR)
KEY, ROWS = jax.random.key(0), small_regression()
SMALL = {"population_size": 30, "max_hidden": 6}
ON_A_CPU = {"JAX_PLATFORMS": "cpu"}


class State(NamedTuple):
    obs: Any
    reward: Any
    done: Any


class Homing:
    """A point that is pushed towards zero, by Brax's protocol."""

    action_size, episode_length = 2, 40

    def reset(self, key):
        return State(jax.random.normal(key, (2,)), jnp.float32(0), jnp.float32(0))

    def step(self, state, action):
        place = 0.9 * state.obs + 0.1 * action
        return State(place, -(place**2).sum(), jnp.float32(jnp.abs(place).max() < 0.05))


def generation(algorithm, problem):
    """The jaxpr of one."""
    constants = make_experiment(problem).constants(algorithm)
    state = jax.eval_shape(step.begin, constants, seed_data(0), None)
    return jax.make_jaxpr(step.step)(constants, state)


def launches(jaxpr):
    """The name of each kernel that is called, with the number of loops around the call."""
    return [
        (
            dict(each.params["attributes"]).get("kernels", each.params["target_name"]),
            sum(name in ("scan", "while") for name in around),
        )
        for each, around in equations(jaxpr)
        if each.primitive.name == "ffi_call"
    ]


def assert_alike(result, on_a_cpu, generations=4):
    """The forms round differently, and part ways once that flips a comparison."""
    first, second = (each.history[:generations] for each in (result, on_a_cpu))
    # A weight that cancels to zero in one form may leave a rounding error, and a link, in another.
    of_links = ["diversity", "mean_links"]
    pd.testing.assert_frame_equal(first[of_links], second[of_links], rtol=5e-3)
    first, second = (each.drop(columns=of_links) for each in (first, second))
    pd.testing.assert_frame_equal(first, second, rtol=1e-4)


COMMAND = "import sys; from neuroevo_jax.cli import main; main(sys.argv[1:])"


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["gasp", "neat"])
def test_the_command_agrees_with_the_cpu_and_resumes(algorithm, tmp_path):
    data_file("building1.dt")

    def run(kernels, generations, name):
        path = tmp_path / f"{name}.npz"
        options = "--generations", generations, "--checkpoint", path, "--out", tmp_path / name
        options += ("--overwrite",)
        arguments = "run", "--problem", "building", "--algorithm", algorithm, *options
        output = python(COMMAND, *arguments, NEUROEVO_JAX_KERNELS=kernels, **ON_A_CPU)
        assert ("CUDA kernels in the emulator" in output) == (kernels == "emulator")
        return ne.load(path)

    whole = run("emulator", 12, "whole")
    assert_alike(whole, run("", 12, "cpu"), 8)
    run("emulator", 5, "parts")
    assert_same_run(run("emulator", 12, "parts"), whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "problem"),
    [
        (ne.NEAT(**SMALL), ne.problems.Control(Homing(), episodes=3)),
        (ne.NEAT(**SMALL, recurrent=True), ROWS),
        (ne.Islands(ne.NEAT(**SMALL), 3, migrate_every=2), ROWS),
    ],
    ids=["control", "sequence", "islands"],
)
@pytest.mark.filterwarnings("ignore:capacity was reached")
def test_runs_and_stacked_sweeps_agree_with_the_cpu_and_resume(algorithm, problem, tmp_path):
    with choice.forced_form("emulator"), jax.default_device(jax.devices("cpu")[0]):
        whole = ne.sweep({"arm": algorithm}, problem, 9, 3)["arm"]
        for length in (4, 9):
            parts = ne.sweep({"arm": algorithm}, problem, length, 3, checkpoint=tmp_path / "c.npz")
    for seed in range(3):
        assert_same_run(parts["arm"][seed], whole[seed])
        assert_alike(whole[seed], ne.run(algorithm, problem, 4, seed, devices=jax.devices("cpu")))


SEVERAL = """
import jax, numpy as np, neuroevo_jax as ne
from support import small_regression

for algorithm in ne.Islands(ne.NEAT(population_size=20), 3), ne.GASP(population_size=16384):
    one, two = (ne.run(algorithm, small_regression(), 2, devices=n) for n in (1, 2))
    np.testing.assert_allclose(one.fitness, two.fitness, rtol=1e-5)
print(jax.device_count())
"""


@pytest.mark.slow
def test_islands_and_one_population_on_several_devices():
    settings = {"NEUROEVO_JAX_KERNELS": "emulator", "JAX_NUM_CPU_DEVICES": "2", **ON_A_CPU}
    assert python(SEVERAL, **settings) == "2\n"


def test_a_stack_may_have_more_runs_than_a_grid_has_rows(emulator):
    weights = np.zeros((2, 33_000, 1, 3, 1), "f4")
    weights[..., 2, 0] = gains = np.arange(66_000).reshape(2, -1, 1) / 1e4

    def score(own):
        return ne.evaluate(ne.MatrixGenome(own, np.ones(1)), ne.Regression([1], [0]))

    stacked = jax.jit(jax.vmap(jax.vmap(score)))
    assert launches(stacked.trace(weights).jaxpr) == [("loss", 0)]
    np.testing.assert_allclose(stacked(weights), -((gains / 2) ** 2), rtol=1e-5)


def test_a_sequence_and_a_trial_are_one_launch_and_an_episode_packs_once(kernels):
    def calls(algorithm, problem):
        population = jax.eval_shape(lambda: algorithm.ask(algorithm.init(KEY, *problem.arity)))
        found = launches(jax.make_jaxpr(lambda own: ne.evaluate(own, problem))(population))
        return [each for each in found if not each[0].endswith("order")]

    algorithm = ne.NEAT(population_size=32, recurrent=True)
    for problem, kernel, num_loops in (
        (ROWS, "step", 0),
        (ne.problems.DoublePole(), "balance", 0),
        (ne.problems.Control(Homing(), scale=False), "step", 3),  # phases, tiles and steps
    ):
        (first, loops_around_first), (second, loops) = calls(algorithm, problem)
        assert first.endswith("pack") and loops_around_first == 0
        assert second.endswith(kernel) and loops == num_loops


def wide_fitness(network, key, generation):
    return network(jnp.ones((1400, 3))).mean()


def largest_bytes(jaxpr):
    results = (variable.aval for each, _ in equations(jaxpr) for variable in each.outvars)
    return max(result.size * result.dtype.itemsize for result in results)


@pytest.mark.parametrize("form", ["gpu", "emulator"], indirect=True)
@pytest.mark.parametrize("problem", ["rows", "objective"])
def test_scratch_is_bounded_under_any_vmap_and_in_the_estimate(form, problem):
    wide = ne.Objective(wide_fitness, 3, 1)
    problem = wide if problem == "objective" else ne.Regression(np.ones((1400, 3)), np.ones(1400))
    algorithm = ne.NEAT(population_size=1024)
    one = jax.eval_shape(lambda: algorithm.ask(algorithm.init(KEY, 3, 1)))
    many = jax.tree.map(lambda a: jax.ShapeDtypeStruct((8, 16, *a.shape), a.dtype), one)
    score = jax.vmap(jax.vmap(lambda own: ne.evaluate(own, problem)))
    assert largest_bytes(jax.make_jaxpr(score)(many)) <= 4 * tiling.TILE_VALUES["gpu"]

    islands = ne.Islands(algorithm, 64)
    needs = memory.Needs.of(make_experiment(problem).constants(islands), jax.devices()[0])
    assert largest_bytes(generation(islands, problem)) <= max(needs.tile, needs.scratch) < 1e9
    assert (needs.scratch > needs.state / 4) == (choice.runner("pack") is not None)


def test_a_callback_is_bounded_too_and_still_called(monkeypatch):
    monkeypatch.setitem(tiling.TILE_VALUES, "gpu", 3 * 4 * 50)
    seen, x = [], np.arange(28, dtype="f4").reshape(7, 4)

    def spread(tile):
        jax.debug.callback(lambda values: seen.extend(values.tolist()), tile)
        return (tile[:, None] * jnp.ones(50)).sum(axis=1)

    with choice.forced_form("gpu"):
        everywhere = jax.vmap(lambda items: tiling.in_tiles(spread, items, 50))
        assert largest_bytes(jax.make_jaxpr(everywhere)(x)) <= 4 * 3 * 4 * 50
        np.testing.assert_array_equal(everywhere(x), 50 * x)
    assert set(seen) == set(range(28))


def test_the_estimate_counts_the_scratch_of_a_decoded_genomes_code(emulator):
    grid, rows = ne.Substrate.grid(2, 2), ne.Regression(np.ones((9, 4)), np.ones((9, 4)))
    constants = make_experiment(rows).constants(ne.HyperNEAT(ne.Substrate(grid, grid)))
    needs = memory.Needs.of(constants, jax.devices()[0])
    assert needs.scratch > needs.state / 4


def test_a_bounded_vmap_gives_the_same_values_and_gradients(monkeypatch):
    monkeypatch.setitem(tiling.TILE_VALUES, "gpu", 3 * 4 * 5)
    x = np.random.default_rng(0).normal(size=(2, 7, 4, 5)).astype("f4")

    def totals(items, gain):
        return tiling.in_tiles(lambda tile: (gain * tile**2).sum(axis=1), items, 5)

    with choice.forced_form("gpu"):
        everywhere = jax.vmap(jax.vmap(totals, (0, None)))
        gains = np.float32([2, 3])
        found, slopes = everywhere(x, gains), jax.grad(lambda x: everywhere(x, gains).sum())(x)
    np.testing.assert_allclose(found, gains[:, None, None] * (x**2).sum(axis=-1), rtol=1e-5)
    np.testing.assert_allclose(slopes, 2 * gains[:, None, None, None] * x, rtol=1e-5)


@functools.cache
def every_source():
    """The texts that are compiled for a few searches, which between them take every path."""
    texts = set()
    recorder = launching.Target("emulated", lambda text, _: texts.add(text) or b"", ("record",))
    own = {"hidden_activation": ("tanh", jax.nn.softplus, lambda z: jax.lax.erf(z) ** 0.5)}
    with pytest.MonkeyPatch.context() as patch, choice.forced_form("recorded"):
        patch.setenv("NEUROEVO_JAX_CACHE", "off")
        patch.setattr(choice, "_on_card", lambda _: functools.partial(plans.run, recorder))
        for algorithm, problem in (
            (ne.GASP(), ne.Classification(ROWS.x, ROWS.y[:, 0] > 0, weights=np.ones(40))),
            (ne.AdaptiveGASP(activation=jax.nn.gelu), ROWS.replace(loss=jnp.maximum)),
            (ne.AdaptiveGASP(max_layers=3, max_hidden=200), ROWS),
            (ne.NEAT(**own), ROWS),
            (ne.NEAT(recurrent=True, max_links=2000), ROWS),
            (ne.AdaptiveGASP(), ne.problems.DoublePole()),
        ):
            generation(algorithm, problem)
    return sorted(texts)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_every_kernel_compiles_with_nvrtc_without_a_warning(architecture):
    target = card.target_for(architecture, "--warning-as-error=all-warnings")
    files = {re.search(r'"(\w+\.cu)"', text)[1] for text in every_source()}
    assert files == {path.name for path in launching.DEVICE_FOLDER.glob("*.cu")}
    for text in every_source():
        assert target.compiler(text, target.options).startswith(b"\x7fELF")


def test_an_image_is_compiled_once_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROEVO_JAX_CACHE", str(tmp_path))
    real, compiled = card.target_for(90), []
    target = real._replace(compiler=lambda *given: compiled.append(1) or real.compiler(*given))
    text = launching.source(launching.Launch("count.cu", {}, {}), [9])
    first = launching.image(target, text)
    launching.image.cache_clear()  # as in a new process
    assert (launching.image(target, text), len(compiled)) == (first, 1)
    other = target._replace(options=card.target_for(75).options)
    assert (launching.image(other, text) != first, len(compiled)) == (True, 2)


def test_rates_in_another_order_do_not_compile(monkeypatch):
    swapped = NamedTuple(
        "StepRates", dict.fromkeys(reversed(layouts.StepRates._fields), Any).items()
    )
    monkeypatch.setattr(layouts, "StepRates", swapped)
    target = card.target_for(90)
    with pytest.raises(RuntimeError, match="static assertion failed"):
        target.compiler(launching.source(launching.Launch("count.cu", {}, {}), [9]), target.options)


class Launcher(NamedTuple):
    version: int

    def driver_version(self):
        return self.version


def unbuilt():
    raise OSError("no such file")


@pytest.mark.parametrize(
    ("launcher", "architecture", "has_nvrtc", "reason"),
    [
        (unbuilt, 90, True, "the launcher was not built"),
        (lambda: Launcher(0), 90, True, "the driver, libcuda.so.1, is missing"),
        (lambda: Launcher(12040), 90, True, "the driver has CUDA 12, and NVRTC needs 13"),
        (lambda: Launcher(13000), 90, False, "NVRTC is missing"),
        (lambda: Launcher(13000), 52, True, "cannot compile for sm_52"),
    ],
)
def test_without_what_they_need_xla_runs_and_the_device_line_says_why(
    launcher, architecture, has_nvrtc, reason, monkeypatch
):
    monkeypatch.setattr(choice, "_on_card", functools.cache(choice._on_card.__wrapped__))
    monkeypatch.setattr(choice, "_wanted", lambda: None)
    monkeypatch.setattr(card, "_architecture", lambda: architecture)
    monkeypatch.setattr(launching, "launcher", launcher)
    if not has_nvrtc:
        monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    genome = ne.MatrixGenome([[0], [0], [2]], 1)[None]
    with choice.forced_form("gpu"):
        assert re.match(f"XLA's kernels: .*{reason}", choice.describe(jax.devices()[0]))
        assert genome.map(lambda network, _: network(jnp.ones(1))) == 1


RACES = """
#include "teams.h"
KERNEL(64, pass_on) {
  Reader call(launch);
  const int mode = *call.Argument<int>();
  int* results = call.Result<int>();
  results[threadIdx.x] = threadIdx.x;
  if (mode == 0 || (mode == 2 && threadIdx.x > 0)) __syncthreads();
  results[64 + threadIdx.x] = results[63 - threadIdx.x];
}
"""


def test_the_emulator_shows_a_missing_barrier_and_a_deadlock(emulator, tmp_path):
    (tmp_path / "races.cu").write_text(RACES)
    launch = launching.Launch(str(tmp_path / "races.cu"), {"pass_on": (1, 64)}, {})

    def passed(mode):
        call = Call("", None, [np.int32(mode)], [shaped(2, 64, dtype="int32")])
        return launching.launched(emulation.target(), launch, call)[0][1].tolist()

    assert passed(0) == list(range(64))[::-1] != passed(1)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="pass_on: CUDA error 719"):
        passed(2)
    assert passed(0) == list(range(64))[::-1]
