"""Runs that share a call give what each gives alone, and cost the host nothing each."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.kernels.choice import cpu_build, forced_form
from neuroevo_jax.loop.run_batch import RunBatch
from neuroevo_jax.storage.packing import Packed
from neuroevo_jax.sweeps.execution import stacking
from support import assert_same_bits, assert_same_run, small_regression

GASP, NEAT = ne.GASP(population_size=11, max_hidden=3), ne.NEAT(population_size=11)
ROWS = small_regression()
LABELS = ne.Classification(ROWS.x, ROWS.y[:, 0] > np.median(ROWS.y), weights=np.arange(40) % 3)


def noisy_fitness(network, key, generation):
    error = (network(jnp.ones(2))[0] - 0.7) ** 2 + 0.1 * jax.random.normal(key)
    return jnp.where(jax.random.uniform(key) < 0.02, jnp.nan, -error)


class Crowd(ne.Problem):
    """Noisy, and a genome's fitness depends on the others."""

    arity = 2, 1

    def score(self, population, key, generation, state):
        outputs = population.map(lambda network, _: network(jnp.ones(2))[0])
        return outputs - outputs.mean() + 0.1 * jax.random.normal(key, outputs.shape)


NOISY = ne.Objective(noisy_fitness, 2, 1)


@pytest.fixture
def widths(monkeypatch):
    """Has even a few runs take turns on a CPU. It gains the width of each stack."""
    seen, init = [], RunBatch.__init__

    def spy(batch, experiment, lineup, *rest):
        seen.append(lineup.width)
        init(batch, experiment, lineup, *rest)

    monkeypatch.setattr(RunBatch, "__init__", spy)
    monkeypatch.setattr(stacking, "num_cores", lambda: 1)
    monkeypatch.setattr(stacking, "_FEWEST_TO_STACK", 6)
    monkeypatch.setattr(stacking, "_CPU_WIDTHS", [4])
    return seen


def assert_like(row, result):
    """A row of the table has what the result itself says."""
    for name in ("best_fitness", "mean_best_fitness", "best_generation", "best_hidden"):
        assert row[name] == getattr(result, name), name
    for name in ("fresh_fitness", "fresh_standard_error", "train_error", "test_error"):
        np.testing.assert_equal(row.get(name), getattr(result, name), name)
    np.testing.assert_equal(row.get("test_fitness"), result.test_fitness)
    assert (row.generations, row.stop_reason) == (result.num_generations, result.stop_reason)
    assert row.mean_diversity == pytest.approx(result.history.diversity.mean())
    assert row.final_mean_links == result.history.mean_links.iloc[-1]
    if result.tradeoffs is None:
        assert row.species_created == len(result.species)
        assert row.mean_lifespan == pytest.approx(result.species.lifespan.mean())
    else:
        assert row.hypervolume == result.hypervolume


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


@pytest.mark.filterwarnings("ignore:.*NaN or infinite")
@pytest.mark.parametrize(
    ("algorithm", "problem", "options"),
    [
        pytest.param(GASP, ROWS, {"patience": 4, "test": small_regression(1)}, id="rows"),
        slow(NEAT, LABELS, {"target_fitness": -0.45, "lineage": True}, id="labels"),
        slow(GASP, NOISY, {"target_fitness": -0.05, "test": NOISY}, id="noise"),
        slow(ne.Pareto(GASP, reference=(-9, -99)), NOISY, {}, id="tradeoffs"),
        slow(ne.Islands(GASP, num_islands=2), Crowd(), {"patience": 3}, id="company"),
    ],
)
@pytest.mark.optimised
def test_runs_that_take_turns_have_the_bits_of_each_alone(widths, algorithm, problem, options):
    study = ne.sweep(algorithm, problem, 14, 7, **options)
    assert set(widths) == {4}
    (results,) = (study[arm] for arm in study)
    for seed, result in enumerate(results):
        alone = ne.run(algorithm, problem, 14, seed, **options)
        assert_same_run(result, alone)
        assert_like(study.table.iloc[seed], alone)
        own = study.histories[study.histories.seed == seed].drop(columns=["arm", "seed"])
        pd.testing.assert_frame_equal(own.reset_index(drop=True), alone.history)
    assert study.table.generations.nunique() > 1 or not options


def test_stacks_go_on_from_the_files_of_others(widths, tmp_path):
    options = {"checkpoint": tmp_path / "c.npz", "patience": 6}
    ne.sweep(GASP, ROWS, 3, 7, **options)
    ne.sweep(GASP, ROWS, 5, [1, 5], checkpoint_every=2, **options)
    old_files = set((tmp_path / "c.npz.runs").iterdir())
    longer = ne.sweep(GASP, ROWS, 9, range(8, -1, -1), checkpoint_every=4, **options)
    for seed, result in zip(longer.seeds, longer["GASP"], strict=True):
        assert_same_run(result, ne.run(GASP, ROWS, 9, seed, patience=6))
    assert longer.table.generations.min() > 5
    assert not old_files & set((tmp_path / "c.npz.runs").iterdir())


@pytest.mark.parametrize("form", ["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
def test_no_result_is_made_until_one_is_read(widths, form, monkeypatch, tmp_path):
    made = []
    monkeypatch.setattr(ne.Result, "__post_init__", lambda result: made.append(result.seed))
    with forced_form(form):
        study = ne.sweep(GASP, ROWS, 3, 8, checkpoint=tmp_path / "c.npz", checkpoint_every=2)
    assert study.summary().runs.item() == 8
    assert len(ne.load(tmp_path / "c.npz").histories) == 24
    assert made == []
    assert study["GASP"][-2].seed == 6
    assert made == [6]


@pytest.mark.slow
@pytest.mark.skipif(cpu_build() is None, reason="the clock is one of our kernels")
def test_each_run_of_a_stack_is_charged_its_own_time(widths):
    class Dawdling(ne.GASP):
        def next_state(self, key, state, fitness):
            steps = (self.kill_rate * 3e6).astype(int)
            zero = jax.lax.fori_loop(0, steps, lambda _, x: jnp.sin(x), fitness[0] - fitness[0])
            return super().next_state(key, state, fitness + zero)

    arms = ne.grid(Dawdling(population_size=11), kill_rate=[0.5, 0, 0.01, 0.49, 0.02, 0.03])
    seconds = ne.sweep(arms, ROWS, 8, 1).table.seconds
    # Shares by generation would be equal.
    assert seconds[0] > 3 * seconds[1]


@pytest.mark.slow
def test_one_runs_error_does_not_fail_its_stack(widths):
    def check(rate):
        if rate > 0.25:
            raise RuntimeError("too high")
        return np.float32(0)

    class Checked(ne.GASP):
        def next_state(self, key, state, fitness):
            zero = jax.pure_callback(check, jax.ShapeDtypeStruct((), "float32"), self.kill_rate)
            return super().next_state(key, state, fitness + zero)

    arms = ne.grid(Checked(population_size=11), kill_rate=[0, 0.3, 0.1])
    with pytest.warns(ne.EvolutionWarning, match="2 of 6 runs failed"):
        study = ne.sweep(arms, ROWS, 3, 2)
    assert study.table.status.tolist() == ["finished"] * 2 + ["failed"] * 2 + ["finished"] * 2


@pytest.mark.parametrize("seed", range(20))
def test_packing_loses_no_bit(seed):
    random = np.random.default_rng(seed)

    def array(dtype):
        shape = (size, *random.integers(0, 5, random.integers(4)))
        values = random.choice([0, 0, 0, -0.0, 1, 255, 256, 70_000, -1], shape)
        values[..., random.integers(4) :] *= values.ndim == 1
        return values.astype(np.int64).astype(dtype) if dtype != "f4" else values.astype(dtype)

    size = random.integers(1, 4)
    stack = {dtype: array(dtype) for dtype in ("f4", "i4", "i8", "u4", "?", "U3")}
    rows = random.integers(size, size=2)
    unpacked = Packed.of(stack).unpacked(rows)
    assert_same_bits(unpacked, {name: values[rows] for name, values in stack.items()})
    assert all(unpacked[name].dtype == values.dtype for name, values in stack.items())


def test_padding_takes_no_room_in_a_study():
    genes = np.zeros((100, 64, 256), np.int32)
    genes[:, :3, :20] = 17
    assert Packed.of({"genes": genes}).arrays[".genes"].nbytes == 100 * 3 * 20
