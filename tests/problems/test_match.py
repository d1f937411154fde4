"""Self-play: its scores, its hall of fame, its tournament, and the hooks that it is made of."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.problems.tasks.tic_tac_toe import play
from support import assert_same_bits, assert_same_run

SEARCH = ne.AdaptiveGASP(population_size=31, max_hidden=3)
ONE = np.ones(1, np.float32)


def _nearer_to_two(first, second, key):
    """The first seat has an edge, which playing both must cancel."""
    return abs(second(ONE)[0] - 2) - abs(first(ONE)[0] - 2) + 5


MATCH = ne.Match(_nearer_to_two, 1, 1, num_strangers=2, hall_size=8)


def zero(x):
    return 0 * x


def gaps(models):
    return np.abs(models(ONE)[..., 0] - 2)


@pytest.fixture(scope="module")
def result():
    return ne.run(SEARCH, MATCH, 30, test=zero, lineage=True)


def test_all_genomes_meet_the_same_opponents_in_both_seats(result):
    of_opponents = result.fitness + gaps(result.population)
    np.testing.assert_allclose(of_opponents, of_opponents[0], atol=1e-5)
    state = result.best_key.state
    opponents = ne.MatrixGenome(
        state[".opponents.weights"], state[".opponents.num_hidden"], 1, "tanh"
    )
    assert len(opponents) == 4 + 2 + 8
    assert of_opponents[0] == pytest.approx(gaps(ne.Model(opponents)).mean(), abs=1e-5)


def test_a_tournament_of_a_bounded_hall_and_the_last_best_chooses_the_winner(result, tmp_path):
    games = result.tournament
    own = gaps(games.models)
    assert len(own) == 8 + 16
    assert games.generations[0] < 15 < games.generations[7] < games.generations[8] == 30
    np.testing.assert_allclose(games.scores, own - own[:, None], atol=1e-5)
    assert gaps(result.best) == pytest.approx(own.min(), abs=1e-5)
    again = ne.evaluate(result.best, MATCH, result.best_key, result.best_generation)
    assert again == pytest.approx(result.best_fitness, abs=1e-5)
    assert result.lineage.num_hidden.iloc[-1] == result.best.num_hidden
    assert np.isnan(result.fresh_fitness)
    result.save(tmp_path / "result.npz")
    assert_same_bits(ne.load(tmp_path / "result.npz").tournament, games)
    picture = ne.plot.champions(result).images[0].get_array()
    assert picture[8, 0] == games.scores[8, 0]


def test_a_fixed_opponent_measures_progress(result):
    assert result.test_fitness == pytest.approx(2 - gaps(result.best), abs=1e-5)
    assert result.history.test_fitness.iloc[-1] > 1.9
    first = result.tournament.models[0]
    score = ne.evaluate(result.best, MATCH.against(first))
    assert score == pytest.approx(gaps(first) - gaps(result.best), abs=1e-5)


@pytest.mark.slow
def test_it_resumes_and_sweeps_bit_for_bit(result, tmp_path):
    options = {"test": zero, "lineage": True}
    ne.run(SEARCH, MATCH, 13, **options, checkpoint=tmp_path / "run.npz")
    assert_same_run(ne.run(SEARCH, MATCH, 30, **options, checkpoint=tmp_path / "run.npz"), result)
    study = ne.sweep(SEARCH, MATCH, 30, 2, **options)
    assert_same_run(study["AdaptiveGASP"][0], result)
    assert study.default_column == "test_fitness"


def test_an_opponent_that_fails_spoils_nobody_else():
    def game(first, second, key):
        ours, theirs = first(ONE)[0], second(ONE)[0]
        return jnp.where(jnp.minimum(ours, theirs) < 0, jnp.nan, ours - theirs)

    genomes = SEARCH.init(jax.random.key(0), 1, 1).population
    outputs, fitness = ne.Model(genomes)(ONE)[:, 0], ne.evaluate(genomes, MATCH.replace(game=game))
    met = outputs[:14]
    assert 0 < (met < 0).sum() < 14
    wanted = np.where(outputs < 0, np.nan, outputs - met[met >= 0].mean())
    np.testing.assert_allclose(fitness, wanted, atol=1e-5)


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="no target_fitness"):
        ne.run(SEARCH, MATCH, target_fitness=1)
    with pytest.raises(ValueError, match="no patience"):
        ne.run(SEARCH, MATCH, patience=5)
    with pytest.raises(ValueError, match="must give 1 outputs"):
        ne.run(SEARCH, MATCH, test=lambda x, size=2: jnp.ones(size))
    with pytest.raises(ValueError, match="give a fixed opponent"):
        ne.run(SEARCH, MATCH, test=MATCH)
    with pytest.raises(ValueError, match="game must return one number"):
        ne.run(SEARCH, ne.Match(lambda first, second, key: (1, -1), 1, 1))


class Lookup:
    """A player that likes the squares in a fixed order."""

    def __init__(self, wishes):
        self.wishes = wishes

    def initial_state(self):
        return None

    def step(self, state, board):
        return state, self.wishes


def test_the_rules_of_tic_tac_toe():
    def by_hand(wishes):
        magic, held = [2, 7, 6, 9, 5, 1, 4, 3, 8], ([], [])
        for turn in range(9):
            free = [square for square in range(9) if magic[square] not in held[0] + held[1]]
            held[turn % 2].append(magic[max(free, key=wishes[turn % 2].__getitem__)])
            if 15 in map(sum, itertools.combinations(held[turn % 2], 3)):
                return 1 - 2 * (turn % 2)
        return 0

    wishes = np.random.default_rng(0).random((300, 2, 9), "f4")
    scores = jax.jit(jax.vmap(lambda each: play(*map(Lookup, each), None)))(wishes)
    assert scores.tolist() == list(map(by_hand, wishes))


class KeepsTheBest(ne.Problem):
    """Fitness is how far a network's output is above that of the last generation's best."""

    arity = 1, 1

    def meet(self, state, population, key):
        return population.genome[0]

    def remember(self, state, population, fitness, key, generation):
        return population.genome[fitness.argmax()]

    def score(self, population, key, generation, state):
        return population.map(lambda own, _: own(ONE)[0]) - state.network()(ONE)[0]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [SEARCH, ne.Islands(SEARCH, 2)], ids=["one", "islands"])
def test_any_problem_can_keep_genomes(algorithm):
    highest = {"highest": lambda genomes: genomes.map(lambda own, _: own(ONE)[0]).max()}
    result = ne.run(algorithm, KeepsTheBest(), 6, record=highest)
    tops = result.history.filter(like="highest").max(axis=1)
    np.testing.assert_allclose(result.history.best_fitness[1:], np.diff(tops), atol=1e-4)
    assert result.moving
    again = ne.evaluate(result.best, KeepsTheBest(), result.best_key)
    assert again == pytest.approx(result.best_fitness, abs=1e-4)


class Counting(ne.AdaptiveGASP):
    def first_state(self, key, arity, start):
        return super().first_state(key, arity, start).replace(history={"z": jnp.int32(0), "a": key})

    def next_state(self, key, state, fitness):
        new, info = super().next_state(key, state, fitness)
        return new.replace(history=state.history | {"z": state.history["z"] + 1}), info


@pytest.mark.slow
def test_the_last_state_of_an_own_algorithm_and_noveltys_archive_can_be_read(tmp_path):
    search = ne.Novelty(Counting(population_size=31), behaviour="outputs")
    result = ne.run(search, MATCH.against(zero), 5)
    result.save(tmp_path / "result.npz")
    loaded = ne.load(tmp_path / "result.npz")
    assert result.state.history["z"] == loaded.state["history.z"] == 5
    assert result.novelty_archive.shape == loaded.novelty_archive.shape == (5 * 4, 8)
