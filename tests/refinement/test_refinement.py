import warnings

import jax
import numpy as np
import optax
import pytest

import neuroevo_jax as ne
from support import (
    assert_same_run,
    grown_population,
    matrix_outputs,
    random_matrices,
    small_regression,
)

ROWS = small_regression()


@pytest.mark.slow
def test_one_plain_step_follows_the_numerical_gradient(form):
    weights, widths = random_matrices(0, 5, 3, 1, 4)
    refined = ne.refine(ne.MatrixGenome(weights, widths), ROWS, 1, optimizer=optax.sgd(1e-3))

    def objective(w):
        return np.log(np.mean((matrix_outputs(w, widths[2], ROWS.x) - ROWS.y) ** 2)) / 2

    nudges = 1e-6 * np.eye(20).reshape(20, 5, 4)
    slopes = np.reshape(
        [objective(weights[2] + d) - objective(weights[2] - d) for d in nudges], (5, 4)
    )
    expected = -1e-3 * slopes / 2e-6 * (weights[2] != 0)
    np.testing.assert_allclose(refined.weights[2] - weights[2], expected, atol=2e-7)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["matrix", "graph", "recurrent"])
@pytest.mark.optimised
def test_refinement_keeps_the_structure_and_lowers_the_loss(kind):
    rows = ne.Regression(ROWS.x, np.hstack([ROWS.y, 3 * ROWS.x[:, :1]]), scale=False)
    if kind == "matrix":
        before = ne.MatrixGenome(*random_matrices(1, 20, 3, 2), 2)
    else:
        before = grown_population(4, recurrent=kind == "recurrent")[0].resized(16, 37)
    after = ne.refine(before, rows, 200)
    np.testing.assert_array_equal(after.enabled, before.enabled)
    np.testing.assert_array_equal(after.weights[~before.enabled], before.weights[~before.enabled])
    ratio = ne.evaluate(after, rows) / ne.evaluate(before, rows)
    assert ratio.max() <= 1
    assert np.median(ratio) < 0.2
    assert np.abs(after.weights).max() > 1.5
    wrecked = ne.refine(after, rows, 200, learning_rate=1e30)
    assert (ne.evaluate(wrecked, rows) >= ne.evaluate(after, rows)).all()


def test_refining_a_result_in_tiny_units_and_in_batches():
    rows, test = (ne.Regression(p.x, 1e-7 * p.y) for p in (ROWS, small_regression(1)))
    result = ne.run(ne.GASP(population_size=31), rows, 10)
    saved = jax.tree.map(np.copy, result.champions)
    refined = ne.refine(result, rows, 500, test=test, batch_size=16)
    assert refined.train_error < 0.2 * result.train_error
    assert -refined.best_fitness == pytest.approx(refined.train_error, rel=1e-3, abs=0)
    assert refined.test_error == test.error(refined.best)
    assert list(refined.front) == list(result.front)
    np.testing.assert_array_equal(result.champions.genomes.weights, saved.genomes.weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm", [ne.GASP(population_size=31), ne.NEAT(population_size=31)], ids=repr
)
def test_weights_learned_inside_a_run_are_inherited(algorithm, tmp_path):
    result = ne.run(algorithm, ROWS, 30, refine=5)
    assert result.train_error < 0.3 * ne.run(algorithm, ROWS, 30).train_error
    assert result.history.mean_fitness[-5:].mean() > 0.5 * result.history.mean_fitness[0]
    assert -result.best_fitness == pytest.approx(result.train_error, rel=1e-3)
    ne.run(algorithm, ROWS, 7, refine=5, checkpoint=tmp_path / "c")
    assert_same_run(ne.run(algorithm, ROWS, 30, refine=5, checkpoint=tmp_path / "c"), result)


def test_only_rows_can_be_refined():
    with pytest.raises(ValueError, match="Regression or a Classification"):
        ne.run(ne.GASP(), ne.problems.StaticOptimum(), refine=5)


@pytest.mark.slow
def test_a_recurrent_network_improves_at_the_default_rate():
    x, y = np.random.default_rng(0).uniform(0, 0.5, 400), np.zeros(400)
    for i in range(10, 399):  # NARMA-10
        y[i + 1] = y[i] * (0.3 + 0.05 * y[i - 9 : i + 1].sum()) + 1.5 * x[i - 9] * x[i] + 0.1
    rows = ne.Regression(x[:, None], y)
    result = ne.run(ne.NEAT(recurrent=True), rows, 100)
    assert rows.error(ne.refine(result.best, rows, 300)) < 0.99 * result.train_error


@pytest.mark.slow
def test_a_rate_that_is_too_high_is_lowered():
    before = ne.MatrixGenome(*random_matrices(0, 5, 3, 1, 4))
    after = ne.refine(before, ROWS, 100, learning_rate=1e30)
    assert (ne.evaluate(after, ROWS) > ne.evaluate(before, ROWS)).all()


@pytest.mark.slow
def test_what_cannot_be_improved_is_reported():
    weights, widths = random_matrices(0, 5, 3, 1, 4, density=1)
    weights[1, 4] = 0  # with no links into the output, there is no gradient
    before = ne.MatrixGenome(weights, widths)
    with pytest.warns(ne.EvolutionWarning, match="could not improve 1 of 5 networks") as caught:
        after = ne.refine(before, ROWS, 20)
    assert [warning.filename for warning in caught] == [__file__]
    assert (after.weights == weights).all(axis=(1, 2)).tolist() == [0, 1, 0, 0, 0]
    with pytest.warns(ne.EvolutionWarning, match="the network with this optimizer"):
        ne.refine(ne.Model(before[0]), ROWS, 3, optimizer=optax.scale(1e-3))
    result = ne.run(ne.GASP(population_size=31), ROWS, 10)
    with pytest.warns(ne.EvolutionWarning, match="the best network at learning_rate=0,"):
        assert ne.refine(result, ROWS, 3, learning_rate=0).train_error == result.train_error


@pytest.mark.slow
def test_a_gain_on_one_batch_does_not_pass_for_a_gain_on_all_rows():
    before = ne.refine(ne.MatrixGenome(*random_matrices(0, 20, 3, 1, 4, density=1)), ROWS, 100)
    with warnings.catch_warnings(action="ignore", category=ne.EvolutionWarning):
        after = ne.refine(before, ROWS, 3, batch_size=2)
    assert (ne.evaluate(after, ROWS) >= ne.evaluate(before, ROWS)).all()
