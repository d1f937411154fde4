"""Networks in NumPy, and stepping a population, against the float64 references."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.models.scaling import Affine, Scaling
from support import ACTIVATIONS, graph_outputs, matrix_outputs, random_graphs, random_matrices

X = np.random.default_rng(0).normal(size=(6, 3))
SCALING = Scaling(Affine((1e9, 0.0, -2.0), (3.0, 0.5, 1.0)), Affine((5.0, 0.0), (2.0, 0.1)))


def mixed_graphs(most_hidden, recurrent):
    genomes = random_graphs(1, 5, most_hidden, most_hidden + 2, recurrent)
    kinds = np.random.default_rng(2).integers(len(ACTIVATIONS), size=genomes.hidden_ids.shape)
    return genomes.replace(
        hidden_activation=tuple(ACTIVATIONS), activations=kinds, output_activation="steep_tanh"
    )


def stepped(network, rows):
    state, results = network.initial_state(), []
    for row in rows:
        state, outputs = network.step(state, row)
        results.append(outputs)
    return np.array(results)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("most_hidden", [9, 210])
def test_graphs_match_the_reference(most_hidden, recurrent):
    genomes, raw = mixed_graphs(most_hidden, recurrent), SCALING.inputs.to_user(X)
    for index, network in enumerate(ne.Model(genomes, SCALING).plain()):
        wanted = SCALING.decode(graph_outputs(genomes[index], SCALING.encode(raw)))
        network = pickle.loads(pickle.dumps(network))
        for outputs in (network(raw), stepped(network, raw), network(np.stack([X, raw]))[1]):
            np.testing.assert_allclose(outputs, wanted, rtol=1e-9, atol=1e-12)


def test_matrices_match_the_reference():
    weights, widths = random_matrices(0, 8, 3, 2)
    networks = ne.Model(ne.MatrixGenome(weights, widths, 2)).plain()
    wanted = [matrix_outputs(*pair, X) for pair in zip(weights, widths, strict=True)]
    np.testing.assert_allclose(networks(X), wanted, atol=1e-12)
    np.testing.assert_allclose([stepped(each, X.tolist()) for each in networks], wanted, atol=1e-12)
    assert [each.num_hidden for each in networks] == widths.tolist()
    with pytest.raises(ValueError, match="takes 3 inputs"):
        networks[0]([1, 2])


@pytest.mark.parametrize("function", [jax.nn.silu, jax.nn.elu, jax.scipy.special.erf, jnp.sign])
def test_a_users_activation(function):
    model = ne.Model(ne.MatrixGenome(*random_matrices(0, 1, 3), activation=function))[0]
    np.testing.assert_allclose(stepped(model.plain(), X), model(X), atol=1e-12)


@pytest.mark.parametrize(
    ("function", "x", "wanted"), [(jnp.sqrt, 4.0, [2, np.nan]), (jnp.exp, -800.0, [0, np.inf])]
)
def test_a_node_that_is_not_finite_spoils_only_what_it_is_linked_to(function, x, wanted):
    links = [1, -1, 1, 1], 2, 4, [0, 0, 2, 3], [2, 3, 4, 5], [True] * 4, [1, 2, 3, 4], [1, 2]
    model = ne.Model(ne.GraphGenome(*links, 1, 2, hidden_activation=function))
    assert model.each_alone(np.array([x]))[0] == wanted[0]
    for way in (model, model.plain()):
        np.testing.assert_array_equal(way(np.array([x])), wanted)
        np.testing.assert_array_equal(way(np.full((3, 1), x)), [wanted] * 3)


def test_the_sigmoid_keeps_its_lower_tail():
    def log_sigmoid(z):
        return jnp.log(jax.nn.sigmoid(z))

    genome = ne.GraphGenome(
        [1], 0, 1, [0], [3], [True], [1], [0], 1, 1, output_activation=log_sigmoid
    )
    model, x = ne.Model(genome), np.array([[3.0], [-36], [-40], [-705]])
    exec(model.to_python(), exported := {})
    in_python = [exported["step"]([], row)[1] for row in x]
    for outputs in (model(x), [model(row) for row in x], in_python):
        np.testing.assert_allclose(outputs, -np.logaddexp(0, -x), 1e-12)


def test_a_wiring_that_is_not_the_network_is_refused():
    class Doubled(ne.MatrixGenome):
        def network(self):
            return ne.MatrixGenome(2 * self.weights, self.num_hidden).network()

    model = ne.Model(Doubled(*random_matrices(0, 2, 3)))
    np.testing.assert_allclose(model[0](X[0]), model[0](X)[0])
    with pytest.raises(ValueError, match="wiring of Doubled"):
        model.plain()


def test_one_row_is_the_same_as_in_a_table_and_is_still_checked():
    model = ne.Model(mixed_graphs(9, True))[0]
    np.testing.assert_allclose(stepped(model, X), model(X), atol=1e-12)
    np.testing.assert_allclose(jax.jit(lambda i: model(X[0])[i])(1), model(X[0])[1], atol=1e-5)
    with pytest.raises(ValueError, match="NaN"):
        model(np.array([0, np.nan, 0]))


@pytest.mark.parametrize("way", ["model", "plain", "scan"])
def test_a_population_steps_with_its_own_observations_and_states(way):
    genomes, rows = mixed_graphs(9, True), np.random.default_rng(3).normal(size=(4, 5, 3))
    model = ne.Model(genomes)
    if way == "scan":
        outputs = jax.lax.scan(model.step, model.initial_state(), rows.astype("f4"))[1]
    else:
        population = model if way == "model" else model.plain()
        outputs = stepped(population, rows)
        with pytest.raises(ValueError, match="5 networks need"):
            population.step(population.initial_state(), rows[0, 0])
    wanted = np.stack([graph_outputs(genomes[i], rows[:, i]) for i in range(5)], axis=1)
    np.testing.assert_allclose(outputs, wanted, atol=1e-4 if way == "scan" else 1e-9)
