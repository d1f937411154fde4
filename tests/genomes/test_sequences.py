"""Batches of sequences, against the float64 walk of a recurrent graph."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import neuroevo_jax as ne
from neuroevo_jax.core.tiling import largest_array
from neuroevo_jax.core.tracing import equations
from neuroevo_jax.genomes.graph.forward import GraphNetwork
from neuroevo_jax.genomes.network import Network
from support import graph_outputs, random_graphs

RANDOM = np.random.default_rng(0)
X, Y, LABELS = RANDOM.normal(size=(7, 5, 3)), RANDOM.normal(size=(7, 5, 2)), RANDOM.random((7, 5))
GENOMES = random_graphs(0, 6, 5, 6, recurrent=True)
OUTPUTS = np.array([[graph_outputs(GENOMES[i], x) for x in X] for i in range(6)])


@pytest.mark.parametrize("first", [0, 4], ids=["all steps", "the last"])
def test_each_sequence_begins_afresh(form, first):
    problem = ne.Regression(X, Y[:, first:])
    wanted = ((OUTPUTS - Y)[:, :, first:] ** 2).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(-ne.evaluate(GENOMES, problem), wanted, rtol=1e-4)
    assert problem.error(ne.Model(GENOMES[2])) == pytest.approx(wanted[2])


@pytest.mark.parametrize("steps", [slice(None), -1], ids=["all steps", "the last"])
def test_labels_for_sequences(steps):
    is_high = LABELS[:, steps] > 0.5
    problem, scores = ne.Classification(X, np.where(is_high, "b", "a")), OUTPUTS[:, :, steps]
    logs = special.log_softmax(scores, axis=-1)
    wanted = np.where(is_high, logs[..., 1], logs[..., 0]).reshape(6, -1).mean(axis=1)
    np.testing.assert_allclose(ne.evaluate(GENOMES, problem), wanted, rtol=1e-4)
    wrong = np.mean(scores[2].argmax(axis=-1) != is_high)
    assert problem.replace(scale=False).error(ne.Model(GENOMES[2])) == wrong


def test_shapes_that_do_not_match_are_refused():
    assert ne.Regression(X, Y[..., 0]).y.shape == (7, 5, 1)
    assert ne.Regression(X, Y[:, 0, 0]).y.shape == (7, 1, 1)
    for make, message in [
        (lambda: ne.Regression(X, Y[:, 0]), "5 steps but y has 2"),
        (lambda: ne.Regression(X, Y[:6]), "7 sequences but y has 6"),
        (lambda: ne.Regression(X[:, 0], Y), "y must be"),
        (lambda: ne.Regression(np.where(X[2, 3, 1] == X, np.nan, X), Y), "sequence 2, step 3"),
        (lambda: ne.run(ne.GASP(), ne.Regression(X, Y[:, 0, 0])), "no memory"),
        (lambda: ne.fit(ne.Regression(X, Y)), "not sequences"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()


@pytest.mark.slow
def test_a_recurrent_network_learns_a_delay_and_refining_helps():
    x = 100 + 20 * RANDOM.normal(size=(2, 30, 8, 1))
    delayed = np.pad(x, ((0, 0), (0, 0), (1, 0), (0, 0)), constant_values=100)[:, :, :-1]
    train, test = map(ne.Regression, x, delayed)
    result = ne.run(ne.NEAT(recurrent=True), train, 60, test=test)
    assert result.test_error == pytest.approx(np.mean((result.best(x[1]) - delayed[1]) ** 2))
    assert result.test_error < 0.1 * delayed.var()
    assert train.error(ne.refine(result.best, train, 200)) < 0.9 * result.train_error
    assert len(ne.plot.predictions(result, test).collections[0].get_offsets()) == 30 * 8


def test_sequences_with_other_inputs_are_named():
    with pytest.raises(ValueError, match=r"sequence 1 of x has shape \(4, 3\)"):
        ne.Regression([np.ones((3, 2)), np.ones((4, 3))], [0, 1])


@pytest.mark.parametrize("max_hidden", [0, pytest.param(11, marks=pytest.mark.slow)])
def test_derivatives_on_the_live_slots_are_those_of_single_steps(max_hidden):
    state, x = RANDOM.normal(size=(7, max_hidden + 2)).astype("f4"), X.astype("f4")

    @functools.partial(jax.jit, static_argnums=0)
    def derivatives(steps, genomes):
        def run(weights, state, x):
            moved = genomes.with_weights(weights)
            return jax.vmap(lambda own: steps(own.network(), state, x))(moved)

        results, pull_back = jax.vjp(run, genomes.weights, state, x)
        return results, pull_back(jax.tree.map(jnp.cos, results))

    for most_hidden in range(max_hidden + 1):
        genomes = random_graphs(1, 3, most_hidden, max_hidden, recurrent=True)
        found, wanted = (derivatives(kind.steps, genomes) for kind in (GraphNetwork, Network))
        chex.assert_trees_all_close(found, wanted, rtol=1e-3, atol=1e-4)


def test_the_gradient_of_a_sequence_does_not_carry_empty_slots():
    def loops(max_hidden):
        genomes = random_graphs(1, 3, 2, max_hidden, recurrent=True)

        def total(weights):
            return jax.vmap(lambda own: own.network()(X))(genomes.with_weights(weights)).sum()

        every = equations(jax.make_jaxpr(jax.grad(total))(genomes.weights))
        over_time = (e for e in every if e.primitive.name == "scan" and e.params["length"] == 5)
        return [largest_array(loop.params["jaxpr"]) for loop in over_time]

    assert min(loops(100)) == min(loops(8))


@pytest.mark.slow
def test_sequences_are_refined_in_every_form(form):
    problem = ne.Regression(X, Y, scale=False)
    refined = ne.refine(GENOMES, problem, 5)
    assert (ne.evaluate(refined, problem) > ne.evaluate(GENOMES, problem)).all()
