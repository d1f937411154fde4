"""The GPU path: what its lowered program may hold, and its results where there is a card."""

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop import step
from neuroevo_jax.loop.experiment import make_experiment
from neuroevo_jax.problems.keys import seed_data
from support import assert_same_run, equations

ALGORITHMS = [ne.GASP(population_size=300_000), ne.NEAT(population_size=300_000)]
needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


@pytest.fixture(params=ALGORITHMS, ids=lambda algorithm: type(algorithm).__name__)
def arguments(request, simulated):
    constants = make_experiment(*simulated).constants(request.param)
    return constants, jax.eval_shape(step.begin, constants, seed_data(0), None)


def test_a_generation_lowers_for_cuda(arguments):
    text = jax.jit(step.step).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.sort" in text
    for forbidden in (
        "callback",
        "infeed",
        "outfeed",
        "stablehlo.send",
        "xf64>",
        "@neuroevo_graph",
        "@neuroevo_matrix",
    ):
        assert forbidden not in text
    for line in text.splitlines():
        assert "dot_general" not in line or "[HIGHEST, HIGHEST]" in line, "this would use TF32"


def test_a_generation_has_no_float_atomics(arguments):
    with forced_form("gpu"):
        found = list(equations(jax.jit(step.step).trace(*arguments).jaxpr))
    assert len(found) > 100
    for equation, _ in found:
        if equation.primitive.name.startswith("scatter"):
            is_float = np.issubdtype(equation.outvars[0].aval.dtype, np.floating)
            assert not is_float or equation.params["unique_indices"], equation


@needs_gpu
@pytest.mark.filterwarnings("ignore:capacity was reached")
@pytest.mark.parametrize("kind", [ne.GASP, ne.NEAT])
def test_runs_on_a_gpu_repeat_resume_and_agree_with_float64(kind, simulated, tmp_path):
    algorithm, train = kind(population_size=5000), ne.Regression(simulated[0].x, simulated[0].y)
    result = ne.run(algorithm, train, 20)
    ne.run(algorithm, train, 7, checkpoint=tmp_path / "run.npz")
    assert_same_run(ne.run(algorithm, train, 20, checkpoint=tmp_path / "run.npz"), result)
    errors = ((result.population[:200](train.x) - train.y) ** 2).mean(axis=(1, 2))
    np.testing.assert_allclose(-result.fitness[:200], errors, rtol=1e-5)
    table = ne.sweep(algorithm, train, 20, seeds=4).table
    np.testing.assert_allclose(-table.best_fitness, table.train_error, rtol=1e-5)


@pytest.mark.parametrize(("chosen", "wanted"), [(None, "HIGHEST"), ("default", "DEFAULT")])
def test_a_users_products_are_float32_unless_they_ask_otherwise(chosen, wanted):
    helper = jax.jit(lambda outputs: outputs @ np.ones((1, 5), "f4"))

    def fitness(network, key, generation):
        outputs = helper(network(np.ones((7, 1), "f4")))
        return jax.numpy.matmul(outputs, np.ones((5, 11), "f4"), precision="high").sum()

    def score(genome):
        return ne.evaluate(genome, ne.Objective(fitness, 1, 1))

    with jax.default_matmul_precision(chosen):
        found = equations(jax.make_jaxpr(score)(ne.MatrixGenome([[0], [0], [2]], 1)))
    products = (each for each, _ in found if each.primitive.name == "dot_general")
    precisions = {each.outvars[0].aval.shape[-1]: each.params["precision"] for each in products}
    assert (precisions[5][0].name, precisions[11][0].name) == (wanted, "HIGH")
