import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from support import assert_same_run, small_regression

evosax = pytest.importorskip("evosax.algorithms", reason='needs pip install ".[strategies]"')
ROWS = small_regression()
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["CMA_ES", "SNES", "DifferentialEvolution"])
def test_runs_sweeps_and_resumes(name, tmp_path):
    algorithm = ne.Strategy(getattr(evosax, name), hidden=(3,), population_size=32)
    whole = ne.run(algorithm, ROWS, 60, seed=1)
    assert whole.history.mean_fitness.iloc[-1] > whole.history.mean_fitness[0]
    assert name != "CMA_ES" or whole.train_error < 0.02 * ROWS.y.var()
    ne.run(algorithm, ROWS, 7, seed=1, checkpoint=tmp_path / "run.npz")
    saved = ne.load(tmp_path / "run.npz").algorithm
    assert saved == algorithm
    assert_same_run(ne.run(saved, ROWS, 60, seed=1, checkpoint=tmp_path / "run.npz"), whole)
    assert ne.run(algorithm, ROWS, 1, start=whole).best_fitness > whole.history.best_fitness[0]
    assert_same_run(ne.sweep(algorithm, ROWS, 60, seeds=2)["Strategy"][1], whole)


@pytest.mark.parametrize("hidden", [(), (4, 3)])
def test_the_network_is_layers_of_the_given_sizes(hidden):
    algorithm = ne.Strategy(hidden=hidden, population_size=6)
    genome = algorithm.ask(algorithm.init(jax.random.key(0), 3, 2))[0]
    values, weights = ROWS.x, np.asarray(genome.weights, np.float64)
    for number, size in enumerate((*hidden, 2)):
        layer, weights = np.split(weights, [size * (values.shape[1] + 1)])
        layer = layer.reshape(size, -1)
        values = values @ layer[:, :-1].T + layer[:, -1]
        values = np.tanh(values) if number < len(hidden) else values
    assert not weights.size
    np.testing.assert_allclose(ne.Model(genome)(ROWS.x), values, atol=1e-6)


def test_failures_rank_last_and_a_start_is_the_mean():
    algorithm, key = ne.Strategy(hidden=(), population_size=40), jax.random.key(0)
    state = algorithm.init(key, 1, 1)
    for generation in range(8):
        fitness = np.where(algorithm.ask(state).weights[:, 0] > 0, -1e6, np.nan)
        state, _ = algorithm.tell(jax.random.fold_in(key, generation), state, fitness)
    assert (algorithm.ask(state).weights[:, 0] > 0).mean() > 0.7
    start, narrow = algorithm.ask(state)[0], algorithm.replace(params={"std_init": 1e-3})
    near = narrow.ask(narrow.init(key, 1, 1, start=start))
    assert np.abs(near.weights - start.weights).max() < 0.01


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"strategy must be .*CMA_ES"):
        ne.Strategy("CMA")
    with pytest.raises(ValueError, match="Open_ES refuses"):
        ne.run(ne.Strategy("Open_ES", population_size=7), ROWS)
    with pytest.raises(ValueError, match="sigma"):
        ne.run(ne.Strategy(params={"sigma": 1}), ROWS)
