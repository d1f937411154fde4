"""Batches of rows, and keys that a generation shares."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.problems.supervised.rows import RowBatches
from support import assert_same_run, small_regression

GASP, ROWS = ne.GASP(population_size=31), small_regression()
BATCHED = ROWS.replace(batch_size=5)


def exact_fitness(models, problem=ROWS):
    return -((models(problem.x) - problem.y) ** 2).mean(axis=(-1, -2))


@pytest.mark.parametrize("size", [1, 7, 27, 39])
def test_a_batch_has_no_row_twice_and_favours_none(size):
    batches = RowBatches(ROWS.scale_rows(ROWS.fit_scaling(), ROWS.schema), size)
    drawn = np.asarray(jax.vmap(batches._drawn)(jax.random.split(jax.random.key(0), 20_000)))
    assert (np.diff(np.sort(drawn), axis=1) > 0).all()
    share = size / 40
    error = np.sqrt(share * (1 - share) / len(drawn))
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / len(drawn), share, atol=4.5 * error)


def test_the_winner_is_chosen_and_scored_on_all_rows():
    result = ne.run(GASP, BATCHED, 12, test=BATCHED)
    truth = exact_fitness(result.population)
    assert not np.allclose(result.fitness, truth, rtol=0.01)
    for figure in (result.best_fitness, result.fresh_fitness, -result.train_error):
        assert figure == pytest.approx(truth.max(), rel=1e-4)
    assert result.fresh_standard_error == 0
    for size, model in result.front.items():
        assert result.front_fitness[size] == pytest.approx(exact_fitness(model), rel=1e-4)
    np.testing.assert_allclose(ne.evaluate(result.population, BATCHED), truth, rtol=1e-4)
    assert_same_run(ne.run(GASP, ROWS.replace(batch_size=40), 3), ne.run(GASP, ROWS, 3))


@pytest.mark.slow
def test_a_lucky_batch_reaches_no_target_and_a_run_goes_on(tmp_path):
    whole = ne.run(GASP, BATCHED, 30)
    lucky = whole.history.best_fitness.max()
    assert lucky > 0.5 * whole.best_fitness
    options = {"target_fitness": lucky, "checkpoint": tmp_path / "c"}
    ne.run(GASP, BATCHED, 11, **options)
    assert_same_run(ne.run(GASP, BATCHED, 30, **options), whole)
    easy = ne.run(GASP, BATCHED, 30, target_fitness=1.5 * whole.best_fitness)
    assert easy.stop_reason == "target"
    assert exact_fitness(easy.best) >= 1.5 * whole.best_fitness


@pytest.mark.slow
def test_batches_of_weighted_labels_with_refinement_and_a_pareto_front():
    labels = ROWS.y[:, 0] > np.median(ROWS.y)
    problem = ne.Classification(ROWS.x, labels, weights=1 + np.arange(40) % 3, batch_size=8)
    result = ne.run(ne.Pareto(GASP), problem, 6, refine=2)
    scores = result.pareto(ROWS.x)
    logarithms = scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)
    truth = np.average(logarithms[:, np.arange(40), labels * 1], axis=1, weights=problem.weights)
    np.testing.assert_allclose(result.pareto_objectives[:, 0], truth, rtol=1e-4)
    assert ne.refine(result, problem, 20).fresh_fitness > result.fresh_fitness


def test_batches_that_cannot_be_drawn_are_refused():
    with pytest.raises(ValueError, match="batch_size"):
        ROWS.replace(batch_size=0)
    with pytest.raises(ValueError, match="one sequence"):
        ne.run(ne.NEAT(population_size=8, recurrent=True), BATCHED, 1)


@pytest.mark.parametrize("scope", ["genome", "generation"])
@pytest.mark.parametrize(
    "make",
    [
        lambda **scope: ne.Objective(lambda net, key, g: jax.random.uniform(key), 1, 1, **scope),
        lambda **scope: ne.PythonObjective(lambda net, rng, g: rng.uniform(), 1, 1, 1, **scope),
    ],
    ids=["traced", "plain"],
)
def test_who_shares_a_key(make, scope):
    result = ne.run(GASP, problem := make(key_scope=scope), 3)
    assert len(set(result.fitness.tolist())) == (1 if scope == "generation" else 31)
    assert result.history.best_fitness.nunique() == 3
    assert result.fresh_fitness == pytest.approx(0.5, abs=4 * result.fresh_standard_error)
    again = ne.evaluate(result.best, problem, result.best_key, result.best_generation)
    assert again == pytest.approx(result.best_fitness)
    with pytest.raises(ValueError, match="key_scope"):
        make(key_scope="run")


def test_a_subclass_of_objective_keeps_its_fields_in_order():
    class Scaled(ne.Objective):
        gain: float = 2.0

    assert Scaled(lambda net, key, g: jnp.zeros(()), 1, 1, False, None, 3.0).gain == 3
