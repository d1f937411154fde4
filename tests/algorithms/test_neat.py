import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from support import grown_population

RAPID = ne.problems.RapidOptimum()


def test_targets_follow_the_papers_equations():
    def shape(x):
        return 8 * x - 1 if x < 0.25 else 1 if x < 0.5 else np.cos(4 * np.pi * (x - 0.5))

    positions, population = np.arange(600) / 599, ne.NEAT().init(jax.random.key(0), 1, 1).population
    outputs = ne.Model(population)(2 * positions[:, None] - 1)[..., 0]
    for y in (1, 2, 37):
        targets = {
            ne.problems.StaticOptimum: [shape(x) for x in positions],
            ne.problems.SlowOptimum: [
                (1 + np.sin(2 * np.pi * y / 50)) / 2 * shape(x) for x in positions
            ],
            ne.problems.RapidOptimum: [1 if (x < 0.5) ^ (y % 2 == 0) else -1 for x in positions],
        }
        for problem, target in targets.items():
            expected = 1 - np.minimum(((outputs - target) ** 2).mean(axis=1), 1)
            fitness = ne.evaluate(population, problem(), generation=y)
            np.testing.assert_allclose(fitness, expected, atol=1e-5)


@pytest.mark.slow
def test_gasp_follows_a_moving_target():
    problem = ne.problems.SlowOptimum()
    result = ne.run(ne.GASP(), problem, 37)
    assert result.best_fitness == pytest.approx(ne.evaluate(result.best, problem, generation=37))
    assert result.best_fitness > 0.99


@pytest.mark.slow
@pytest.mark.optimised
def test_dynneat_beats_neat_on_the_rapid_target():
    arms = ne.papers.dynneat_arms()
    runs = ne.sweep({name: arms[name] for name in ("NEAT", "DynNEAT")}, RAPID, 200, seeds=20)
    score, life = runs.summary()["mean"], runs.summary("mean_lifespan")["mean"]
    assert score["DynNEAT"] >= max(0.9, score["NEAT"] + 0.12)
    assert life["DynNEAT"] >= 2.5 * life["NEAT"]

    result = runs["DynNEAT"][0]
    species = result.species
    assert species.id.tolist() == list(range(1, len(species) + 1))
    assert (species["last"] - species.birth + 1 == species.lifespan).all()
    assert species.lifespan.sum() == result.history.num_species.sum()
    assert sum(map(sum, species.sizes)) == 300 * 200
    assert result.history.num_species[50:].mean() == pytest.approx(10, abs=2)


@pytest.mark.slow
def test_the_ga_has_one_species():
    result = ne.run(ne.papers.dynneat_arms()["GA"], RAPID, 10)
    assert result.species.sizes.tolist() == [[300] * 10]


def test_solves_xor():
    xor = ne.Regression([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], scale=False)
    results = [ne.run(ne.NEAT(), xor, 100, seed, target_fitness=-1e-3) for seed in range(20)]
    assert sum(np.abs(result.best(xor.x) - xor.y).max() < 0.1 for result in results) >= 18


@pytest.mark.slow
def test_only_a_recurrent_network_can_remember():
    def delayed(seed):
        bits = np.random.default_rng(seed).choice([-1.0, 1.0], 201)
        return ne.Regression(bits[1:], bits[:-1], scale=False)

    for recurrent in (False, True):
        result = ne.run(ne.NEAT(recurrent=recurrent), delayed(0), 100, test=delayed(1))
        assert result.test_error < 0.05 if recurrent else result.test_error > 0.9


@pytest.mark.slow
def test_full_capacities_are_counted_and_named_once():
    algorithm = ne.NEAT(
        population_size=20, max_hidden=1, max_links=6, max_species=2, add_node_rate=0.5
    )
    with pytest.warns(
        ne.EvolutionWarning, match="raise max_hidden and max_links and max_sp"
    ) as caught:
        result = ne.run(algorithm.replace(threshold=0.1, threshold_step=0), RAPID, 30)
    assert len(caught) == 1
    assert (result.history.filter(like="overflows").sum() > 0).all()


def test_capacities_follow_the_problem():
    for arity in ((1, 1), (300, 10)):
        hidden, links = ne.GraphOperators().capacities(arity)
        assert links >= (arity[0] + 1) * arity[1] + 3 * hidden
    with pytest.raises(ValueError, match="max_links must be a whole number from 110"):
        ne.NEAT(max_links=64).init(jax.random.key(0), 10, 10)


@pytest.mark.slow
def test_a_fixed_threshold_stays_fixed_and_elites_survive():
    algorithm = ne.NEAT(population_size=41, target_species=None)
    population = grown_population(4, recurrent=False)[0]
    state = algorithm.init(jax.random.key(0), 3, 2, start=population)
    best = algorithm.ask(state)[40]
    state, _ = algorithm.tell(jax.random.key(0), state, jnp.arange(41))
    assert state.species.threshold == algorithm.threshold
    assert (algorithm.ask(state).weights == best.weights).all(axis=1).any()


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 1])
def test_drift_reaches_no_capacity(noise):
    problem = ne.Objective(
        lambda net, key, g, data: data * jax.random.uniform(key), 2, 1, data=1.0 * noise
    )
    history = ne.run(ne.NEAT(), problem, 2000).history
    assert not history.filter(like="overflows").to_numpy().any()


@pytest.mark.slow
def test_networks_stay_small_on_the_static_curve():
    study = ne.sweep(ne.NEAT(), ne.problems.StaticOptimum(), 400, seeds=5)
    assert np.mean([result.history.mean_hidden.iloc[-1] for result in study["NEAT"]]) <= 20
    assert study.table.best_fitness.median() > 0.995
