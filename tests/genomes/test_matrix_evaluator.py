import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from support import matrix_outputs, random_matrices

# Foo, Goh and Li, Fig. 8.
FIGURE_8 = np.array(
    [
        [0.8566, -0.3664, -0.0709, 0.4096, 0.5871],
        [0.7117, 0.0000, 0.0000, 0.0000, 0.0000],
        [0.0836, 0.2513, 0.7073, 0.0000, -0.6422],
        [-1.0000, 0.0000, 0.6145, -0.2188, 0.0397],
        [0.0000, 0.3458, 0.6102, -1.0000, 0.0000],
        [-0.3450, -0.3514, 0.9497, 0.1742, 0.1901],
        [-0.4915, 1.0000, 0.0000, 0.6388, 0.0000],
        [0.3986, 0.0000, 0.0000, 0.2276, -0.5906],
        [0.0000, -0.2214, 0.7887, 0.5477, 0.0000],
        [0.9018, 0.6282, 0.8812, -1.0000, 0.0000],
        [0.0000, 0.0938, 0.5128, -0.7773, 0.6997],
        [0.4535, -0.5722, 0.6243, 0.3277, 0.0000],
        [0.0000, 0.5038, 0.0000, 0.0000, 0.5273],
        [-1.0000, 0.7632, 0.3966, -1.0000, 0.0842],
        [0.8809, 0.8072, -0.2944, 0.9287, 0.3467],
        [-0.3541, 0.1782, 0.2602, -0.0134, 0.6081],
    ]
)


def test_figure_8(building, form):
    train, test = building
    genome = ne.MatrixGenome(weights=np.pad(FIGURE_8, ((0, 0), (0, 9)))[None], num_hidden=[5])
    assert f"{ne.evaluate(genome, train)[0]:.6f}" == "0.995434"
    assert train.error(ne.Model(genome[0])) == pytest.approx(0.00458677, rel=1e-5)
    assert test.error(ne.Model(genome[0])) == pytest.approx(0.00733491, rel=1e-5)


@pytest.mark.parametrize(
    ("size", "num_rows", "num_inputs", "num_outputs", "max_hidden"),
    [(1, 1, 1, 1, 1), (331, 1399, 14, 1, 14), (67, 4099, 5, 3, 7), (35, 17, 40, 2, 3)],
)
def test_matches_float64(form, size, num_rows, num_inputs, num_outputs, max_hidden):
    weights, widths = random_matrices(1, size, num_inputs, num_outputs, max_hidden)
    random = np.random.default_rng(2)
    x, y = random.normal(size=(num_rows, num_inputs)), random.normal(size=(num_rows, num_outputs))
    outputs = [matrix_outputs(*genome, x) for genome in zip(weights, widths, strict=True)]
    fitness = ne.evaluate(ne.MatrixGenome(weights, widths), ne.Regression(x, y))
    np.testing.assert_allclose(-fitness, np.mean((outputs - y) ** 2, axis=(1, 2)), rtol=1e-5)


@pytest.mark.slow
def test_small_errors_of_evolved_genomes_match_float64(simulated, form):
    x, y = simulated[0].x, simulated[0].y
    population = ne.run(ne.GASP(), simulated[0], generations=30).population
    genomes = zip(population.genome.weights, population.num_hidden, strict=True)
    outputs = np.array([matrix_outputs(*genome, x) for genome in genomes])
    fitness = ne.evaluate(population, ne.Regression(x, y))
    np.testing.assert_allclose(-fitness, np.mean((outputs - y) ** 2, axis=(1, 2)), rtol=1e-5)
    np.testing.assert_allclose(population(x), outputs, atol=1e-12)


@pytest.mark.parametrize("junk", [np.nan, np.inf, 7.0])
def test_padding_is_ignored(simulated, form, junk):
    weights, widths = random_matrices(3, 70)
    live = np.arange(14) < widths[:, None, None]
    clean, dirty = (ne.MatrixGenome(np.where(live, weights, v), widths) for v in (0, junk))
    for measure in (lambda p: ne.evaluate(p, simulated[0]), ne.diversity.set_union):
        np.testing.assert_array_equal(measure(dirty), measure(clean))


def test_custom_loss_sees_real_rows_in_the_users_units(form):
    random = np.random.default_rng(4)
    x, y = random.normal(size=(37, 2)), random.uniform(500, 900, (37, 2))
    problem = ne.Regression(x, y, loss=lambda prediction, target: jnp.abs(prediction / target - 1))
    model = ne.Model(ne.MatrixGenome(*random_matrices(5, 9, 2, 2, 4), 2), problem.fit_scaling())
    expected = np.abs(model(x) / y - 1).mean(axis=(1, 2))
    np.testing.assert_allclose(-ne.evaluate(model, problem), expected, rtol=1e-5)
    assert problem.error(model[3]) == pytest.approx(expected[3])


def test_objective_agrees_with_regression(simulated, form):
    x, y = simulated[0].x, simulated[0].y
    objective = ne.Objective(lambda net, key, generation: -jnp.mean((net(x) - y) ** 2), 14, 1)
    population = ne.MatrixGenome(*random_matrices(6, 45))
    expected = ne.evaluate(population, ne.Regression(x, y))
    np.testing.assert_allclose(ne.evaluate(population, objective), expected, rtol=1e-5)


def test_objective_gives_each_genome_its_own_key():
    problem = ne.Objective(lambda net, key, generation: jax.random.uniform(key) + generation, 14, 1)
    fitness = ne.evaluate(ne.MatrixGenome(*random_matrices(6, 45)), problem, generation=3)
    assert len(set(fitness.tolist())) == 45
    assert (fitness // 1 == 3).all()


def test_works_under_jit_and_vmap(simulated):
    train, population = simulated[0], ne.MatrixGenome(*random_matrices(7, 12))
    expected = ne.evaluate(population, train)
    halves = jax.tree.map(lambda a: a.reshape(2, 6, *a.shape[1:]), population)
    for fitness in (
        jax.jit(ne.evaluate)(population, train),
        jax.jit(lambda: ne.evaluate(population, train))(),
        jax.vmap(lambda half: ne.evaluate(half, train))(halves).ravel(),
    ):
        np.testing.assert_allclose(fitness, expected, rtol=1e-5)


@pytest.mark.parametrize("widths", [[1, 15], [-1, 2], [1.5, 2], [1, 2, 3]])
def test_bad_widths_are_refused(widths):
    with pytest.raises(ValueError, match="num_hidden"):
        ne.MatrixGenome(np.zeros((2, 16, 14)), widths)


def test_index_out_of_range_is_refused():
    population = ne.Model(ne.MatrixGenome(*random_matrices(8, 3)))
    assert len(list(population)) == 3
    with pytest.raises(IndexError):
        population[np.int64(3)]
