"""An activation for each node, and users' own."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import neuroevo_jax as ne
from neuroevo_jax.genomes.expression import Expression
from support import graph_outputs, python, random_graphs, random_matrices, small_regression

X = np.random.default_rng(0).normal(size=(37, 3))
CHOICES = ("gauss", "sin", "relu", "steep_tanh")
OWN = [
    (jax.nn.silu, lambda z: z * special.expit(z)),
    (jax.nn.softplus, lambda z: np.logaddexp(z, 0)),
    (jax.nn.elu, lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0)))),
    (lambda z: jnp.where(z > 0, 1, 0), lambda z: z > 0),
    (jax.nn.hard_tanh, lambda z: z.clip(-1, 1)),
    (lambda z: jax.nn.gelu(z, approximate=False), lambda z: z * special.ndtr(z)),
    (lambda z: jnp.sign(z) * jnp.cos(z) ** 2, lambda z: np.sign(z) * np.cos(z) ** 2),
    (lambda z: 2.0 * ((z > 0) & (z <= 1)), lambda z: 2.0 * ((z > 0) & (z <= 1))),
]


def mixed(most_hidden, choices=CHOICES, **options):
    kinds = np.random.default_rng(1).integers(0, len(choices), (11, 21))
    population = random_graphs(0, 11, most_hidden, 21, **options)
    return population.replace(hidden_activation=choices, activations=kinds)


@pytest.mark.parametrize("most_hidden", [2, pytest.param(21, marks=pytest.mark.slow)])
def test_each_node_has_its_own(form, most_hidden):
    population = mixed(most_hidden)
    wanted = np.array([graph_outputs(genome, X) for genome in population])
    errors = -ne.evaluate(population, ne.Regression(X, X[:, :2]))
    np.testing.assert_allclose(errors, ((wanted - X[:, :2]) ** 2).mean(axis=(1, 2)), rtol=1e-4)
    np.testing.assert_allclose(ne.Model(population[0])(X), wanted[0], atol=1e-6)


@pytest.mark.parametrize(("function", "reference"), OWN)
def test_an_expression_computes_its_function(function, reference):
    z = np.linspace(-6, 6, 49)
    with jax.enable_x64(True):
        np.testing.assert_allclose(
            Expression.of(function)(jnp.asarray(z)), reference(z), atol=1e-12
        )


@pytest.mark.parametrize("function", [np.tanh, jax.nn.softmax, lambda z: jnp.stack([z, z]), max])
def test_what_is_no_function_of_one_number_is_refused(function):
    with pytest.raises(ValueError, match="hidden_activation must be a JAX function of one number"):
        ne.NEAT(hidden_activation=function)


@pytest.mark.slow
def test_a_function_that_is_infinite_at_zero_leaves_padding_inert(form):
    weights, widths = random_matrices(0, 5, 3, 1, 4)
    population = ne.MatrixGenome(weights, widths, activation=lambda z: jnp.log(jnp.abs(z)))
    weights[:, 3] = 1
    population = population.with_weights(weights)
    hidden = (
        np.log(np.abs(X @ w[:3, :n] + 1)) @ w[4, :n] for w, n in zip(weights, widths, strict=True)
    )
    wanted = [np.mean((outputs - X[:, 0]) ** 2) for outputs in hidden]
    np.testing.assert_allclose(
        -ne.evaluate(population, ne.Regression(X, X[:, 0])), wanted, rtol=1e-3
    )


@pytest.mark.slow
def test_exports_compute_every_activation(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    choices = (*CHOICES, *(function for function, _ in OWN))
    genome = mixed(21, choices)[0].replace(activations=np.arange(21) % len(choices))
    model = ne.Model(genome.replace(output_activation=jax.nn.silu))
    for dtype in ("float32", "float64"):
        session = runtime.InferenceSession(model.to_onnx(dtype=dtype).SerializeToString())
        np.testing.assert_allclose(
            session.run(None, {"x": X.astype(dtype)})[0], model(X), atol=1e-4
        )
    scope = vars(math) | {"gauss": lambda z: math.exp(-z * z), "relu": lambda z: max(z, 0)}
    for row, wanted in zip(X, model(X), strict=True):
        exec(model.formula(12), values := scope | dict(zip(model.input_names, row, strict=True)))
        np.testing.assert_allclose([values["y0"], values["y1"]], wanted, atol=1e-7)
    assert {"gauss", "silu"} <= {text.get_text() for text in ne.plot.network(model).texts}


@pytest.mark.slow
def test_a_users_activation_evolves_refines_and_opens_in_another_process(tmp_path):
    rows, path = small_regression(), tmp_path / "run.npz"
    algorithm = ne.NEAT(population_size=31, hidden_activation=("gauss", jax.nn.silu))
    result = ne.run(algorithm, rows, 30, checkpoint=path)
    assert set(np.unique(result.genomes.activations)) == {0, 1}
    assert -result.best_fitness == pytest.approx(result.train_error, rel=1e-4)
    assert ne.refine(result, rows, steps=100).train_error < result.train_error
    code = "import sys, neuroevo_jax as ne; r = ne.load(sys.argv[1]); "
    code += "print(r.best([1, 2, 3])[0], r.algorithm)"
    assert python(code, path).strip() == f"{result.best([1, 2, 3])[0]} {algorithm}"
    with pytest.raises(ValueError, match="hidden_activation"):
        ne.run(
            algorithm.replace(hidden_activation=("gauss", jax.nn.elu)), rows, 31, checkpoint=path
        )


def test_a_start_with_fewer_choices_keeps_its_networks():
    start = mixed(5, ("sin", "gauss"))
    adopted = ne.GraphOperators(hidden_activation=CHOICES).adopt(start)
    np.testing.assert_allclose(graph_outputs(adopted[0], X), graph_outputs(start[0], X))
    with pytest.raises(ValueError, match="activations must be from 0 to 1, got 2"):
        start.replace(activations=np.full((11, 21), 2))
