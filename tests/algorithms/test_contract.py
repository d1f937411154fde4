"""What must never go wrong: in every algorithm's ask and tell, and in the loop around them.

Compiling is nearly all the time. So the loop is tested on the few algorithms that it sees
differently, and most cases share one problem whose behaviour is data. A new test of every
algorithm should use `evolve`, or `init` and `tell` at the size `SMALL`, which are compiled already.
"""

import functools
import gc
import os
import signal
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import flat_settings
from neuroevo_jax.loop.run_batch import RunBatch
from neuroevo_jax.problems.keys import Purpose, key_for, seed_data
from neuroevo_jax.runtime import compiling
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.leaves import fill, leaves_by_path
from support import assert_same_bits, assert_same_run, compilations, small_regression

SIZE, SMALL = 31, 7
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
# Matrices, graphs with species that come and go, several pools, and parents scored beside children.
IN_THE_LOOP = "GASP", "NEAT", "islands", "Pareto"
PROBES = np.linspace(-1, 1, 6, dtype=np.float32).reshape(3, 2)


def _cases(names):
    """Each algorithm compiles its own programs, so the plain test command has time for one."""
    return [pytest.param(name, marks=() if name == "GASP" else pytest.mark.slow) for name in names]


@pytest.fixture(params=_cases(ALGORITHMS), scope="module")
def algorithm(request):
    return ALGORITHMS[request.param]


@pytest.fixture(params=_cases(IN_THE_LOOP), scope="module")
def in_loop(request):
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


# Every algorithm, by ask and tell


class Runs(NamedTuple):
    """Three runs. All but their last `state` have the axes [run, generation]."""

    state: Any
    fitness: Any
    errors: Any  # of each genome, whatever fitness it was given
    species_sizes: Any
    is_finite: Any  # every weight and, unless all genomes failed, every metric


def _key(seed, generation):
    """The key that a run gives its algorithm, as the plain array that `PRNGKey` makes."""
    return jax.random.key_data(key_for(Purpose.ALGORITHM, seed, generation))


@compiling.kernel
def _first_states(algorithm, seeds):
    return jax.vmap(lambda seed: algorithm.init(_key(seed, 0), 2, 1))(seeds)


@compiling.kernel
def _sixty_generations(algorithm, states, seeds, data):
    problem = ne.Objective(_with_error, num_inputs=2, num_outputs=1, data=data)

    def generation(seed, state, number):
        key = key_for(Purpose.PROBLEM, seed, number, problem.key_scope)
        scores = ne.evaluate(algorithm.ask(state), problem, key, details=True)
        state, info = algorithm.tell(_key(seed, number), state, scores.fitness)
        is_finite = jnp.isfinite(algorithm.ask(state).weights).all()
        for metric in info.metrics.values():
            is_finite &= jnp.isfinite(metric).all() | jnp.isnan(scores.fitness).all()
        return state, (scores.fitness, scores.behaviour[:, 0], info.species_sizes, is_finite)

    def run(state, seed):
        return jax.lax.scan(functools.partial(generation, seed), state, jnp.arange(1, 61))

    return jax.vmap(run)(states, seeds)


def _with_error(network, key, generation, data):
    error = jnp.mean((network(PROBES) - 0.7) ** 2)
    return ne.Evaluation(_fitness(network, key, generation, data), behaviour=error[None])


def evolve(algorithm, problem, seeds=(0, 1, 2), states=None):
    """Ask and tell under `scan` and `vmap`, on a `probe`: one program for each algorithm."""
    seeds = np.array([seed_data(seed) for seed in seeds])
    states = _first_states(algorithm, seeds) if states is None else states
    states, figures = _sixty_generations(algorithm, states, seeds, problem.data)
    runs = Runs(*jax.device_get((states, *figures)))
    assert runs.fitness.shape[2] in NUM_ASKED
    if runs.species_sizes is not None:
        assert (runs.species_sizes.sum(axis=2) == num_members(algorithm)).all()
    assert runs.is_finite.all()
    return runs


def test_ask_and_tell_work_under_scan_and_vmap(algorithm):
    runs = evolve(algorithm, probe())
    has_none = algorithm in (ALGORITHMS["graph sharing"], ALGORITHMS["graph crowding"])
    assert (runs.species_sizes is None) == has_none
    means = runs.fitness.mean(axis=2)
    # Drift alone leaves the mean error where it was, or raises it.
    assert (means[:, -10:].mean(axis=1) > 0.6 * means[:, 0]).all()


def test_non_finite_fitness_ranks_last(algorithm):
    last = evolve(algorithm, probe(bad_rate=0.3, bad_value=-np.inf))
    assert np.isneginf(last.fitness).mean() == pytest.approx(0.3, abs=0.06)
    assert (np.median(last.errors[:, -1], axis=1) < np.median(last.errors[:, 0], axis=1)).all()
    for bad_value in (np.nan, np.inf):
        runs = evolve(algorithm, probe(bad_rate=0.3, bad_value=bad_value))
        np.testing.assert_array_equal(runs.errors, last.errors)


@pytest.mark.parametrize("value", [0, 5, -3, -3e38, np.nan])
def test_breeding_goes_on_where_all_fitness_is_equal(algorithm, value):
    runs = evolve(algorithm, probe(gain=0, offset=value))
    np.testing.assert_array_equal(runs.fitness, np.float32(value))


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1, -100), (1e-6, 0), (1e4, 1e4)])
def test_order_is_respected_at_any_sign_and_scale(algorithm, gain, offset):
    def final_error(runs):
        return np.median(runs.errors[0, -1, :SIZE])

    runs = evolve(algorithm, probe(gain, offset))
    assert ((offset - runs.fitness[:, -1].max(axis=1)) / gain < 0.02).all()
    # The same breeding with selection by luck alone is what it must beat, and by far.
    assert final_error(runs) < 0.1 * final_error(evolve(algorithm, probe(gain=0, noise=1)))


def test_a_run_depends_on_its_own_key_alone(algorithm):
    first, second = (evolve(algorithm, probe(noise=1), seeds) for seeds in [(0, 1, 2), (3, 4, 0)])
    np.testing.assert_equal(*map(leaves_by_path, (take(first, 0), take(second, 2))))
    assert not np.array_equal(first.errors[0], second.errors[0])


def test_settings_state_and_genomes_survive_a_file(algorithm, tmp_path):
    problem, path = probe(noise=0.1), tmp_path / "saved.npz"
    states = evolve(algorithm, problem).state
    archive.save((algorithm, leaves_by_path(states)), path)
    loaded, leaves = archive.read(path)
    assert (loaded, repr(loaded)) == (algorithm, repr(algorithm))
    template = _first_states(loaded, np.zeros((3, 2), np.uint32))
    resumed = evolve(loaded, problem, states=fill(template, leaves, "the state"))
    whole = evolve(algorithm, problem, states=states)
    np.testing.assert_equal(leaves_by_path(resumed), leaves_by_path(whole))
    population = ne.Model(algorithm.ask(take(states, 0)))
    population.save(tmp_path / "model.npz")
    assert_same_bits(ne.load(tmp_path / "model.npz"), population)


def test_new_rates_compile_nothing(algorithm):
    first = evolve(algorithm, probe())
    changed = algorithm.replace(mutation_rate=1, crossover_rate=np.float64(0.5))
    with compilations() as compiled:
        second = evolve(changed, probe())
    assert compiled == []
    assert not np.array_equal(first.errors, second.errors)


@pytest.mark.parametrize("size", [2, SMALL])
def test_tiny_populations_keep_their_size(algorithm, size):
    algorithm = algorithm.replace(population_size=size)
    state = algorithm.init(jax.random.key(0), 2, 1)
    for generation in range(8):
        fitness = np.random.default_rng(generation).normal(size=len(algorithm.ask(state)))
        state, info = algorithm.tell(jax.random.key(generation), state, fitness)
        assert info.species_sizes is None or info.species_sizes.sum() == num_members(algorithm)
        assert len(algorithm.ask(state)) == len(fitness) == len(info.parents)


def test_tell_takes_changed_genomes_and_checks_shapes(algorithm):
    algorithm, key = algorithm.replace(population_size=SMALL, mutation_rate=0), jax.random.key(0)
    state = algorithm.init(key, 2, 1)
    asked = algorithm.ask(state)
    changed = asked.with_weights(jnp.where(asked.enabled, 50.0, 0))
    children = algorithm.ask(algorithm.tell(key, state, np.zeros(len(asked)), changed)[0])
    assert (children.weights[children.enabled] == 50).mean() > 0.5
    with pytest.raises(ValueError, match=r"fitness must have shape"):
        algorithm.tell(key, state, np.zeros((len(asked), 1)))


@pytest.mark.parametrize("seed", range(5))
def test_each_child_descends_from_its_reported_parents(algorithm, seed):
    algorithm = algorithm.replace(population_size=SMALL, mutation_rate=0, crossover_rate=0)
    key = jax.random.key(seed)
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


# The loop


def assert_sound(result):
    assert (result.species_sizes.sum(axis=1) == num_members(result.algorithm)).all()
    assert len(result.population) in NUM_ASKED
    assert np.isfinite(result.history.to_numpy()).all()
    assert np.isfinite(result.population.genome.weights).all()


@pytest.mark.slow
@pytest.mark.parametrize("bad_value", [np.nan, np.inf, -np.inf])
def test_non_finite_fitness_is_counted_and_never_wins(in_loop, bad_value):
    with pytest.warns(ne.EvolutionWarning, match="NaN or infinite") as caught:
        result = ne.run(in_loop, probe(bad_rate=0.3, bad_value=bad_value), 40)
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


def test_a_run_is_ask_and_tell_with_the_same_keys(in_loop):
    """So what holds for every algorithm's ask and tell holds for its runs."""
    result, by_hand = ne.run(in_loop, probe(noise=1), 5), evolve(in_loop, probe(noise=1))
    np.testing.assert_allclose(result.fitness, by_hand.fitness[0, 4], atol=1e-5)


def test_no_finite_fitness_is_an_error(in_loop):
    with pytest.raises(ValueError, match="no genome had a finite fitness"):
        ne.run(in_loop, probe(bad_rate=1), 3)


@pytest.mark.parametrize("value", [0, 5, -3, -3e38])
def test_equal_fitness(in_loop, value):
    result = ne.run(in_loop, probe(gain=0, offset=value), 10)
    assert_sound(result)
    assert result.best_fitness == result.history.mean_fitness.iloc[-1] == np.float32(value)


def test_moving_fitness_is_never_cached(in_loop):
    problem = probe(noise=0.5, drift=-1)
    result = ne.run(in_loop, problem, 12)
    assert result.best_generation == 12
    assert result.best_fitness in result.fitness
    assert result.history.best_fitness.iloc[-1] < -11
    again = ne.evaluate(result.best, problem, result.best_key, result.best_generation)
    assert again == pytest.approx(result.best_fitness, rel=1e-6)


@pytest.mark.slow
def test_real_units_and_shifted_test_rows(in_loop):
    def problem(start):
        hours = np.arange(start, start + 40.0)
        x = np.column_stack([1.7e9 + hours, np.full(40, 0.1), 1e-4 * np.sin(hours)])
        return ne.Regression(x, 1e9 + 30 * hours + 100 * np.sin(hours))

    train, test = problem(0), problem(30)
    result = ne.run(in_loop, train, 150, test=test)
    by_hand = [np.mean((result.best(rows.x) - rows.y) ** 2) for rows in (train, test)]
    assert by_hand[0] < 0.15 * train.y.var()
    assert [result.train_error, result.test_error] == pytest.approx(by_hand)
    assert result.best_fitness == result.history.best_fitness.max()
    assert -result.best_fitness == pytest.approx(by_hand[0], rel=1e-4)
    assert -ne.evaluate(result.best, test) == pytest.approx(by_hand[1], rel=1e-4)
    recorded = result.history.test_fitness[result.best_generation - 1]
    assert -recorded == pytest.approx(by_hand[1], rel=1e-4)


def test_new_seeds_rates_and_data_compile_nothing(in_loop):
    first = ne.run(in_loop, small_regression(0), 5, test=small_regression(1))
    changed = in_loop.replace(mutation_rate=1, crossover_rate=np.float64(0.5))
    named = small_regression(2, input_names=("a", "b", "c"))
    with compilations() as compiled:
        second = ne.run(changed, named, 7, 2**40, test=small_regression(3), target_fitness=1)
    assert compiled == []
    assert not first.history.equals(second.history[:5])


def test_seed_decides_everything(in_loop):
    runs = [(0, False), (0, True), (2**32, False)]
    first, same, other = (ne.run(in_loop, probe(noise=1), 9, s, progress=p) for s, p in runs)
    assert_same_run(first, same)
    assert not first.history.equals(other.history)


def test_ctrl_c_keeps_what_was_evolved(in_loop, monkeypatch, ctrl_c):
    advance = RunBatch.advance

    def interrupted(run_batch, *limits):
        advance(run_batch, *limits)
        if run_batch.runs.generation > 1:
            os.kill(os.getpid(), signal.SIGINT)

    with monkeypatch.context() as patch, pytest.warns(ne.EvolutionWarning, match="interrupted"):
        patch.setattr(RunBatch, "advance", interrupted)
        result = ne.run(in_loop, probe(), 10**4)
    assert result.stop_reason == "interrupted"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with warnings.catch_warnings(action="ignore"):
        assert_same_run(result, ne.run(in_loop, probe(), result.num_generations))


def test_sweeps_and_resumes(in_loop, tmp_path):
    problem, path = probe(noise=0.1, drift=0.01), tmp_path / "run.npz"
    whole = ne.run(in_loop, problem, 11, seed=1)
    assert_same_run(ne.sweep({"arm": in_loop}, problem, 11, seeds=3)["arm"][1], whole)
    ne.run(in_loop, problem, 5, seed=1, checkpoint=path, checkpoint_every=2)
    assert_same_run(ne.run(in_loop, problem, 11, seed=1, checkpoint=path), whole)


def test_models_and_results_survive_a_file(in_loop, tmp_path):
    train = small_regression(input_names=("a", "b", "c"))
    result = ne.run(in_loop, train, 5, test=small_regression(1))
    for model in (result.best, result.population):
        model.save(tmp_path / "model.npz")
        assert_same_bits(ne.load(tmp_path / "model.npz"), model)
    result.save(tmp_path / "result.npz")
    loaded = ne.load(tmp_path / "result.npz")
    assert_same_run(loaded, result)
    assert (loaded.algorithm, repr(loaded)) == (in_loop, repr(result))
    np.testing.assert_array_equal(loaded.best(train.x), result.best(train.x))


def test_luck_neither_chooses_nor_scores_the_winner(in_loop):
    result = ne.run(in_loop, probe(noise=5), 3, target_fitness=3)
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
def test_changed_code_is_used_and_its_old_checkpoint_refused(in_loop, tmp_path, monkeypatch):
    problem, path = ne.Objective(_towards_the_global, 2, 1), tmp_path / "run.npz"
    ne.run(in_loop, problem, 2, checkpoint=path)
    assert ne.run(in_loop, problem, 3, checkpoint=path).num_generations == 3
    before = path.read_bytes()
    monkeypatch.setitem(globals(), "GOAL", -0.7)
    with pytest.raises(ValueError, match="code in problem"):
        ne.run(in_loop, problem, 4, checkpoint=path)
    assert path.read_bytes() == before
    result = ne.run(in_loop, problem, 3)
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
def test_a_test_problem_has_its_own_keys_and_state(in_loop):
    history = ne.run(in_loop, Counting(), 20, test=Counting()).history
    counts, luck = np.divmod(history.test_fitness, 1)
    assert counts.tolist() == list(range(20))
    assert luck.nunique() > 15
    assert luck.mean() == pytest.approx(0.005, abs=0.003)
    assert history.best_fitness.iloc[-1] // 1 in 19 * NUM_ASKED


def test_inputs_are_matched_by_name_in_every_container(in_loop):
    train = small_regression(input_names=("a", "b", "c"))
    best = ne.run(in_loop, train, 5, test=small_regression(1)).best
    frame, wanted = pd.DataFrame(train.x, columns=["a", "b", "c"])[["c", "a", "b"]], best(train.x)
    rows = frame.to_dict("records"), list(frame.itertuples()), [row for _, row in frame.iterrows()]
    for table in (frame, frame.to_dict("list"), frame.to_records(index=False), *rows):
        np.testing.assert_array_equal(best(table), wanted)
    for row in (frame.iloc[0], frame.iloc[0].to_dict(), next(frame.itertuples())):
        np.testing.assert_allclose(best(row), wanted[0], rtol=1e-12)


def test_a_long_lived_process_lets_go_of_its_programs(in_loop, monkeypatch):
    def num_compiled():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    monkeypatch.setattr(compiling, "MAX_PROGRAMS", 2)
    monkeypatch.setattr(compiling, "_outermost", compiling._Latest())
    population, counts = in_loop.ask(in_loop.init(jax.random.key(0), 2, 1)), []
    for gain in range(5):
        problem = ne.Objective(
            lambda net, key, g, gain=gain: gain + 0 * net.genome.num_hidden, 2, 1
        )
        assert np.asarray(ne.evaluate(population, problem))[0] == gain
        counts.append(num_compiled())
    assert counts[-1] <= counts[1]


def test_an_existing_file_never_gets_shorter_or_another_runs_content(in_loop, tmp_path):
    for call, path in ((ne.run, tmp_path / "run.npz"), (ne.sweep, tmp_path / "sweep.npz")):
        call(in_loop, probe(), 4, 1, checkpoint=path)
        for state in tmp_path.glob("*.runs/*"):
            state.unlink()
        before = path.read_bytes()
        another_seed = [(probe(), 4, 2)] * (call is ne.run)  # which a study takes in
        for other in ((probe(), 3, 1), *another_seed, (probe(gain=2), 4, 1)):
            with pytest.raises(ValueError, match="the checkpoint"):
                call(in_loop, *other, checkpoint=path)
            assert path.read_bytes() == before
