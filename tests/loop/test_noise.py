"""Luck neither chooses nor scores a winner, and a winner's score can be had again."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import neuroevo_jax as ne
from support import command, matrix_outputs, small_regression

GASP, ROWS = ne.GASP(population_size=31), small_regression()
slow = pytest.mark.slow


def output_and_noise(network, key, generation, data):
    return data[0] * network(jnp.ones(1))[0] + data[1] * jax.random.normal(key)


def noisy(signal, noise):
    """Its expected fitness is `signal * output(model)`."""
    return ne.Objective(output_and_noise, 1, 1, data=np.float32([signal, noise]))


def output(model):
    return matrix_outputs(model.genome.weights, model.num_hidden, np.ones((1, 1))).item()


def assert_standard_normal(values):
    """Mean and spread within five standard errors."""
    assert abs(np.mean(values)) < 5 / np.sqrt(len(values))
    assert abs(np.std(values) - 1) < 5 / np.sqrt(2 * len(values))


def score_again(result, problem):
    return float(ne.evaluate(result.best, problem, result.best_key, result.best_generation))


class SharedNoise(ne.Problem):
    """All genomes of a generation share a key, as they do in `Control`."""

    arity = (1, 1)

    def score(self, population, key, generation, state):
        return jnp.full(len(population), jax.random.normal(key))


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [noisy(0, 1), pytest.param(SharedNoise(), marks=slow)],
    ids=["own keys", "shared key"],
)
def test_a_test_problem_has_its_own_keys(problem):
    history = ne.run(GASP, problem, 400, test=problem).history
    assert_standard_normal(history.test_fitness)
    assert abs(history.test_fitness.corr(history.best_fitness)) < 5 / np.sqrt(400)


@slow
def test_control_is_not_tested_on_its_training_episodes():
    pytest.importorskip("gymnax")
    problem = ne.problems.Control("Pendulum-v1", episodes=2, max_steps=20)
    history = ne.run(GASP, problem, 20, test=problem).history
    assert np.isclose(history.test_fitness, history.best_fitness, rtol=1e-3).mean() < 0.2


class Ramp(ne.Problem):
    """Every genome's fitness is the state: `first`, a draw from the first key, and a climb."""

    first: float
    spread: float
    slope: float
    arity = (1, 1)

    def init(self, key):
        return self.first + self.spread * jax.random.uniform(key)

    def advance(self, state, key, generation):
        return state + self.slope

    def score(self, population, key, generation, state):
        return jnp.full(len(population), state)


@slow
def test_a_test_problem_has_its_own_state(tmp_path):
    call = {"test": Ramp(100.0, 0.0, 2.0), "checkpoint": tmp_path / "run.npz"}
    for generations in (3, 6):
        history = ne.run(GASP, Ramp(0.0, 0.0, 1.0), generations, **call).history
        np.testing.assert_array_equal(history.best_fitness, history.generation)
        np.testing.assert_array_equal(history.test_fitness, 100 + 2 * history.generation)

    drawn = Ramp(0.0, 1.0, 0.0)
    history = ne.run(GASP, drawn, 3, test=drawn).history
    assert history.test_fitness.nunique() == 1
    assert history.test_fitness[0] != history.best_fitness[0]


@slow
def test_a_stateful_test_problem_needs_no_stateful_problem():
    history = ne.run(GASP, noisy(1, 0), 3, test=Ramp(100.0, 0.0, 2.0)).history
    assert history.test_fitness.tolist() == [102, 104, 106]


def test_a_noisy_winner_is_quoted_by_its_fresh_fitness(tmp_path):
    problem = noisy(0, 1)
    result = ne.run(GASP, problem, 5)
    assert result.noisy
    assert 0 < result.fresh_standard_error < 0.5
    assert abs(result.fresh_fitness) < 5 * result.fresh_standard_error
    assert score_again(result, problem) == result.best_fitness
    assert_quotes(repr(result), result)
    result.save(tmp_path / "result.npz")
    loaded = ne.load(tmp_path / "result.npz")
    assert loaded.noisy
    assert loaded.fresh_fitness == result.fresh_fitness
    assert loaded.fresh_standard_error == result.fresh_standard_error


def assert_quotes(text, result):
    quoted = re.search(r"(\S+) ± ?([-+.\de]+)", text)
    assert quoted, text
    error = result.fresh_standard_error
    assert float(quoted[1]) == pytest.approx(result.fresh_fitness, abs=error / 2)
    assert float(quoted[2]) == pytest.approx(error, rel=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [
        ROWS,
        pytest.param(ne.Objective(lambda net, key, g: g * net(jnp.ones(1))[0], 1, 1), marks=slow),
    ],
    ids=["rows", "ignores its key"],
)
def test_a_deterministic_winner_has_no_standard_error(problem):
    result = ne.run(GASP, problem, 5)
    assert not result.noisy
    assert (result.fresh_fitness, result.fresh_standard_error) == (result.best_fitness, 0)
    assert "±" not in repr(result)


@pytest.fixture(scope="module")
def first_generations():
    """Runs in which the noise is larger than the differences between genomes."""
    algorithm = GASP.replace(max_hidden=3)
    return [ne.run(algorithm, noisy(1, 0.5), 1, seed) for seed in range(100)]


def gain_over_the_luckiest(result, model, size=None):
    among = (np.asarray(result.population.num_hidden) == size) | (size is None)
    luckiest = int(np.where(among, result.fitness, -np.inf).argmax())
    return output(model) - output(result.population[luckiest])


def assert_positive(gains):
    assert np.mean(gains) > 3 * stats.sem(gains)


@slow
def test_best_is_better_than_the_luckiest(first_generations):
    assert_positive([gain_over_the_luckiest(r, r.best) for r in first_generations])


@slow
def test_the_front_is_better_than_the_luckiest_of_each_size(first_generations):
    gains = [
        gain_over_the_luckiest(result, model, size)
        for result in first_generations
        for size, model in result.front.items()
        if size != result.best.num_hidden
    ]
    assert_positive(gains)


@slow
def test_fresh_fitness_is_unbiased_and_its_error_is_honest(first_generations):
    """Reusing the keys that chose among the finalists would push these above zero."""
    assert_standard_normal(
        [(r.fresh_fitness - output(r.best)) / r.fresh_standard_error for r in first_generations]
    )


def test_luck_does_not_reach_the_target():
    result = ne.run(GASP, noisy(0, 1), 50, target_fitness=1.5)
    assert (result.history.best_fitness >= 1.5).mean() > 0.5
    assert (result.stop_reason, result.num_generations) == ("generations", 50)


def test_merit_reaches_the_target_in_spite_of_noise():
    for seed in range(5):
        result = ne.run(GASP, noisy(1, 0.5), 500, seed, target_fitness=3)
        assert result.stop_reason == "target"
        assert output(result.best) > 3 - 0.5 / 2


def test_a_noisy_study_quotes_fresh_fitness():
    study = ne.sweep(GASP, noisy(0, 1), 5, 4, target_fitness=1.5)
    assert study.default_column == "fresh_fitness"
    assert not study.table.solved.any()
    for column in ("fresh_fitness", "fresh_standard_error"):
        assert study.table[column].tolist() == [getattr(r, column) for r in study["GASP"]]
    assert study.summary()["mean"]["GASP"] == pytest.approx(study.table.fresh_fitness.mean())
    alone = ne.run(GASP, noisy(0, 1), 5, 3, target_fitness=1.5)
    assert study["GASP"][3].fresh_fitness == alone.fresh_fitness


@slow
@pytest.mark.optimised
def test_a_pendulums_winner_holds_up_on_new_episodes():
    pytest.importorskip("gymnax")
    problem = ne.problems.Control("Pendulum-v1", episodes=4)
    result, many = ne.run(ne.NEAT(), problem, 100, 3), problem.replace(episodes=400)
    key = jax.random.key(12345)
    truth = float(ne.evaluate(result.best, many, key))
    assert truth > np.median(ne.evaluate(result.population, many, key))
    # The reference, a mean of 400 episodes, has an error of its own.
    assert result.fresh_fitness == pytest.approx(truth, abs=5 * result.fresh_standard_error + 50)
    assert score_again(result, problem) == result.best_fitness


@slow
def test_the_command_quotes_fresh_fitness(capsys, tmp_path):
    pytest.importorskip("gymnax")
    flags = "--algorithm", "gasp", "--population-size", 31, "--generations", 2
    status, printed, _ = command(
        capsys, "run", "--problem", "Pendulum-v1", *flags, "--out", tmp_path
    )
    assert status == 0
    assert "±" in printed
    assert_quotes(printed, ne.run(GASP, ne.problems.Control("Pendulum-v1"), 2))


def orbit(network, key, generation):
    """The network drives a chaotic orbit, so its last bit decides the fitness."""

    def step(x, _):
        x = jnp.sin(9 * x + 5 * network(x))
        return x, x[0]

    return jax.lax.scan(step, jnp.array([0.2, 0.3, 0.4, 0.5, 0.6, 0.7]), length=200)[1].std()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "stationary"),
    [
        (GASP, True),
        pytest.param(GASP, False, marks=slow),
        pytest.param(GASP.replace(population_size=3001), True, marks=slow),
        pytest.param(ne.NEAT(population_size=31, add_node_rate=0.3), True, marks=slow),
        pytest.param(ne.NEAT(population_size=31, recurrent=True), False, marks=slow),
    ],
    ids=str,
)
@pytest.mark.optimised
def test_a_chaotic_winner_scores_the_same_again(algorithm, stationary):
    problem = ne.Objective(orbit, 6, 1, stationary=stationary)
    results = [ne.run(algorithm, problem, n, seed) for n in (1, 3, 8) for seed in range(4)]
    assert [score_again(r, problem) for r in results] == [r.best_fitness for r in results]
    for result in results:
        best = result.history.best_fitness
        assert result.best_fitness == best.max()  # declared or not, this fitness is fixed


@slow
def test_chaos_does_not_make_finalists_cost_whole_generations():
    def noisy_orbit(network, key, generation):
        return orbit(network, key, generation) + jax.random.normal(key)

    result = ne.run(GASP, ne.Objective(noisy_orbit, 6, 1), 1)
    assert result.fresh_standard_error == pytest.approx(64**-0.5, rel=0.3)


class Chase(ne.Problem):
    """The goal is the state, which comes from each of the three hooks in proportion to a weight."""

    from_init: float = 0.0
    from_advance: float = 0.0
    from_observe: float = 0.0
    arity = (1, 1)

    def init(self, key):
        return self.from_init * jax.random.normal(key)

    def advance(self, state, key, generation):
        return state + self.from_advance * jax.random.normal(key)

    def observe(self, state, fitness, generation):
        return state + self.from_observe * fitness.mean(), {}

    def score(self, population, key, generation, state):
        return population.map(lambda network, _: -jnp.abs(network(jnp.ones(1))[0] - state))


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["from_init", "from_advance", "from_observe"])
def test_a_stateful_problems_winner_scores_the_same_again(hook, tmp_path):
    problem = Chase(**{hook: 0.5})
    for generations, seed in itertools.product((1, 6), range(3)):
        result = ne.run(GASP, problem, generations, seed)
        assert score_again(result, problem) == result.best_fitness
    result.save(tmp_path / "result.npz")
    assert score_again(ne.load(tmp_path / "result.npz"), problem) == result.best_fitness


ARMS = {
    "usual": GASP,
    "bold": GASP.replace(mutation_rate=0.04),
    "frozen": GASP.replace(mutation_rate=0, crossover_rate=0, enable_rate=0),
}
SEEDS = 16


@pytest.fixture(scope="module")
def untargeted():
    return ne.sweep(ARMS, ROWS, 60, SEEDS)


@pytest.fixture(scope="module")
def targeted(untargeted):
    """Half of the usual arm's runs reach the target, and none of the frozen arm's."""
    target = np.median([result.best_fitness for result in untargeted["usual"]])
    study = ne.sweep(ARMS, ROWS, 60, SEEDS, target_fitness=target)
    assert (solved(study, "usual").sum(), solved(study, "frozen").sum()) == (SEEDS // 2, 0)
    return study


def figures(study, arm, name):
    return np.array([getattr(result, name) for result in study[arm]])


def solved(study, arm):
    return figures(study, arm, "stop_reason") == "target"


def test_the_table_says_which_runs_were_solved(targeted):
    table = targeted.table
    assert table.solved.tolist() == [hit for arm in ARMS for hit in solved(targeted, arm)]
    assert table.evaluations.tolist() == [31 * r.num_generations for a in ARMS for r in targeted[a]]


@pytest.mark.parametrize(
    ("column", "name"),
    [("generations", "num_generations"), ("evaluations", "num_evaluations"), ("seconds",) * 2],
)
def test_a_miss_is_not_counted_as_a_hit(targeted, column, name):
    summary = targeted.summary(column)
    assert np.isnan(summary["mean"]["frozen"])
    for arm in ARMS:
        hits = solved(targeted, arm)
        assert (summary.solved[arm], summary.success_rate[arm]) == (hits.sum(), hits.mean())
        if hits.any():
            assert summary["mean"][arm] == pytest.approx(figures(targeted, arm, name)[hits].mean())


def test_fitness_is_averaged_over_misses_too(targeted):
    summary = targeted.summary("best_fitness")
    for arm in ARMS:
        assert summary["mean"][arm] == pytest.approx(figures(targeted, arm, "best_fitness").mean())


def test_costs_are_compared_on_the_seeds_that_both_arms_solved(targeted):
    table = targeted.compare("generations")
    assert len(table) == 3
    for row in table.itertuples():
        first, second = solved(targeted, row.arm), solved(targeted, row.other)
        both, wins, losses = first & second, sum(first & ~second), sum(second & ~first)
        if both.sum() < 2:
            assert np.isnan(row.p_value)
        else:
            costs = [figures(targeted, a, "num_generations")[both] for a in (row.arm, row.other)]
            assert row.p_value == pytest.approx(stats.ttest_rel(*costs).pvalue)
        mcnemar = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
        assert row.p_solved == pytest.approx(mcnemar)


def test_arms_are_compared_in_pairs_by_seed(untargeted):
    for row in untargeted.compare().itertuples():
        scores = [figures(untargeted, arm, "best_fitness") for arm in (row.arm, row.other)]
        assert row.p_value == pytest.approx(stats.ttest_rel(*scores).pvalue, abs=0, rel=1e-6)


class Minibatch(ne.Problem):
    """The noise is drawn in `advance`, beside a level that wanders."""

    arity = (1, 1)

    def init(self, key):
        return {"level": jnp.float32(100), "luck": jnp.float32(0)}

    def advance(self, state, key, generation):
        walk, luck = jax.random.normal(key, (2,))
        return {"level": state["level"] + 10 * walk, "luck": luck}

    def redraw(self, state, key, generation):
        return state | {"luck": jax.random.normal(key)}

    def score(self, population, key, generation, state):
        return jnp.full(len(population), state["level"] + state["luck"])

    def observe(self, state, fitness, generation):
        return state, {"level": state["level"]}


@slow
def test_luck_that_is_kept_in_the_state_is_luck_too():
    result = ne.run(GASP, Minibatch(), 5)
    assert result.fresh_standard_error == pytest.approx(16**-0.5, rel=0.5)
    assert result.fresh_fitness == pytest.approx(result.history.level.iloc[-1], abs=1)
    assert result.moving
    assert score_again(result, Minibatch()) == result.best_fitness


@slow
def test_a_winners_failures_count_against_it():
    def fitness(network, key, generation):
        return jnp.where(jax.random.bernoulli(key), -jnp.inf, network(jnp.ones(1))[0])

    with pytest.warns(ne.EvolutionWarning, match="NaN or infinite"):
        result = ne.run(GASP, ne.Objective(fitness, 1, 1), 1)
    worst = result.fitness[np.isfinite(result.fitness)].min()
    assert (result.fresh_fitness - worst) / (result.best_fitness - worst) == pytest.approx(
        0.5, abs=0.3
    )
    assert "gave no finite fitness" in repr(result)
