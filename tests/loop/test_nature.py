"""Whether fitness is fixed, noisy or moving is derived or declared, and otherwise not claimed."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import neuroevo_jax as ne
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop.judging.nature import Nature, find_nature
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema

GASP = ne.GASP(population_size=31)
slow = pytest.mark.slow
RANDOM = np.random.default_rng(0)
OTHER_WAYS = "own key", "prefetched", "fixed seed", "callback"


def output(network):
    return network(jnp.ones(1))[0]


class Batch(ne.Problem):
    """Each genome's fitness is pure noise, which is kept in the state."""

    how: str = ne.static(default="written")
    period: int = 5
    arity = (1, 1)

    def init(self, key):
        return key, jnp.zeros(31), jnp.zeros(31)

    def advance(self, state, key, generation):
        own, batch, next_batch = state
        is_due, noise = generation % self.period == 0, jax.random.normal(key, (31,))
        if self.how == "own key":
            return jax.lax.select(is_due, jax.random.split(own)[0], own), batch, next_batch
        if self.how == "fixed seed":
            noise = jax.random.normal(jax.random.fold_in(jax.random.key(7), generation), (31,))
        if self.how == "callback":
            noise = io_callback(lambda: np.float32(RANDOM.normal(size=31)), noise)
        if self.how == "prefetched":
            return own, next_batch, noise
        return own, jnp.where(is_due, noise, batch), next_batch

    def score(self, population, key, generation, state):
        return jax.random.normal(state[0], (31,)) if self.how == "own key" else state[1]


class Declared(Batch):
    def redraw(self, state, key, generation):
        return key, *jax.random.normal(key, (2, 31))


@pytest.mark.parametrize(
    "how", ["written", *(pytest.param(each, marks=slow) for each in OTHER_WAYS)]
)
def test_undeclared_luck_is_never_quoted_whatever_its_period(how):
    for period in (1, 5, 12):
        with pytest.warns(ne.EvolutionWarning, match="redraw"):
            result = ne.run(GASP, Batch(how, period), 30, target_fitness=1.0)
        assert result.history.best_fitness.max() > 1
        assert result.stop_reason == "generations"
        assert np.isnan([result.fresh_fitness, result.fresh_standard_error]).all()
        assert "redraw" in repr(result)


@slow
@pytest.mark.parametrize("how", ["written", "own key", "prefetched"])
def test_declared_luck_is_drawn_again_whatever_its_period(how):
    for period in (1, 5, 12):
        result = ne.run(GASP, Declared(how, period), 30, target_fitness=1.0)
        assert (result.stop_reason, result.noisy, result.moving) == ("generations", True, False)
        assert abs(result.fresh_fitness) < 4 * result.fresh_standard_error < 1.6


@slow
@pytest.mark.parametrize("period", [5, None])
def test_draws_from_the_generation_may_be_luck_and_fixed_ones_are_not(period):
    def fitness(network, key, generation):
        own = jax.random.fold_in(jax.random.key(0), generation // period if period else 0)
        return generation - (output(network) - jax.random.normal(own)) ** 2

    assert np.isnan(ne.run(GASP, ne.Objective(fitness, 1, 1), 7).fresh_fitness) == bool(period)


@slow
@pytest.mark.parametrize("takes_output", [False, True])
def test_noise_from_a_callback_is_noise(takes_output):
    random = np.random.default_rng(0)

    def fitness(network, key, generation):
        shape, given = jax.ShapeDtypeStruct((), jnp.float32), [output(network)] * takes_output
        return io_callback(lambda *_: np.float32(random.normal()), shape, *given)

    problem = ne.Objective(fitness, 1, 1)
    result = ne.run(GASP, problem, 10, test=problem, target_fitness=0.5)
    assert (result.noisy, result.stop_reason) == (True, "generations")
    assert abs(result.fresh_fitness) < 4 * result.fresh_standard_error < 1.6
    assert abs(result.test_fitness) < 4 * result.test_standard_error < 1.6


@slow
def test_a_callback_may_be_declared_fixed():
    def fitness(network, key, generation):
        shape = jax.ShapeDtypeStruct((), jnp.float32)
        return jax.pure_callback(np.sin, shape, output(network), vmap_method="expand_dims")

    result = ne.run(GASP, ne.Objective(fitness, 1, 1, stationary=True), 5)
    assert not result.noisy
    assert result.best_fitness == result.history.best_fitness.max()


@slow
def test_a_fixed_fitness_keeps_the_best_of_the_whole_run():
    def fitness(network, key, generation):
        return ne.Evaluation(-((output(network) - 1) ** 2), behaviour=output(network)[None])

    novelty, problem = ne.Novelty(ne.NEAT(population_size=31)), ne.Objective(fitness, 1, 1)
    study = ne.sweep(novelty, problem, 40, 2)
    assert study.default_column == "best_fitness"
    for result in (ne.run(novelty, problem, 40), *study[study.table.arm[0]]):
        best = result.history.best_fitness
        assert result.stationary
        assert result.best_fitness == best.max() > best.iloc[-1]
        assert ne.evaluate(result.best, problem) == pytest.approx(best.max(), abs=1e-6)


def chase(network, key, generation, noise):
    return -jnp.abs(output(network) - jnp.sin(generation)) + noise * jax.random.normal(key)


@slow
@pytest.mark.parametrize(
    ("fitness", "statistic"),
    [
        (lambda net, key, g: -jnp.abs(output(net) - jnp.sin(g)), "mean_best_fitness"),
        (lambda net, key, g: chase(net, key, g, 1e-6), "mean_best_fitness"),
        (lambda net, key, g: chase(net, key, 0, 1e-6), "fresh_fitness"),
        (lambda net, key, g: output(net), "best_fitness"),
    ],
    ids=["moving", "moving and noisy", "noisy", "fixed"],
)
def test_the_statistic_follows_the_kind_of_problem_and_is_named(fitness, statistic):
    arms = {"usual": GASP, "bold": GASP.replace(mutation_rate=0.04)}
    study = ne.sweep(arms, ne.Objective(fitness, 1, 1), 5, 3)
    summary = study.summary()
    assert set(summary.statistic) == set(study.compare().statistic) == {statistic}
    assert statistic in repr(study)
    wanted = np.mean([getattr(result, statistic) for result in study["bold"]])
    assert summary["mean"]["bold"] == pytest.approx(wanted)


def pure_noise(network, key, generation):
    return jax.random.normal(key)


@slow
def test_a_save_from_the_middle_of_a_noisy_run_has_no_best(tmp_path):
    path, problem, saves = tmp_path / "run.npz", ne.Objective(pure_noise, 1, 1), []

    def look(_):
        if path.exists():
            saves.append(ne.load(path))

    ne.run(GASP, problem, 6, checkpoint=path, checkpoint_every=2, callback=look)
    unfinished = saves[0]
    assert unfinished.num_generations < 6
    assert np.isnan(unfinished.fresh_fitness)
    assert "not chosen" in repr(unfinished)
    for name in ("best", "front"):
        with pytest.raises(ValueError, match="noisy run"):
            getattr(unfinished, name)
    unfinished.save(tmp_path / "early.npz")
    number = unfinished.num_generations
    chosen = ne.run(GASP, problem, number, checkpoint=tmp_path / "early.npz")
    assert chosen.fresh_fitness == ne.run(GASP, problem, number).fresh_fitness


@slow
def test_pareto_objectives_hold_no_luck():
    def objectives(network, key, generation):
        place = jnp.tanh(output(network))
        both = jnp.array([place, -place]) + jax.random.normal(key, (2,))
        return ne.Evaluation(place, objectives=both)

    pareto = ne.Pareto(ne.NEAT(population_size=61))
    errors = []
    for seed in range(5):
        result = ne.run(pareto, ne.Objective(objectives, 1, 1), 10, seed)
        models = result.pareto
        places = np.array([np.tanh(models[i](np.ones(1))[0]) for i in range(len(models))])
        errors += list(np.ravel(result.pareto_objectives - np.c_[places, -places]))
    assert abs(np.mean(errors)) < 0.1
    assert np.std(errors) < 0.25


@slow
@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_test_problem_of_any_kind_is_shown(is_noisy):
    def held_out(network, key, generation):
        return 100 + output(network) + (jax.random.normal(key) if is_noisy else 0)

    problem = ne.Objective(lambda network, *_: -(output(network) ** 2), 1, 1)
    study = ne.sweep(GASP, problem, 4, 2, test=ne.Objective(held_out, 1, 1))
    result = study["GASP"][1]
    error, truth = result.test_standard_error, 100 + result.best(np.ones(1))[0]
    assert error == pytest.approx(is_noisy / 8, rel=0.3)
    assert result.test_fitness == pytest.approx(truth, abs=4 * error + 1e-4)
    assert f"test fitness  {result.test_fitness:.6g}" in repr(result)
    assert study.table.test_fitness[1] == result.test_fitness


def log(generation):
    jax.debug.callback(lambda _: None, generation)


def in_a_while(value, generation):
    def body(carry):
        log(generation)
        return carry[0] + 1, carry[1] / 2

    return jax.lax.while_loop(lambda carry: carry[0] < 2, body, (0, value))[1]


LOGGERS = {
    "callback": lambda value, g: log(g),
    "print": lambda value, g: jax.debug.print("{}", g),
    "io": lambda value, g: io_callback(lambda _: None, None, g),
    "cond": lambda value, g: jax.lax.cond(g % 10 == 0, log, lambda _: None, g),
    "scan": lambda value, g: jax.lax.scan(lambda v, _: (v / 2, log(g)), value, length=2)[0],
    "while": in_a_while,
}


def nature_of(fitness):
    scorer = ne.Objective(fitness, 1, 1).scorer(Scaling(), Schema())
    with forced_form("cpu"):
        return find_nature(scorer, GASP.ask(GASP.init(jax.random.key(0), 1, 1)))


@pytest.mark.parametrize("name", LOGGERS)
def test_what_is_only_logged_does_not_count(name):
    def fitness(network, key, generation, moves=False):
        passed = LOGGERS[name](output(network), generation + jax.random.randint(key, (), 0, 2))
        return (output(network) if passed is None else passed) + (generation if moves else 0)

    assert nature_of(fitness) == Nature()
    assert nature_of(functools.partial(fitness, moves=True)) == Nature(moves=True)


def test_what_is_logged_counts_if_a_callback_may_hand_it_back():
    def fitness(network, key, generation):
        log(generation)
        return io_callback(lambda: np.float32(0), jax.ShapeDtypeStruct((), jnp.float32))

    assert nature_of(fitness) == Nature(is_noisy=True, moves=True, calls_python=True)


def test_what_goes_through_a_ref_counts():
    def fitness(network, key, generation):
        total = jax.new_ref(output(network))
        jax.lax.fori_loop(0, 2, lambda *_: jax.ref.addupdate(total, ..., 1.0 * generation), None)
        return total[...]

    assert nature_of(fitness) == Nature(moves=True)
