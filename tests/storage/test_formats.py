"""Files written by every released format version still open, whole. Never rewrite these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import extensions_of_version_1 as own
import neuroevo_jax as ne
from neuroevo_jax.core.pytree import TAGGED
from neuroevo_jax.core.settings import number
from support import assert_same_bits, assert_same_run

FOLDER = Path(__file__).parent / "formats"
GASP = ne.GASP(population_size=6, max_hidden=2)
ROWS = ne.Regression([[0, 10], [1, 30], [2, 20], [3, 50]], [5, 7, 4, 9])


@pytest.mark.parametrize("version", [1, 2])
def test_a_classifier(version):
    model = ne.load(FOLDER / f"v{version}_classifier.npz")
    table = pd.DataFrame({"size": [1.0, 4.0], "shop": ["north", "south"]})
    x = (np.array([[1, 1, 0], [4, 0, 1]]) - [2, 0.5, 0.5]) / [3, 0.5, 0.5]
    hidden = 1 / (1 + np.exp(-(x @ [1, -2, 0] + 0.5)))
    np.testing.assert_allclose(model(table), hidden[:, None] * [-1, 3])
    assert model.predict(table).tolist() == ["yes", "yes"]


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("gasp", ne.GASP(population_size=6, max_hidden=2, window=2)),
        pytest.param(
            "neat",
            ne.DynNEAT(population_size=6, max_hidden=10, add_node_rate=0.8, recurrent=True),
            marks=pytest.mark.slow,
        ),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_checkpoints_open_and_go_on(version, name, algorithm, tmp_path):
    path = shutil.copy(FOLDER / f"v{version}_{name}_checkpoint.npz", tmp_path)
    saved = ne.load(path)
    if (version, name) == (1, "neat"):  # it had no deletion
        algorithm = algorithm.replace(delete_node_rate=0, delete_link_rate=0)
    assert saved.algorithm == algorithm
    assert ROWS.error(saved.best) == pytest.approx(saved.train_error)
    np.testing.assert_allclose(ne.evaluate(saved.population, ROWS), saved.fitness, rtol=1e-4)
    longer = ne.run(saved.algorithm, ROWS, 10, checkpoint=path)
    pd.testing.assert_frame_equal(longer.history[:8], saved.history)


@pytest.mark.parametrize("version", [1, 2])
def test_a_study(version):
    study = ne.load(FOLDER / f"v{version}_study.npz")
    assert study.table.seed.tolist() == [0, 1]
    assert ROWS.error(study["GASP"][1].best) == pytest.approx(study.table.train_error[1])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("v[12]_*.npz")), ids=lambda path: path.stem)
def test_migration_loses_no_array_and_names_no_module(path, tmp_path):
    def contents(file):
        with np.load(file) as arrays:
            header = arrays["header"].tobytes().decode()
            return header, {arrays[name].tobytes() for name in arrays if name != "header"}

    ne.load(path).save(tmp_path / "new.npz")
    header, arrays = contents(tmp_path / "new.npz")
    assert contents(path)[1] <= arrays
    assert json.loads(header)["version"] == 3
    assert '"tag": "neuroevo_jax' not in header


@pytest.mark.slow
def test_a_version_1_sweep_goes_on(tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "v1_sweep_checkpoint.npz"
    saved = ne.load(path)
    assert saved.summary().success_rate.tolist() == [0]
    longer = ne.sweep(saved.arms, ROWS, 5, 2, target_fitness=-3.3, checkpoint=path)
    for old, new in zip(saved["GASP"], longer["GASP"], strict=True):
        assert new.num_generations > 3
        pd.testing.assert_frame_equal(new.history[:3], old.history)


@pytest.mark.parametrize("version", [2, 3])
def test_a_sweep_goes_on_and_grows(version, tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"v{version}_sweep_checkpoint.npz"
    saved, arms = ne.load(path), ne.grid(GASP, mutation_rate=[0.3, 0.15, 0.1])
    ne.sweep(arms, ROWS, 3, [0], checkpoint=path)
    longer = ne.sweep(arms, ROWS, 5, [1, 0, 4], checkpoint=path)
    assert longer.table.generations.tolist() == [5] * 9
    for arm in saved:
        for old, new in zip(saved[arm], longer.select(seeds=saved.seeds)[arm], strict=True):
            pd.testing.assert_frame_equal(new.history[:3], old.history)
            assert new.seconds > old.seconds
    with pytest.raises(ValueError, match=r"arms\.mutation_rate=0\.1\.kill_rate"):
        ne.sweep(
            {"mutation_rate=0.1": arms["mutation_rate=0.1"].replace(kill_rate=0)},
            ROWS,
            5,
            checkpoint=path,
        )


def test_a_released_study_joins_a_new_one():
    old = ne.load(FOLDER / "v2_sweep_checkpoint.npz")
    new = ne.sweep(old.arms, ROWS, 3, [7])
    for both in (old + new, new + old):
        assert both.summary().runs.tolist() == [3, 3]
    with pytest.raises(ValueError, match="batch_size is absent in the first and 9 in the second"):
        old + ne.sweep(old.arms, ROWS.replace(batch_size=9), 3, [7])


@pytest.mark.slow
def test_a_version_1_checkpoint_keeps_its_problems_state(tmp_path):
    path = shutil.copy(FOLDER / "v1_peaks_checkpoint.npz", tmp_path)
    peaks = ne.problems.MovingPeaks(num_dimensions=1, num_peaks=2, change_every=3)
    resumed = ne.run(GASP, peaks, 9, test=peaks, checkpoint=path).history
    whole = ne.run(GASP, peaks, 9, test=peaks).history
    pd.testing.assert_frame_equal(resumed[4:], whole[4:], rtol=1e-4)


def test_a_version_1_checkpoint_of_the_users_own_code(tmp_path, monkeypatch):
    path = shutil.copy(FOLDER / "v1_own_code_checkpoint.npz", tmp_path)
    saved = ne.load(path)
    with monkeypatch.context() as patch:
        patch.delitem(TAGGED, own.Smoothed.file_tag)
        assert ne.load(path).history.equals(saved.history)
        assert_same_bits(ne.load(path).best, saved.best)
    with pytest.raises(ValueError, match="code in problem"):
        ne.run(saved.algorithm, own.towards(0.4), 6, checkpoint=path)
    resumed = ne.run(saved.algorithm, own.towards(0.3), 6, checkpoint=path)
    assert_same_bits(resumed.genomes, ne.run(saved.algorithm, own.towards(0.3), 6).genomes)


@pytest.mark.slow
@pytest.mark.parametrize("is_used", [False, True])
def test_a_new_setting_with_its_default_leaves_a_checkpoint_valid(is_used, tmp_path):
    class Mine(ne.GASP):
        pass

    ne.run(Mine(population_size=6), ROWS, 3, checkpoint=tmp_path / "c")

    class Mine(ne.GASP):
        gain: float = number(1.0, low=-1)

        def next_state(self, key, state, fitness):
            return super().next_state(key, state, self.gain * fitness if is_used else fitness)

    with pytest.raises(ValueError, match=r"gain is absent there and -1\.0 here"):
        ne.run(Mine(population_size=6, gain=-1), ROWS, 6, checkpoint=tmp_path / "c")
    resumed = ne.run(Mine(population_size=6), ROWS, 6, checkpoint=tmp_path / "c")
    assert_same_run(resumed, ne.run(Mine(population_size=6), ROWS, 6))


@pytest.mark.slow
def test_islands_of_layers_with_a_pareto_front_open_and_go_on(tmp_path):
    path = shutil.copy(FOLDER / "v2_islands_checkpoint.npz", tmp_path)
    saved = ne.load(path)
    errors = ((saved.pareto(ROWS.x) - ROWS.y) ** 2).mean(axis=(1, 2))
    np.testing.assert_allclose(saved.pareto_objectives[:, 0], -errors, rtol=1e-4)
    longer = ne.run(saved.algorithm, ROWS, 10, checkpoint=path)
    pd.testing.assert_frame_equal(longer.history[:8], saved.history)


def test_a_model_on_a_substrate():
    assert ROWS.error(ne.load(FOLDER / "v2_substrate.npz")) == pytest.approx(2.839391, rel=1e-4)
