import os
import signal
import time

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import neuroevo_jax as ne
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop.run_batch import RunBatch
from neuroevo_jax.sweeps import statistics
from support import assert_same_run, command, compilations, small_regression

GASP, NEAT = ne.GASP(population_size=31), ne.NEAT(population_size=31)
ROWS = small_regression()


@pytest.fixture(scope="module")
def study():
    arms = {"GASP": GASP, "bold": GASP.replace(mutation_rate=0.5), "NEAT": NEAT}
    return ne.sweep(arms, ROWS, 12, seeds=[3, 5, 8, 13, 21])


@pytest.mark.slow
def test_twenty_seeds_by_five_rates_trace_once():
    @chex.assert_max_traces(n=1)
    def measure(population):
        return population.num_hidden.max()

    arms = ne.grid(GASP, mutation_rate=[0.005, 0.01, 0.02, 0.05, 1])
    ne.sweep(arms, ROWS, 3, 20, record=[measure])
    chex.clear_trace_counter()  # each call reads users' functions afresh
    with compilations() as compiled:
        study = ne.sweep(arms, small_regression(1), 4, 20, record=[measure])
    assert compiled == []
    assert len(study.table) == study.table.best_fitness.size == 100
    assert study.table.mutation_rate.unique().tolist() == [0.005, 0.01, 0.02, 0.05, 1]
    assert "mean_measure" in study.table


@pytest.mark.slow
def test_a_run_does_not_depend_on_its_company(study):
    for arm, algorithm in study.arms.items():
        for seed, result in zip(study.seeds, study[arm], strict=True):
            assert_same_run(result, ne.run(algorithm, ROWS, 12, seed))
    for batch_size in (1, 3):
        other = ne.sweep(NEAT, ROWS, 12, [21, 4, 8], batch_size=batch_size, progress=True)
        assert_same_run(other["NEAT"][0], study["NEAT"][4])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [GASP, NEAT], ids=repr)
def test_the_stacks_that_a_gpu_runs(algorithm, tmp_path):
    """Five runs in stacks of three, with early stops and a resume."""
    options = {"target_fitness": -0.05, "batch_size": 3}
    with forced_form("gpu"):
        stacked = ne.sweep(algorithm, ROWS, 12, 5, **options)
        ne.sweep(algorithm, ROWS, 3, [4, 3, 2, 1, 0], checkpoint=tmp_path / "c.npz", **options)
        resumed = ne.sweep(
            algorithm, ROWS, 12, [4, 3, 2, 1, 0], checkpoint=tmp_path / "c.npz", **options
        )
    (arm,) = stacked
    assert stacked.table.generations.max() > 3
    for seed, result in enumerate(stacked[arm]):
        alone = ne.run(algorithm, ROWS, 12, seed, target_fitness=-0.05)
        # The two forms round differently, and part ways once that flips a comparison.
        pd.testing.assert_frame_equal(result.history[:3], alone.history[:3], rtol=1e-4)
        assert_same_run(resumed[arm][4 - seed], result)
        assert -result.best_fitness == pytest.approx(result.train_error, rel=1e-4)


def test_table_histories_and_comparison(study):
    table = study.table
    assert table[["arm", "seed"]].to_numpy().tolist()[4:6] == [["GASP", 21], ["bold", 3]]
    assert table.best_fitness[6] == study["bold"][1].best_fitness
    assert len(study.histories) == 15 * 12
    samples = {arm: rows.to_numpy() for arm, rows in table.groupby("arm").best_fitness}
    comparison = study.compare()
    assert len(comparison) == 3
    for row in comparison.itertuples():
        a, b = samples[row.arm], samples[row.other]
        spreads = np.array([a.var(ddof=1), b.var(ddof=1)]) / 5
        t = abs((a - b).mean()) / np.sqrt((a - b).var(ddof=1) / 5)
        assert row.p_value == pytest.approx(2 * stats.t.sf(t, 4))
        assert row.high - row.mean == pytest.approx(2.776445 * np.sqrt(spreads[0]))
    assert study.compare("best_hidden", baseline="NEAT").arm.tolist() == ["GASP", "bold"]


def test_holm():
    adjusted = statistics.holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, 0.06, np.nan, 0.06, 0.02])


def test_a_study_survives_a_file(study, tmp_path):
    study.save(tmp_path / "study.npz")
    loaded = ne.load(tmp_path / "study.npz")
    pd.testing.assert_frame_equal(loaded.table, study.table)
    assert_same_run(loaded["NEAT"][2], study["NEAT"][2])
    assert repr(loaded) == repr(study)


def test_a_large_sweep_drops_its_populations(monkeypatch):
    monkeypatch.setattr("neuroevo_jax.sweeps.sweep._MAX_KEPT_BYTES", 1000)
    result = ne.sweep(GASP, ROWS, 2, 2)["GASP"][1]
    assert result.best(ROWS.x).shape == (40, 1)
    with pytest.raises(ValueError, match="keep_populations=True"):
        result.population(ROWS.x)


@pytest.mark.slow
def test_failed_runs_do_not_lose_the_others():
    def fitness(network, key, generation):
        if network.genome.max_hidden == 3:
            raise RuntimeError("broken arm")
        return jnp.where(network.genome.enabled[:2].any(), 1.0, jnp.nan)

    barren = GASP.replace(initial_link_rate=0, enable_rate=0)
    arms = {
        "raises": GASP.replace(max_hidden=3),
        "barren": barren,
        "fine": GASP.replace(initial_link_rate=1),
    }
    problem = ne.Objective(fitness, 2, 1)
    with pytest.warns(ne.EvolutionWarning, match="4 of 6 runs failed"):
        study = ne.sweep(arms, problem, 2, 2)
    assert study.table.status.tolist() == ["failed"] * 4 + ["finished"] * 2
    assert study.failures["raises", 1] == "RuntimeError: broken arm"
    assert study["barren"] == [None, None]
    assert study.default_column == "best_fitness"
    assert study.summary().runs.tolist() == [0, 0, 2]
    with pytest.raises(RuntimeError, match="broken arm"):
        ne.sweep(arms["raises"], problem, 2, 2)


def test_ctrl_c_keeps_the_study_and_its_checkpoint(monkeypatch, tmp_path, ctrl_c):
    advance = RunBatch.advance

    def interrupted(self, num_generations, *until):
        advance(self, min(num_generations, 1), *until)
        if self.runs.seeds[0] == 2 and self.runs.generation == 3:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.5)

    options = {"generations": 400, "seeds": 5, "batch_size": 1, "devices": 1}
    with monkeypatch.context() as patch, pytest.warns(ne.EvolutionWarning, match="interrupted"):
        patch.setattr(RunBatch, "advance", interrupted)
        cut = ne.sweep(GASP, ROWS, checkpoint=tmp_path / "c.npz", **options)
    assert cut.table.status.tolist()[:2] == ["finished"] * 2
    assert cut.interrupted
    assert cut.summary().runs.item() == (cut.table.status == "finished").sum()
    resumed = ne.sweep(GASP, ROWS, checkpoint=tmp_path / "c.npz", **options)
    for seed, result in enumerate(resumed["GASP"]):
        assert_same_run(result, ne.run(GASP, ROWS, 400, seed))


def test_grid():
    arms = ne.grid(
        [ne.GASP(), ne.SGA()], kill_rate=np.linspace(0, 0.3, 4)[1:3], population_size=[10]
    )
    assert list(arms)[1:3] == [
        "GASP, kill_rate=0.2, population_size=10",
        "SGA, kill_rate=0.1, population_size=10",
    ]
    for settings, message in [
        ({"rate": [1]}, "no setting 'rate'"),
        ({"kill_rate": 0.1}, "list of values"),
    ]:
        with pytest.raises(ValueError, match=message):
            ne.grid(ne.GASP(), **settings)
    with pytest.raises(ValueError, match="distinct"):
        ne.sweep(GASP, ROWS, seeds=[1, 1])
    with pytest.raises(ValueError, match="devices"):
        ne.sweep(GASP, ROWS, devices=jax.device_count() + 1)


def test_the_sweep_command(capsys, tmp_path):
    arguments = [
        "sweep",
        "--grid",
        "mutation_rate=0.01,0.1",
        "--seeds",
        "3",
        "--generations",
        "4",
        "--out",
    ]
    assert command(capsys, *arguments, tmp_path)[0] == 0
    table = pd.read_csv(tmp_path / "runs.csv")
    assert table.mutation_rate.tolist() == [0.01] * 3 + [0.1] * 3
    np.testing.assert_allclose(table.test_error, ne.load(tmp_path / "study.npz").table.test_error)
    assert command(capsys, *arguments, tmp_path)[0] == 1
