import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from support import random_graphs, varied

X = np.random.default_rng(0).normal(size=(50, 3)).astype("f4")
# The first node does the work, the second a little, and the third none.
WEIGHTS = np.array([[1, 0.01, 1], [0.001, 0.5, 1], [-1, 0, 1], [0.002, 0, 1], [2, 0.05, 0]])
MODEL = ne.Model(ne.MatrixGenome(WEIGHTS, 3, activation="tanh"))
ROWS = ne.Regression(X, MODEL(X))


@pytest.mark.parametrize(("tolerance", "size"), [(0, (2, 8)), (1e-5, (2, 5)), (0.01, (1, 3))])
def test_all_goes_that_the_tolerance_allows_and_no_more(tolerance, size):
    pruned = ne.prune(MODEL, ROWS, tolerance)
    assert (pruned.num_hidden, pruned.num_links) == size
    assert ROWS.error(pruned) <= tolerance + 1e-12
    for link in range(pruned.num_links):
        smaller = pruned.genome.without(np.arange(pruned.num_links) == link)
        assert np.mean((ne.Model(smaller).plain()(X) - ROWS.y) ** 2) > tolerance


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_luck_does_not_pass_a_cut(seed):
    def fitness(network, key, generation):
        x = jax.random.normal(key, (3,))
        return -((network(x) - MODEL(x))[0] ** 2)

    pruned = ne.prune(MODEL, ne.Objective(fitness, 3, 1), 0.01, seed=seed)
    assert (pruned.num_hidden, pruned.num_links) == (1, 3)


@pytest.mark.slow
def test_a_recurrent_network_keeps_its_nodes_kinds_and_can_be_evolved_further():
    model = ne.Model(varied(random_graphs(0, 1, 5, 8, recurrent=True))[0])
    rows = ne.Regression(X, model(X))
    pruned = ne.prune(model, rows, 0.02)
    assert 0 < rows.error(pruned) <= 0.02
    assert pruned.num_links < model.num_links
    settings = {"aggregation": model.genome.aggregation, "recurrent": True, "time_constants": True}
    start = ne.NEAT(population_size=5, hidden_activation="tanh", **settings).adopt(
        pruned.genome[None]
    )
    np.testing.assert_allclose(ne.Model(start)(X)[0], pruned(X), atol=1e-6)


def test_a_link_is_counted_alike_everywhere():
    """A first genome's bias of zero is a gene, and no link."""
    genomes = ne.NEAT(population_size=5).init(jax.random.key(0), 3, 1).population
    counts = ne.Model(genomes).num_links
    assert (counts < genomes.num_genes).all()
    assert genomes.links().count(np.ones(5, bool))[1] == counts.sum()
    for model, count in zip(ne.Model(genomes), counts, strict=True):
        assert count == model.plain().num_links == np.count_nonzero(model.genome.wiring().weights)


@pytest.mark.parametrize("fitness", ["minus the loss", "reciprocal", "with an offset"])
def test_the_default_tolerance_keeps_the_error_whatever_the_fitness_counts_from(fitness):
    train, _ = ne.datasets.simulated_building()
    x, y = np.float32(train.x[:200]), np.float32(train.y[:200])
    rows = ne.Regression(x, y, reciprocal=fitness == "reciprocal")
    model = ne.run(ne.AdaptiveGASP(), rows, 40).best
    allowed = 0.01 * rows.error(model)
    problem = rows
    if fitness == "with an offset":
        problem = ne.Objective(lambda network, *_: 4 - jnp.mean((network(x) - y) ** 2), 14, 1)
        allowed = 0.01 * y.var()
    assert rows.error(ne.prune(model, problem)) <= rows.error(model) + 1.1 * allowed
