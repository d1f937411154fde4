"""HyperNEAT, against a substrate that is built link by link in float64."""

import itertools

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.genomes import substrate as substrates
from support import ACTIVATIONS, command, graph_outputs

KEY, grid, slow = jax.random.key(0), ne.Substrate.grid, pytest.mark.slow
SUBSTRATE = ne.Substrate(grid(2, 3), grid(1, 2), [grid(2, 2)])
X, Y = np.split(np.random.default_rng(0).normal(size=(9, 8)), [6], axis=1)


def first_population(substrate, size=7):
    algorithm = ne.HyperNEAT(substrate, population_size=size)
    return algorithm.ask(algorithm.init(KEY, *substrate.arity))


def drawn(code, sources, targets, output):
    """[targets, sources]"""
    queries = [np.r_[s, t, np.subtract(t, s)] for t, s in itertools.product(targets, sources)]
    values = graph_outputs(code, queries)[:, output].reshape(len(targets), -1)
    return np.sign(values) * np.maximum(np.abs(values) - 0.2, 0)


def by_hand(code, substrate, x):
    sheets = substrate.inputs, *substrate.hidden, substrate.outputs
    for number, (sources, targets) in enumerate(itertools.pairwise(sheets)):
        x = np.tanh(x) if number else x
        bias = np.diag(drawn(code, targets, targets, len(sheets) - 1 + number))
        x = x @ drawn(code, sources, targets, number).T / len(sources) ** 0.5 + bias
    return x


def test_both_forms_match_float64(form):
    population = first_population(SUBSTRATE)
    wanted = np.array([by_hand(code, SUBSTRATE, X) for code in jax.device_get(population.code)])
    errors = -ne.evaluate(population, ne.Regression(X, Y))
    np.testing.assert_allclose(errors, ((wanted - Y) ** 2).mean(axis=(1, 2)), rtol=1e-4)


@slow
def test_weights_that_are_drawn_in_blocks_and_never_held_are_the_same(monkeypatch):
    monkeypatch.setattr(substrates, "_LINKS_AT_ONCE", 30)
    monkeypatch.setattr(substrates, "_MAX_HELD_LINKS", 30)
    substrate = ne.Substrate(grid(2, 3), grid(1, 2), [grid(3, 3), grid(7, 1)])
    population = first_population(substrate)
    wanted = [by_hand(code, substrate, X) for code in jax.device_get(population.code)]
    np.testing.assert_allclose(ne.Model(population)(X), wanted, atol=1e-4)


@slow
def test_scratch_memory_is_bounded_in_links_and_genomes():
    def scratch(side, size):
        substrate = ne.Substrate(grid(side, side), grid(side, side))
        rows = ne.Regression(*np.ones((2, 1, side**2)))
        compiled = jax.jit(lambda p: ne.evaluate(p, rows)).lower(first_population(substrate, size))
        return compiled.compile().memory_analysis().temp_size_in_bytes

    assert scratch(80, 300) < 2e7  # one network has 41 million links


def test_a_saved_model_predicts_exports_and_is_drawn(tmp_path):
    ne.Model(first_population(SUBSTRATE))[3].save(tmp_path / "model.npz")
    model = ne.load(tmp_path / "model.npz")
    code, wanted = model.genome.code, by_hand(model.genome.code, SUBSTRATE, X)
    scope = ACTIVATIONS | dict(zip(model.input_names, X.T, strict=True))
    exec(model.formula(), scope)
    for outputs in (model(X), model.plain()(X), np.column_stack([scope["y0"], scope["y1"]])):
        np.testing.assert_allclose(outputs, wanted, atol=1e-5)
    assert len(ne.plot.pattern(model).lines) == np.count_nonzero(code.weights)
    weights = drawn(code, SUBSTRATE.inputs, SUBSTRATE.hidden[0], 0)[2] / 6**0.5
    shown = ne.plot.weights(model, 2).collections[1].get_array()
    np.testing.assert_allclose(shown, weights[weights != 0], atol=1e-5)


@slow
def test_another_resolution_computes_the_same_on_a_smooth_signal():
    coarse, fine = (ne.Substrate(grid(size), grid(size), [grid(size)]) for size in (40, 120))
    signals = [np.sin(2 * grid(size).T) for size in (40, 120)]
    rows = ne.Regression(*np.tile([[4], [6]], (2, 1, 40)))
    models = ne.Model(first_population(coarse), rows.fit_scaling())
    again = models.on_substrate(fine)(5 + signals[1])[..., 1::3]
    np.testing.assert_allclose(again, models(5 + signals[0]), atol=0.05)
    with pytest.raises(ValueError, match="1 hidden sheets"):
        models.on_substrate(ne.Substrate(grid(3), grid(3)))


@slow
def test_a_recurrent_substrate_remembers():
    bits = np.random.default_rng(0).choice([-1.0, 1.0], 61)
    rows = ne.Regression(bits[1:], bits[:-1])
    substrate = ne.Substrate(grid(1), grid(1), [grid(3)], recurrent=True)
    result = ne.run(ne.HyperNEAT(substrate), rows, 40)
    assert result.train_error == pytest.approx(-result.best_fitness, abs=1e-4)
    assert result.train_error < 0.2


def test_coordinates_are_checked_and_fitted():
    np.testing.assert_array_equal(ne.Substrate([0, 4], [8]).sheets[0], [[-1], [0]])
    for make, message in [
        (lambda: ne.Substrate(grid(2, 2), grid(3)), "same dimensions"),
        (lambda: ne.Substrate(grid(2, 2), grid(2, 2), grid(2, 2)), "list of sheets"),
        (lambda: ne.Substrate([[np.nan]], [[0]]), "NaN"),
        (lambda: ne.HyperNEAT(recurrent=True), "Substrate"),
        (lambda: ne.run(ne.HyperNEAT(SUBSTRATE), ne.Regression(X, X)), "6 inputs and 2 outputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()


@pytest.mark.parametrize("size", [11, 33])
def test_the_boxes_are_as_published(size):
    (known, _), zoom = ne.problems.Boxes(size).trials(), size // 11
    images, centres = ne.problems.Boxes(size, unseen=True).trials()
    assert (len(known), len({*map(bytes, known), *map(bytes, images)})) == (75, 275)
    assert (np.vstack([known, images]).sum(axis=1) == 10 * zoom**2).all()
    reach = 3 * zoom // 2
    for image, (row, column) in zip(images.reshape(-1, size, size), centres, strict=True):
        assert (
            image[row - reach : row + reach + 1, column - reach : column + reach + 1].sum()
            == 9 * zoom**2
        )


@slow
def test_the_command_solves_boxes(capsys, tmp_path):
    flags = "--algorithm", "hyperneat", "--problem", "boxes", "--generations", 60
    assert command(capsys, "run", *flags, "--out", tmp_path)[0] == 0
    model, boxes = ne.load(tmp_path / "model.npz"), ne.problems.Boxes(unseen=True)
    images, centres = boxes.trials()
    misses = np.column_stack(np.divmod(model(images).argmax(axis=1), 11)) - centres
    assert boxes.error(model) == pytest.approx(np.linalg.norm(misses, axis=1).mean())
    assert boxes.error(model) < 2.5  # a random cell misses by 5.3


def test_a_start_from_another_substrate_is_refused():
    with pytest.raises(ValueError, match=r"model\.genome\.decoder"):
        ne.HyperNEAT(population_size=7).init(KEY, 6, 2, start=first_population(SUBSTRATE))
