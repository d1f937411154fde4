import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.fitting.screening import screen
from neuroevo_jax.fitting.splits import split_rows
from support import data_file


@pytest.mark.slow
def test_the_building_with_defaults(building):
    train, test = building
    models = [ne.fit(train, seed=seed).model for seed in range(5)]
    assert np.median([test.error(model) for model in models]) <= 0.00075
    assert np.median([model.num_hidden for model in models]) <= 6


@pytest.mark.slow
def test_cancer_with_defaults():
    data = ne.datasets.read_proben1(data_file("cancer1.dt"))
    x, labels = data.x, data.y.argmax(axis=1)
    train, test = ne.Classification(x[:525], labels[:525]), ne.Classification(x[525:], labels[525:])
    assert np.median([test.error(ne.fit(train, seed=seed).model) for seed in range(3)]) <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [None, ne.NEAT(population_size=50)], ids=repr)
@pytest.mark.optimised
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


def curve(num_rows=120, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(num_rows, 2))
    return x, np.tanh(2 * x[:, 0]) + 0.5 * x[:, 1] + random.normal(0, 0.05, num_rows)


SMALL = {"max_hidden": 4, "max_layers": 1, "steps": 500}
NEW = ne.Regression(*curve(500, 1))


def test_codes_are_gaps_and_are_counted():
    x, y = curve()
    x[17, 0], y[:6] = 999_999, -999
    with pytest.warns(ne.EvolutionWarning) as warned:
        found = ne.fit(ne.Regression(x, y), **SMALL)
    assert "left out 6 rows" in str(warned[0].message)
    assert "1 gap written as 999999 in 'x0'" in str(warned[1].message)
    assert (list(found.strays), found.num_filled) == (list(range(6)), 1)
    assert NEW.error(found.model) < 0.01
    np.testing.assert_array_equal(found.model([999_999, 1]), found.model([np.nan, 1]))
    assert sorted([*found.split.kept, *found.split.aside, *found.strays]) == list(range(120))


@pytest.mark.parametrize("name", ["dose", "year", "Reynolds number"])
def test_the_library_uses_the_columns_that_it_is_given(name):
    x, steps = curve()[0], np.arange(120)
    x[:, 0] = {"dose": 5 * steps, "year": 1900 + steps}.get(name, steps * 7919 % 10007)
    rows = ne.Regression(x, x[:, 0] / x[:, 0].std() + x[:, 1] / 10, input_names=(name, "b"))
    assert rows.error(ne.fit(rows, split="random", **SMALL).model) < 0.01


def test_large_values_are_data():
    x, y = curve()
    x[:3, 0], y[:3] = 5000, 1e6
    screened = screen(ne.Regression(x, y), (), merge=True).problem
    np.testing.assert_array_equal(np.column_stack([screened.x, screened.y]), np.c_[x, y])


def test_noise_is_said_to_be_no_better_than_a_constant():
    with pytest.warns(ne.EvolutionWarning, match="not clearly better than a constant"):
        ne.fit(ne.Regression(curve()[0], curve(seed=1)[1]), **SMALL)


def test_gaps_are_filled_from_the_training_rows():
    x, y = curve()
    x[:6, 1] = np.nan
    found = ne.fit(ne.Regression(x, y, fill_gaps=True), **SMALL)
    assert found.num_filled == 6
    np.testing.assert_allclose(
        found.model([0.3, np.nan]), found.model([0.3, np.nanmedian(x[:, 1])])
    )
    assert NEW.error(found.model) < 0.02


@pytest.mark.slow
def test_an_id_is_left_out_unless_it_is_kept():
    x, y = curve()
    x, labels = np.column_stack([np.arange(120), x[y.argsort()]]), np.sort(y) > 0
    rows = ne.Classification(x, labels, input_names=("id", "a", "b"))
    with pytest.warns(ne.EvolutionWarning, match="left out 'id'"):
        found = ne.fit(rows, **SMALL)
    later = np.column_stack([120 + np.arange(500), NEW.x])
    assert found.left_out == ("id",)
    assert (found.model.predict(later) != (NEW.y[:, 0] > 0)).mean() < 0.06
    named = {"b": NEW.x[:, 1], "a": NEW.x[:, 0]}
    np.testing.assert_array_equal(found.model(named), found.model(later))
    without = ne.Classification(NEW.x, NEW.y[:, 0] > 0, input_names=("a", "b"))
    assert without.error(found.model) < 0.06
    assert ne.fit(rows, keep="id", **SMALL).left_out == ()


@pytest.mark.slow
def test_rows_count_by_their_weights():
    x, y = curve(240)
    is_low = np.arange(240) % 2 == 0
    rows = ne.Regression(x, y + np.where(is_low, 0, 1), weights=np.where(is_low, 1, 9))
    offset = (ne.fit(rows, **SMALL).model(NEW.x) - NEW.y).mean()
    assert offset == pytest.approx(0.9, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("num_bits", [2, 5])
@pytest.mark.parametrize("kind", [ne.Regression, ne.Classification])
def test_parity_is_fitted(kind, num_bits):
    bits = np.arange(2**num_bits)[:, None] >> np.arange(num_bits) & 1
    found = ne.fit(kind(bits, bits.sum(axis=1) % 2))
    np.testing.assert_allclose(found.model.predict(bits).ravel(), bits.sum(axis=1) % 2, atol=0.05)


@pytest.mark.slow
def test_two_spirals_are_fitted():
    def spirals(turn):
        steps = np.arange(turn, 96.1)
        one = (104 - steps) * np.exp(1j * steps * np.pi / 16)
        both = np.concatenate([one, -one])
        return ne.Classification(
            np.column_stack([both.real, both.imag]), np.repeat([0, 1], len(one))
        )

    with pytest.warns(ne.EvolutionWarning, match="not validated"):
        assert spirals(0.5).error(ne.fit(spirals(0)).model) < 0.1
    assert spirals(0).error(ne.fit(spirals(0), validation_share=0, weight_decay=0).model) == 0


@pytest.mark.parametrize("num_copies", [2, 5])
def test_copies_of_a_row_are_never_split(num_copies):
    x, y = curve(40)
    rows = ne.Regression(np.tile(x, (num_copies, 1)), np.tile(y, num_copies))
    parts = split_rows(rows, 0.25, "auto", 0, 1)
    assert len(parts.aside) == 10 * num_copies
    assert not set(parts.kept % 40) & set(parts.aside % 40)


def test_the_value_for_gaps_counts_a_weight_as_copies():
    x, weights = np.array([0, 2, 10, np.nan]), [1, 1, 5, 1]
    assert ne.Regression(x, range(4), weights=weights, fill_gaps=True).fit_scaling().fill == (10,)


@pytest.mark.slow
def test_many_classes_get_wider_candidates():
    rows = ne.Classification(np.arange(60) // 10 + np.linspace(0, 0.1, 60), np.arange(60) // 10)
    assert ne.fit(rows, steps=200, max_layers=1).candidates.hidden.max() > 20  # of 24, pruned


@pytest.mark.slow
def test_inputs_get_noise_only_where_it_validates_better():
    random = np.random.default_rng(0)
    labels = random.integers(0, 4, 600)
    x = random.normal(size=(4, 40))[labels] + random.normal(0, 2, (600, 40))
    small = {"max_hidden": 6, "max_layers": 1, "steps": 500}
    blurred = ne.fit(ne.Classification(x, labels), **small)
    assert set(blurred.candidates.input_noise) == {0.4}
    numbered = np.column_stack([np.arange(600), x])
    names = ("id", *(f"x{i}" for i in range(40)))
    with pytest.warns(ne.EvolutionWarning, match="is an id"):
        same = ne.fit(ne.Classification(numbered, labels, input_names=names), **small).model
    np.testing.assert_allclose(same(numbered), blurred.model(x), atol=1e-3)
    stripes = ne.fit(ne.Classification(x[:, :2], np.sin(1.5 * x[:, 0]) > 0), **small)
    assert set(stripes.candidates.input_noise) == {0}
