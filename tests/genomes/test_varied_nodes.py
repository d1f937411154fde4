"""Aggregations and time constants in breeding, gradients, files and drawings."""

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from support import assert_frequency, assert_same_run, graph_outputs, random_graphs, varied

OPTIONS = {"recurrent": True, "time_constants": True, "aggregation": ("sum", "product", "max")}
X = np.random.default_rng(0).normal(size=(6, 3))


def test_each_mutation_comes_at_its_rate():
    still = dict.fromkeys(("add_node_rate", "delete_node_rate"), 0)
    operators = ne.GraphOperators(**OPTIONS, **still, aggregation_rate=0.1, max_hidden=4)
    key, size = jax.random.key(0), 4000
    first = jax.jit(operators.first, static_argnums=(1, 2))(key, size, (2, 1))
    children = jax.jit(operators.mutate)(key, first, np.ones(size, bool))[0]
    is_live, num_able = np.arange(4) < first.num_hidden[:, None], (first.num_hidden > 0).sum()
    assert_frequency((first.aggregations[is_live] == 1).sum(), is_live.sum(), 1 / 3)
    assert_frequency((first.time_constants[is_live] > 10).sum(), is_live.sum(), 1 / 2)
    assert_frequency((children.aggregations != first.aggregations).sum(), num_able, 0.1)
    assert_frequency((children.time_constants != first.time_constants).sum(), num_able, 0.2)
    assert 1 == children.time_constants[is_live].min() < children.time_constants.max() == 100


@pytest.mark.slow
def test_the_gradient_matches_differences_in_float64():
    genome = varied(random_graphs(0, 1, 4, 4, recurrent=True))[0]
    rows = ne.Regression(X, np.zeros((6, 2)), scale=False)
    slopes = jax.grad(lambda weights: ne.evaluate(genome.with_weights(weights), rows))(
        genome.weights
    )

    def loss(change):
        return (graph_outputs(genome.with_weights(genome.weights + change), X) ** 2).mean()

    wanted = [(loss(-step) - loss(step)) / 2e-3 for step in 1e-3 * np.eye(70)[: genome.num_genes]]
    np.testing.assert_allclose(slopes[: genome.num_genes], wanted, atol=2e-3)


@pytest.mark.slow
def test_a_run_finds_a_product_and_resumes(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (64, 3))
    rows = ne.Regression(x, x.prod(axis=1), scale=False)
    search = ne.NEAT(aggregation=("sum", "product"), hidden_activation="identity")
    whole = ne.run(search, rows, 60)
    assert whole.train_error < 1e-3 * rows.y.var()
    ne.run(search, rows, 20, checkpoint=tmp_path / "run.npz")
    assert_same_run(ne.run(search, rows, 60, checkpoint=tmp_path / "run.npz"), whole)


def test_a_drawing_names_the_nodes_as_the_formula_does():
    genome = varied(random_graphs(0, 1, 4, 4, recurrent=True))[0]
    texts = [text.get_text() for text in ne.plot.network(genome).texts]
    assert [text for text in texts if text.startswith("h")] == ["h1", "h2", "h3", "h4"]
    kinds = genome.wiring().kinds(genome.arity)
    assert sum("τ" in text for text in texts) == sum(time > 1 for _, time in kinds) > 0


def test_time_constants_need_memory():
    with pytest.raises(ValueError, match="recurrent=True"):
        ne.NEAT(time_constants=True)
    with pytest.raises(ValueError, match="aggregation must be one of"):
        ne.NEAT(aggregation=("sum", "median"))
