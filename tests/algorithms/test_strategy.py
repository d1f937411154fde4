import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.storage import archive
from support import ROOT, assert_same_run, small_regression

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


LINE = ne.Regression(ROWS.x, ROWS.x @ [1, -2, 0.5] + 3)


def test_a_converged_strategy_starts_again_and_says_so():
    with pytest.warns(ne.EvolutionWarning, match="strategy's own state") as caught:
        result = ne.run(ne.Strategy("CMA_ES", hidden=(), population_size=16), LINE, 500)
    restarts = result.history.strategy_restarts
    assert len(caught) == 1
    assert f"restarts: {restarts.sum()};" in str(caught[0].message)
    assert result.history.num_nonfinite.sum() == 0
    assert result.train_error < 1e-10
    after = result.history.best_fitness[restarts.idxmax() + 1 :]
    assert after.iloc[0] < -1e-4 < -1e-10 < after.max()


def breaking(kind, part, value):
    """A strategy that spoils a part of its state in the fifth update of each attempt."""

    class Breaking(kind):
        def _tell(self, key, population, fitness, state, params):
            state = super()._tell(key, population, fitness, state, params)
            spoilt = jnp.where(state.generation_counter == 4, value, getattr(state, part))
            return state.replace(**{part: spoilt})

    return Breaking


@pytest.mark.parametrize(
    ("name", "part", "value", "period"),
    [("SNES", "std", np.inf, 5), ("DifferentialEvolution", "population", np.nan, 6)],
)
def test_any_strategy_starts_again_around_its_best(name, part, value, period):
    kind, key = breaking(getattr(evosax, name), part, value), jax.random.key(0)
    algorithm = ne.Strategy(kind, hidden=(), population_size=200)

    def generation(state, key):
        weights = algorithm.ask(state).weights
        state, info = algorithm.tell(key, state, -((weights - 30) ** 2).sum(axis=1))
        return state, (weights, info.metrics["strategy_restarts"])

    first = algorithm.init(key, 1, 1)
    weights, restarts = jax.device_get(
        jax.lax.scan(generation, first, jax.random.split(key, 13))[1]
    )
    assert np.isfinite(weights).all()
    assert list(np.flatnonzero(restarts) + 1) == [period, 2 * period]
    seen = weights[:period].reshape(-1, 2)
    best = seen[((seen - 30) ** 2).sum(axis=1).argmin()]
    np.testing.assert_allclose(weights[period].mean(axis=0), best, atol=0.25)


def test_restarts_of_all_islands_are_counted():
    strategy = ne.Strategy(breaking(evosax.SNES, "mean", np.nan), hidden=(), population_size=8)
    with pytest.warns(ne.EvolutionWarning, match="restarts: 6;"):
        ne.run(ne.Islands(strategy, 3), LINE, 12)


def test_a_checkpoint_without_the_count_of_restarts_goes_on(tmp_path):
    algorithm, path = ne.Strategy(hidden=(), population_size=16), tmp_path / "run.npz"
    ne.run(algorithm, LINE, 3, checkpoint=path)
    saved = archive.read(path)
    own = {name for name in saved.continuation.algorithm_state if not name.startswith(".inner")}
    assert own == {".points", ".is_first"}  # as version 0.2 saved it
    archive.save(saved.replace(records=saved.records.replace(metrics={})), path)
    assert_same_run(ne.run(algorithm, LINE, 6, checkpoint=path), ne.run(algorithm, LINE, 6))


@pytest.mark.parametrize("hidden", [(), (5,), (40, 30)], ids=str)
def test_every_way_through_a_dense_network_agrees_with_its_graph(hidden):
    algorithm = ne.Strategy("SNES", hidden=hidden, population_size=6)
    genomes = algorithm.ask(algorithm.init(jax.random.key(0), 3, 1))
    outputs = ne.Model(genomes.as_graphs())(ROWS.x)
    np.testing.assert_allclose(ne.Model(genomes)(ROWS.x), outputs, atol=1e-12)
    np.testing.assert_allclose(ne.Model(genomes[2]).plain()(ROWS.x), outputs[2], atol=1e-12)
    own = ne.Objective(lambda net, key, g: -((net(ROWS.x) - ROWS.y) ** 2).mean(), 3, 1)
    for problem in (ROWS, own):
        errors = ((outputs - ROWS.y) ** 2).mean(axis=(1, 2))
        np.testing.assert_allclose(ne.evaluate(genomes, problem), -errors, rtol=1e-4)


def test_a_released_checkpoint_of_graphs_opens_and_goes_on(tmp_path):
    path = shutil.copy(ROOT / "tests/storage/formats/v2_strategy_checkpoint.npz", tmp_path)
    saved, rows = ne.load(path), ne.Regression([[0, 10], [1, 30], [2, 20], [3, 50]], [5, 7, 4, 9])
    assert rows.error(saved.best) == pytest.approx(saved.train_error)
    longer = ne.run(saved.algorithm, rows, 6, checkpoint=path)
    whole = ne.run(saved.algorithm, rows, 6)
    np.testing.assert_allclose(longer.history.best_fitness, whole.history.best_fitness, rtol=1e-4)
    # Either kind of genome starts either kind of search.
    strategy = ne.Strategy("DifferentialEvolution", hidden=(2,), population_size=8)
    for algorithm, start in (
        (strategy, saved),
        (ne.NEAT(population_size=8, hidden_activation="tanh"), longer),
    ):
        first = ne.run(algorithm, rows, 1, start=start.best)
        assert first.best_fitness == pytest.approx(start.best_fitness, rel=1e-4)
