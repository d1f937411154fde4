import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.problems.tasks import poles

LENGTHS, MASSES = np.array([0.5, 0.05]), np.array([0.1, 0.01])
START = np.radians([0, 0, 4, 0, 0, 0])


def rates(states, force):
    angles, spins = states[..., 2::2], states[..., 3::2]
    pulls = 2e-6 * spins / (MASSES * LENGTHS) - 9.8 * np.sin(angles)
    forces = MASSES * (LENGTHS * spins**2 * np.sin(angles) + 0.75 * np.cos(angles) * pulls)
    mass = 1 + (MASSES * (1 - 0.75 * np.cos(angles) ** 2)).sum(-1)
    cart = (force - 5e-4 * np.sign(states[..., 1]) + forces.sum(-1)) / mass
    result = np.roll(states, -1, axis=-1)
    result[..., 1] = cart
    result[..., 3::2] = -0.75 * (cart[..., None] * np.cos(angles) + pulls) / LENGTHS
    return result


def push(states, force):
    for _ in range(2):
        slopes = [rates(states, force)]
        for reach in (0.005, 0.005, 0.01):
            slopes.append(rates(states + reach * slopes[-1], force))
        states = states + np.tensordot([1, 2, 2, 1], slopes, 1) * 0.01 / 6
    return states


def survive(model, states, limit):
    """In float64 and through `act`: the actions that each start survives, and the states."""
    memory, alive = model.initial_state(states.shape[:-1]), np.ones(states.shape[:-1], bool)
    counts, trace = np.zeros(alive.shape, int), []
    while len(trace) < limit and alive.any():
        memory, force = model.act(memory, states[..., :: 6 // len(model.input_names)])
        assert np.abs(force).max() <= 10
        states = np.where(alive[..., None], push(states, force[..., 0]), states)
        alive &= (np.abs(states[..., ::2]) <= [2.4, *np.radians([36, 36])]).all(-1)
        counts += alive
        trace.append(states)
    return counts, np.array(trace)


def test_an_action_matches_float64(form):
    random = np.random.default_rng(0)
    states = random.uniform(-1, 1, (3, 23, 6)) * [2, 2, 0.6, 3, 0.6, 8]
    forces = random.uniform(-10, 10, (3, 23))
    pushed = jax.jit(jax.vmap(poles.push))(jnp.float32(states), jnp.float32(forces))
    np.testing.assert_allclose(pushed, push(states, forces), atol=1e-5)


@pytest.mark.slow
def test_a_run_stops_with_a_winner_that_balances():
    problem = ne.problems.DoublePole()
    study = ne.sweep(ne.NEAT(), problem, 100, seeds=3)
    assert study.summary("evaluations").success_rate.tolist() == [1]
    result = study["NEAT"][0]
    assert (result.stop_reason, result.best_fitness) == ("target", 100_000)
    assert result.history.solved.tolist() == [0] * (result.num_generations - 1) + [1]
    assert survive(result.best, START, 3000)[0] == 3000
    brief = np.flatnonzero(result.fitness < 60)[:8]
    counts = [survive(result.population[int(index)], START, 100)[0] for index in brief]
    np.testing.assert_array_equal(counts, result.fitness[brief])


@pytest.mark.slow
def test_without_velocities_the_winner_has_passed_the_further_test():
    study = ne.sweep(ne.NEAT(recurrent=True), ne.problems.DoublePole(False), 60, seeds=6)
    result = next(result for result in study["NEAT"] if result.stop_reason == "target")
    assert result.best_generation == result.num_generations
    count, trace = survive(result.best, START, 1000)
    calm = 0.75 / np.abs(trace[-100:, :4]).sum()
    assert result.best_fitness == pytest.approx(0.1 * count / 1000 + 0.9 * calm, rel=0.02)
    grid = np.array(list(itertools.product([0.05, 0.25, 0.5, 0.75, 0.95], repeat=4)))
    starts = np.pad((2 * grid - 1) * [2.16, 1.35, *np.radians([3.6, 8.6])], ((0, 0), (0, 2)))
    # A few starts at the edge may round the other way.
    assert (survive(result.best, starts, 1000)[0] == 1000).sum() >= 195


class Fading(ne.Problem):
    """Its goal is met only by a genome that is less fit than the first generation's best."""

    arity, stationary = (1, 1), True

    def score(self, population, key, generation, state):
        return population.map(lambda network, _: jnp.tanh(network(jnp.ones(1))[0]) - 3 * generation)

    def solved(self, champion, fitness):
        return fitness < -7


@pytest.mark.slow
def test_the_genome_that_solves_the_task_wins(tmp_path):
    for _ in range(2):
        result = ne.run(ne.GASP(), Fading(), 9, checkpoint=tmp_path / "run.npz")
        assert (result.stop_reason, result.num_generations, result.best_generation) == (
            "target",
            3,
            3,
        )


class Settling(ne.Problem):
    """Fitness is `rise` times the generation, and generation 30 solves it."""

    rise: float
    arity, stationary, has_dead_ends = (1, 1), True, True

    def score(self, population, key, generation, state):
        return jnp.full(len(population), jnp.where(generation == 30, 1e3, self.rise * generation))

    def solved(self, champion, fitness):
        return fitness == 1e3


@pytest.mark.slow
def test_a_search_that_has_settled_short_of_its_goal_begins_again():
    algorithm = ne.NEAT(population_size=20, restart_after=8)
    assert not ne.run(algorithm, Settling(1.0), 40, lineage=True).history.restarts.any()
    result = ne.run(algorithm, Settling(0.0), 40, lineage=True)
    # An attempt is its first generation, and then 8, 10 and 12 idle ones.
    assert result.history.restarts.tolist() == [0] * 9 + [1] * 11 + [2] * 10
    assert result.lineage.generation.tolist() == list(range(21, 31))
    attempts = result.history.restarts.to_numpy()
    assert (attempts[result.species.birth - 1] == attempts[result.species["last"] - 1]).all()


def test_a_goal_alone_causes_no_restarts():
    class Steady(Settling):
        has_dead_ends = False

    assert "restarts" not in ne.run(ne.AdaptiveGASP(population_size=9), Steady(0.0), 20).history


@pytest.mark.slow
def test_calm_has_a_derivative():
    problem = ne.problems.DoublePole(False)
    model = ne.run(ne.NEAT(recurrent=True), problem, 25).best

    def fitness(weights):
        return ne.evaluate(model.replace(genome=model.genome.with_weights(weights)), problem)

    value, slope = jax.jvp(fitness, *[(model.genome.weights,)] * 2)
    assert value > 0.01 and slope != 0


@pytest.mark.parametrize("velocities", [True, False])
def test_short_trials_match_float64(form, velocities):
    problem = ne.problems.DoublePole(velocities)
    algorithm = ne.NEAT(
        population_size=12, recurrent=not velocities, hidden_activation=("tanh", jax.nn.silu)
    )
    genomes = algorithm.ask(algorithm.init(jax.random.key(0), *problem.arity))
    models = ne.Model(genomes, problem.fit_scaling(), problem.schema)
    starts = np.random.default_rng(0).uniform(-0.1, 0.1, (19, 6))
    survived, _ = jax.jit(lambda own: problem._trials(own, starts, 25))(models)
    wanted = np.array([survive(models[i], starts, 25)[0] for i in range(len(models))])
    assert np.ptp(wanted) > 15
    assert (survived == wanted).mean() > 0.99
