import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.fitting.splits import split_rows
from support import data_file


@pytest.mark.slow
def test_the_building_with_defaults(building):
    train, test = building
    models = [ne.fit(train, seed=seed).model for seed in range(5)]
    assert np.median([test.error(model) for model in models]) <= 0.0009
    assert np.median([model.num_hidden for model in models]) <= 8


@pytest.mark.slow
def test_cancer_with_defaults():
    data = ne.datasets.read_proben1(data_file("cancer1.dt"))
    x, labels = data.x, data.y.argmax(axis=1)
    train, test = ne.Classification(x[:525], labels[:525]), ne.Classification(x[525:], labels[525:])
    assert np.median([test.error(ne.fit(train, seed=seed).model) for seed in range(3)]) <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [None, ne.NEAT(population_size=50)], ids=repr)
def test_a_simple_law_gives_a_small_pruned_network(algorithm):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 6))
    y = 100 + 20 * np.tanh(x[:, 0] - x[:, 1])
    found = ne.fit(ne.Regression(x[:300], y[:300] + random.normal(0, 2, 300)), algorithm, steps=600)
    assert np.mean((found.model(x[300:])[:, 0] - y[300:]) ** 2) < 1.5
    if algorithm is None:  # a NEAT node starts with one input, so NEAT may need several
        assert found.model.num_hidden <= 3
        assert found.model.num_links <= 16
    table = found.candidates
    good = table.validation_loss <= table.validation_loss.min() + table.standard_error
    assert table.hidden[table.chosen].item() == table.hidden[good].min() == found.model.num_hidden


def test_series_are_split_in_blocks_and_other_rows_at_random():
    noise = np.random.default_rng(0).normal(size=200)

    def split(y, num_blocks=1, kind="auto"):
        return split_rows(ne.Regression(noise, y), 0.2, kind, 0, num_blocks)

    assert split(noise.cumsum()).aside.tolist() == list(range(160, 200))
    blocks = split(noise.cumsum(), num_blocks=5)
    assert (len(blocks.aside), (np.diff(blocks.aside) > 1).sum()) == (40, 4)
    assert sorted([*blocks.kept, *blocks.aside]) == list(range(200))
    assert [split(y).kind for y in (noise, np.sort(noise))] == ["random"] * 2
    assert split(noise, kind="blocks").kind == "blocks"


def test_rows_sorted_by_class_keep_every_class_on_both_sides():
    labels = np.repeat(["a", "b", "c"], [50, 10, 1])
    parts = split_rows(ne.Classification(np.arange(61), labels), 0.2, "auto", 0, 1)
    assert labels[parts.aside].tolist() == ["a"] * 10 + ["b"] * 2
