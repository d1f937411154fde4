"""What must never go wrong, for every algorithm.

Most cases share one problem whose behaviour is data, so that each algorithm compiles it once.
"""

import gc
import os
import signal
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.core.settings import flat_settings
from neuroevo_jax.loop.flight import Flight
from neuroevo_jax.runtime import compiling
from support import assert_same_bits, assert_same_run, compilations, small_regression

SIZE = 31
# Some algorithms score seeds or parents beside the children.
NUM_ASKED = np.array([SIZE, SIZE + SIZE // 5, 2 * SIZE])
ALGORITHMS = {
    "GASP": ne.GASP(population_size=SIZE),
    "adaptive": ne.AdaptiveGASP(population_size=SIZE),
    "SGA": ne.SGA(population_size=SIZE),
    "NEAT": ne.NEAT(population_size=SIZE),
    "DynNEAT": ne.DynNEAT(population_size=SIZE),
    "windowed GASP": ne.GASP(population_size=SIZE, window=5),
    "sharing": ne.FitnessSharing(population_size=SIZE),
    "crowding": ne.Crowding(population_size=SIZE),
    "deterministic": ne.DeterministicCrowding(population_size=SIZE),
    "probabilistic": ne.ProbabilisticCrowding(population_size=SIZE),
    "layered": ne.AdaptiveGASP(population_size=SIZE, max_layers=3),
    "HyperNEAT": ne.HyperNEAT(population_size=SIZE),
    "conservation": ne.SpeciesConservation(population_size=SIZE),
    "dynamic sharing": ne.DynamicSharing(population_size=SIZE),
    "species DE": ne.SpeciesDE(population_size=SIZE),
    "islands": ne.Islands(ne.AdaptiveGASP(population_size=SIZE), 2, migrate_every=3),
    "Pareto": ne.Pareto(ne.AdaptiveGASP(population_size=SIZE)),
    "novelty": ne.Novelty(
        ne.AdaptiveGASP(population_size=SIZE), behaviour="outputs", fitness_share=0.8
    ),
    "graph sharing": ne.FitnessSharing(population_size=SIZE, operators=ne.GraphOperators()),
    "graph crowding": ne.DeterministicCrowding(population_size=SIZE, operators=ne.GraphOperators()),
}
# Each algorithm compiles its own programs, which takes too long for the plain test command.
QUICK = ("GASP",)
PROBES = np.linspace(-1, 1, 6, dtype=np.float32).reshape(3, 2)


@pytest.fixture(
    params=[pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in ALGORITHMS],
    scope="module",
)
def algorithm(request):
    return ALGORITHMS[request.param]


def _fitness(network, key, generation, data):
    gain, offset, noise, drift, bad_rate, bad_value = data
    luck = jax.random.uniform(key, (2,))
    value = gain * -jnp.mean((network(PROBES) - 0.7) ** 2) + offset
    return jnp.where(luck[0] < bad_rate, bad_value, value + noise * luck[1] + drift * generation)


def probe(gain=1, offset=0, noise=0, drift=0, bad_rate=0, bad_value=np.nan):
    data = np.array([gain, offset, noise, drift, bad_rate, bad_value], np.float32)
    return ne.Objective(_fitness, num_inputs=2, num_outputs=1, data=data)


def num_members(algorithm):
    return algorithm.population_size * getattr(algorithm, "num_islands", 1)


def assert_sound(result):
    assert (result.species_sizes.sum(axis=1) == num_members(result.algorithm)).all()
    assert len(result.population) in NUM_ASKED
    assert np.isfinite(result.history.to_numpy()).all()
    assert np.isfinite(result.population.genome.weights).all()


@pytest.mark.slow
@pytest.mark.parametrize("bad_value", [np.nan, np.inf, -np.inf])
def test_non_finite_fitness_is_counted_and_never_wins(algorithm, bad_value):
    with pytest.warns(ne.EvolutionWarning, match="NaN or infinite") as caught:
        result = ne.run(algorithm, probe(bad_rate=0.3, bad_value=bad_value), 40)
    assert len(caught) == 1
    assert_sound(result)
    assert result.history.num_nonfinite.iloc[-1] == (~np.isfinite(result.fitness)).sum()
    assert result.history.num_nonfinite.mean() / len(result.fitness) == pytest.approx(0.3, abs=0.06)
    assert result.best_fitness in result.fitness[np.isfinite(result.fitness)]
    # The winner fails on further keys too, and each failure counts as the worst finite score.
    worst = float(result.fitness[np.isfinite(result.fitness)].min())
    assert result.fresh_fitness == pytest.approx(
        0.7 * result.best_fitness + 0.3 * worst, abs=0.2 * (result.best_fitness - worst) + 1e-6
    )


def test_no_finite_fitness_is_an_error(algorithm):
    with pytest.raises(ValueError, match="no genome had a finite fitness"):
        ne.run(algorithm, probe(bad_rate=1), 3)


@pytest.mark.parametrize("value", [0, 5, -3, -3e38])
def test_equal_fitness(algorithm, value):
    result = ne.run(algorithm, probe(gain=0, offset=value), 10)
    assert_sound(result)
    assert result.best_fitness == result.history.mean_fitness.iloc[-1] == np.float32(value)


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1, -100), (1e-6, 0), (1e4, 1e4)])
def test_order_is_respected_at_any_sign_and_scale(algorithm, gain, offset):
    def final_error(result):
        outputs = result.population[:SIZE](PROBES)
        return np.median(((outputs - 0.7) ** 2).mean(axis=(1, 2)))

    result = ne.run(algorithm, probe(gain, offset), 60)
    assert (offset - result.best_fitness) / gain < 0.02
    # The same breeding with selection by luck alone is what it must beat, and by far.
    assert final_error(result) < 0.1 * final_error(ne.run(algorithm, probe(gain=0, noise=1), 60))


@pytest.mark.parametrize("size", [2, 7])
def test_tiny_populations_keep_their_size(algorithm, size):
    algorithm = algorithm.replace(population_size=size)
    state = algorithm.init(jax.random.key(0), 2, 1)
    for generation in range(8):
        fitness = np.random.default_rng(generation).normal(size=len(algorithm.ask(state)))
        state, info = algorithm.tell(jax.random.key(generation), state, fitness)
        assert info.species_sizes is None or info.species_sizes.sum() == num_members(algorithm)
        assert len(algorithm.ask(state)) == len(fitness) == len(info.parents)


def test_moving_fitness_is_never_cached(algorithm):
    problem = probe(noise=0.5, drift=-1)
    result = ne.run(algorithm, problem, 12)
    assert result.best_generation == 12
    assert result.best_fitness in result.fitness
    assert result.history.best_fitness.iloc[-1] < -11
    again = ne.evaluate(result.best, problem, result.best_key, result.best_generation)
    assert again == pytest.approx(result.best_fitness, rel=1e-6)


@pytest.mark.slow
def test_real_units_and_shifted_test_rows(algorithm):
    def problem(start):
        hours = np.arange(start, start + 40.0)
        x = np.column_stack([1.7e9 + hours, np.full(40, 0.1), 1e-4 * np.sin(hours)])
        return ne.Regression(x, 1e9 + 30 * hours + 100 * np.sin(hours))

    train, test = problem(0), problem(30)
    result = ne.run(algorithm, train, 150, test=test)
    by_hand = [np.mean((result.best(rows.x) - rows.y) ** 2) for rows in (train, test)]
    assert by_hand[0] < 0.15 * train.y.var()
    assert [result.train_error, result.test_error] == pytest.approx(by_hand)
    assert result.best_fitness == result.history.best_fitness.max()
    assert -result.best_fitness == pytest.approx(by_hand[0], rel=1e-4)
    assert -ne.evaluate(result.best, test) == pytest.approx(by_hand[1], rel=1e-4)
    recorded = result.history.test_fitness[result.best_generation - 1]
    assert -recorded == pytest.approx(by_hand[1], rel=1e-4)


def test_new_seeds_rates_and_data_compile_nothing(algorithm):
    first = ne.run(algorithm, small_regression(0), 5, test=small_regression(1))
    changed = algorithm.replace(mutation_rate=1, crossover_rate=np.float64(0.5))
    named = small_regression(2, input_names=("a", "b", "c"))
    with compilations() as compiled:
        second = ne.run(changed, named, 7, 2**40, test=small_regression(3), target_fitness=1)
    assert compiled == []
    assert not first.history.equals(second.history[:5])


def test_seed_decides_everything(algorithm):
    runs = [(0, False), (0, True), (2**32, False)]
    first, same, other = (ne.run(algorithm, probe(noise=1), 9, s, progress=p) for s, p in runs)
    assert_same_run(first, same)
    assert not first.history.equals(other.history)


@pytest.mark.slow
def test_ask_and_tell_work_under_scan_and_vmap(algorithm):
    def evolve(key):
        def generation(state, key):
            fitness = ne.evaluate(algorithm.ask(state), probe())
            return algorithm.tell(key, state, fitness)[0], fitness.mean()

        return jax.lax.scan(generation, algorithm.init(key, 2, 1), jax.random.split(key, 60))[1]

    means = jax.jit(jax.vmap(evolve))(jax.random.split(jax.random.PRNGKey(0), 3))
    # Drift alone leaves the mean error where it was, or raises it.
    assert (means[:, -10:].mean(axis=1) > 0.6 * means[:, 0]).all()


def test_tell_takes_changed_genomes_and_checks_shapes(algorithm):
    algorithm, key = algorithm.replace(population_size=7, mutation_rate=0), jax.random.key(0)
    state = algorithm.init(key, 2, 1)
    asked = algorithm.ask(state)
    changed = asked.with_weights(jnp.where(asked.enabled, 50.0, 0))
    children = algorithm.ask(algorithm.tell(key, state, np.zeros(len(asked)), changed)[0])
    assert (children.weights[children.enabled] == 50).mean() > 0.5
    with pytest.raises(ValueError, match=r"fitness must have shape"):
        algorithm.tell(key, state, np.zeros((len(asked), 1)))


def test_ctrl_c_keeps_what_was_evolved(algorithm, monkeypatch, ctrl_c):
    advance = Flight.advance

    def interrupted(flight, num_generations):
        advance(flight, num_generations)
        if flight.runs[0].generation > 1:
            os.kill(os.getpid(), signal.SIGINT)

    with monkeypatch.context() as patch, pytest.warns(ne.EvolutionWarning, match="interrupted"):
        patch.setattr(Flight, "advance", interrupted)
        result = ne.run(algorithm, probe(), 10**4)
    assert result.stop_reason == "interrupted"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with warnings.catch_warnings(action="ignore"):
        assert_same_run(result, ne.run(algorithm, probe(), result.num_generations))


def test_bad_settings_are_refused_by_name(algorithm):
    for name in flat_settings(algorithm):
        for value in (-1, float("nan"), "many"):
            with pytest.raises(ValueError, match=f"{name} must be .* got {value!r}"):
                algorithm.replace(**{name: value})
    with pytest.raises(ValueError, match=r"population_size .* from 2 .* got 1"):
        algorithm.replace(population_size=1)
    with pytest.raises(ValueError, match=r"mutation_rate .* \[0, 1\], got 1.5"):
        algorithm.replace(mutation_rate=1.5)


def test_a_size_that_cannot_fit_is_refused_with_the_estimate(algorithm):
    with compilations() as compiled, pytest.raises(ValueError, match=r"needs about [\d,.]+ GB"):
        ne.run(algorithm.replace(population_size=60_000, max_hidden=10**6), probe())
    assert compiled == []


def test_sweeps_and_resumes(algorithm, tmp_path):
    problem, path = probe(noise=0.1, drift=0.01), tmp_path / "run.npz"
    whole = ne.run(algorithm, problem, 11, seed=1)
    assert_same_run(ne.sweep({"arm": algorithm}, problem, 11, seeds=3)["arm"][1], whole)
    ne.run(algorithm, problem, 5, seed=1, checkpoint=path, checkpoint_every=2)
    assert_same_run(ne.run(algorithm, problem, 11, seed=1, checkpoint=path), whole)


def test_models_and_results_survive_a_file(algorithm, tmp_path):
    train = small_regression(input_names=("a", "b", "c"))
    result = ne.run(algorithm, train, 5, test=small_regression(1))
    for model in (result.best, result.population):
        model.save(tmp_path / "model.npz")
        assert_same_bits(ne.load(tmp_path / "model.npz"), model)
    result.save(tmp_path / "result.npz")
    loaded = ne.load(tmp_path / "result.npz")
    assert_same_run(loaded, result)
    assert (loaded.algorithm, repr(loaded)) == (algorithm, repr(result))
    np.testing.assert_array_equal(loaded.best(train.x), result.best(train.x))


def test_luck_neither_chooses_nor_scores_the_winner(algorithm):
    result = ne.run(algorithm, probe(noise=5), 3, target_fitness=3)
    assert result.history.best_fitness.max() > 3
    assert result.stop_reason == "generations"
    errors = ((result.population(PROBES) - 0.7) ** 2).mean(axis=(1, 2))
    own_error = np.mean((result.best(PROBES) - 0.7) ** 2)
    assert own_error == pytest.approx(errors.min(), abs=1e-5)
    assert result.fresh_standard_error == pytest.approx(5 / np.sqrt(12 * 64), rel=0.3)
    assert abs(result.fresh_fitness - (2.5 - own_error)) < 4 * result.fresh_standard_error


GOAL = 0.7


def _towards_the_global(network, key, generation):
    return 1000 - (network(PROBES)[0, 0] - GOAL) ** 2


@pytest.mark.slow
def test_changed_code_is_used_and_its_old_checkpoint_refused(algorithm, tmp_path, monkeypatch):
    problem, path = ne.Objective(_towards_the_global, 2, 1), tmp_path / "run.npz"
    ne.run(algorithm, problem, 2, checkpoint=path)
    assert ne.run(algorithm, problem, 3, checkpoint=path).num_generations == 3
    before = path.read_bytes()
    monkeypatch.setitem(globals(), "GOAL", -0.7)
    with pytest.raises(ValueError, match="code in problem"):
        ne.run(algorithm, problem, 4, checkpoint=path)
    assert path.read_bytes() == before
    result = ne.run(algorithm, problem, 3)
    wanted = 1000 - (result.population(PROBES)[:, 0, 0] + 0.7) ** 2
    np.testing.assert_allclose(result.fitness, wanted, atol=1e-3)


class Counting(ne.Problem):
    """Noise, plus a state that counts the genomes that it has seen."""

    arity = (2, 1)

    def init(self, key):
        return jnp.float32(0)

    def score(self, population, key, generation, state):
        return state + 0.01 * jax.random.uniform(key, (len(population),))

    def observe(self, state, fitness, generation):
        return state + len(fitness), {}


@pytest.mark.slow
def test_a_test_problem_has_its_own_keys_and_state(algorithm):
    history = ne.run(algorithm, Counting(), 20, test=Counting()).history
    counts, luck = np.divmod(history.test_fitness, 1)
    assert counts.tolist() == list(range(20))
    assert luck.nunique() > 15
    assert luck.mean() == pytest.approx(0.005, abs=0.003)
    assert history.best_fitness.iloc[-1] // 1 in 19 * NUM_ASKED


def test_inputs_are_matched_by_name_in_every_container(algorithm):
    train = small_regression(input_names=("a", "b", "c"))
    best = ne.run(algorithm, train, 5, test=small_regression(1)).best
    frame, wanted = pd.DataFrame(train.x, columns=["a", "b", "c"])[["c", "a", "b"]], best(train.x)
    rows = frame.to_dict("records"), list(frame.itertuples()), [row for _, row in frame.iterrows()]
    for table in (frame, frame.to_dict("list"), frame.to_records(index=False), *rows):
        np.testing.assert_array_equal(best(table), wanted)
    for row in (frame.iloc[0], frame.iloc[0].to_dict(), next(frame.itertuples())):
        np.testing.assert_allclose(best(row), wanted[0], rtol=1e-12)


def test_a_long_lived_process_lets_go_of_its_programs(algorithm, monkeypatch):
    def num_compiled():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    monkeypatch.setattr(compiling, "MAX_PROGRAMS", 2)
    monkeypatch.setattr(compiling, "_outermost", compiling._Latest())
    population, counts = algorithm.ask(algorithm.init(jax.random.key(0), 2, 1)), []
    for gain in range(5):
        problem = ne.Objective(
            lambda net, key, g, gain=gain: gain + 0 * net.genome.num_hidden, 2, 1
        )
        assert np.asarray(ne.evaluate(population, problem))[0] == gain
        counts.append(num_compiled())
    assert counts[-1] <= counts[1]


def test_an_existing_file_never_gets_shorter_or_another_runs_content(algorithm, tmp_path):
    for call, path in ((ne.run, tmp_path / "run.npz"), (ne.sweep, tmp_path / "sweep.npz")):
        call(algorithm, probe(), 4, 1, checkpoint=path)
        for state in tmp_path.glob("*.runs/*"):
            state.unlink()
        before = path.read_bytes()
        for other in ((probe(), 3, 1), (probe(), 4, 2), (probe(gain=2), 4, 1)):
            with pytest.raises(ValueError, match="the checkpoint"):
                call(algorithm, *other, checkpoint=path)
            assert path.read_bytes() == before


def test_each_child_descends_from_its_reported_parents(algorithm):
    algorithm, key = algorithm.replace(mutation_rate=0, crossover_rate=0), jax.random.key(0)
    state = algorithm.init(key, 2, 1)
    asked = algorithm.ask(state)
    labels = np.arange(2.0, 2 + len(asked)).reshape(-1, *[1] * (asked.weights.ndim - 1))
    labelled = asked.with_weights(jnp.where(asked.enabled, labels, 0))
    state, info = algorithm.tell(key, state, np.sin(labels.ravel()), labelled)
    for child, parents in zip(
        jax.device_get(algorithm.ask(state)), np.asarray(info.parents), strict=True
    ):
        if (parents < 0).all():  # a new random genome
            continue
        inherited = child.weights[(child.weights >= 2) & (child.weights % 1 == 0)]
        assert inherited.size
        assert set(inherited - 2) <= set(parents)
