"""Every call uses what the user's code says now, and a checkpoint of other code is refused."""

import collections
import functools
import gc
import shutil
import sys
import types
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import neuroevo_jax as ne
from neuroevo_jax.algorithms.matrix import MatrixAlgorithm, MatrixState
from support import (
    assert_same_run,
    compilations,
    matrix_outputs,
    python,
    random_matrices,
    small_regression,
)

GASP, ROWS = ne.GASP(population_size=31), small_regression()
GENOMES = ne.MatrixGenome(*random_matrices(0, 5, 1, 1, 2), num_outputs=1)
KNOB = 0.5


@pytest.fixture
def turn(monkeypatch):
    """Sets the global that the code under test reads."""
    return functools.partial(monkeypatch.setattr, sys.modules[__name__], "KNOB")


def outputs(genomes, x):
    """[P, rows] in float64."""
    pairs = zip(np.asarray(genomes.weights), np.asarray(genomes.num_hidden), strict=True)
    return np.array([matrix_outputs(weights, width, x)[:, 0] for weights, width in pairs])


def true_closeness(genomes, goal):
    return -((outputs(genomes, np.ones((1, 1)))[:, 0] - goal) ** 2)


def closeness(network, goal):
    return -((network(jnp.ones(1))[0] - goal) ** 2)


def towards_knob(network, key, generation):
    return closeness(network, KNOB)


# Each of these gives a problem, and a function that moves its goal behind the library's back.


def a_global(turn):
    return ne.Objective(towards_knob, 1, 1), turn


def a_helpers_global(turn):
    return ne.Objective(lambda *arguments: towards_knob(*arguments), 1, 1), turn


def a_closure(_):
    goal = None

    def move(value):
        nonlocal goal
        goal = value

    return ne.Objective(lambda network, *_: closeness(network, goal), 1, 1), move


class Seeker:
    def __call__(self, network, key, generation):
        return closeness(network, self.goal)


def a_callables_attribute(_):
    seeker = Seeker()
    return ne.Objective(seeker, 1, 1), functools.partial(setattr, seeker, "goal")


def a_bound_methods_attribute(_):
    seeker = Seeker()
    return ne.Objective(seeker.__call__, 1, 1), functools.partial(setattr, seeker, "goal")


def a_modules_attribute(_):
    config = types.ModuleType("config")
    problem = ne.Objective(lambda network, *_: closeness(network, config.goal), 1, 1)
    return problem, functools.partial(setattr, config, "goal")


def a_partials_argument(_):
    config = {}
    fn = functools.partial(lambda config, network, *_: closeness(network, config["goal"]), config)
    return ne.Objective(fn, 1, 1), lambda value: config.update(goal=value)


def an_array_changed_in_place(_):
    # One element, deep in an array that is too long to be printed whole.
    table = np.zeros(5000, np.float32)
    problem = ne.Objective(lambda network, *_: closeness(network, jnp.sum(table)), 1, 1)
    return problem, functools.partial(table.put, 2345)


def a_subclasses_global(turn):
    class Near(ne.Problem):
        arity = (1, 1)

        def score(self, population, key, generation, state):
            return population.map(lambda network, _: closeness(network, KNOB))

    return Near(), turn


def a_replaced_method(_):
    class Near(ne.Problem):
        arity = (1, 1)

        def score(self, population, key, generation, state):
            return population.map(lambda network, _: closeness(network, self.goal()))

    return Near(), lambda value: setattr(Near, "goal", lambda self: value)


@pytest.mark.parametrize(
    "make",
    [
        a_global,
        a_helpers_global,
        a_closure,
        a_callables_attribute,
        a_bound_methods_attribute,
        a_modules_attribute,
        a_partials_argument,
        an_array_changed_in_place,
        a_subclasses_global,
        a_replaced_method,
    ],
)
def test_evaluate_follows(make, turn):
    problem, move = make(turn)
    for goal in (0.5, -2.0, 0.5):
        move(goal)
        fitness = ne.evaluate(GENOMES, problem)
        np.testing.assert_allclose(fitness, true_closeness(GENOMES, goal), 1e-5, 1e-6)
        with compilations() as names:
            ne.evaluate(GENOMES, problem)
        assert names == []


def knob_times_hidden(genomes):
    return KNOB * genomes.num_hidden.max()


@pytest.mark.slow
@pytest.mark.parametrize(
    "reader",
    ["problem", *(pytest.param(name, marks=pytest.mark.slow) for name in ("test", "record"))],
)
def test_run_follows_a_global(reader, turn):
    reading = ne.Objective(towards_knob, 1, 1)
    call = {"problem": ne.Objective(lambda network, *_: closeness(network, 0.0), 1, 1)}
    call[reader] = [knob_times_hidden] if reader == "record" else reading
    for goal in (0.5, -2.0):
        turn(goal)
        result = ne.run(GASP, generations=3, **call)
        genomes, last = result.population.genome, result.history.iloc[-1]
        truth = true_closeness(genomes, goal)
        if reader == "problem":
            np.testing.assert_allclose(result.fitness, truth, 1e-5, 1e-6)
        elif reader == "test":
            assert last.test_fitness == pytest.approx(truth[np.argmax(result.fitness)], 1e-4)
        else:
            assert last.knob_times_hidden == goal * np.max(genomes.num_hidden)
    with compilations() as names:
        assert_same_run(ne.run(GASP, generations=3, **call), result)
    assert names == []


@pytest.mark.slow
def test_sweep_follows_a_global(turn):
    problem = ne.Objective(towards_knob, 1, 1)
    for goal in (0.5, -2.0):
        turn(goal)
        for result in ne.sweep(GASP, problem, 3, 2)["GASP"]:
            truth = true_closeness(result.population.genome, goal)
            np.testing.assert_allclose(result.fitness, truth, 1e-5, 1e-6)


class Scaled(MatrixAlgorithm):
    def next_state(self, key, state, fitness):
        children = state.population.replace(weights=KNOB * state.population.weights)
        return MatrixState(children), self.census(children.num_hidden)


def test_tell_follows_a_global(turn):
    algorithm, key, fitness = Scaled(population_size=5, max_hidden=2), jax.random.key(0), np.ones(5)
    state = algorithm.init(key, 1, 1)
    for factor in (0.5, -2.0):
        turn(factor)
        children = algorithm.ask(algorithm.tell(key, state, fitness)[0])
        np.testing.assert_array_equal(children.weights, factor * algorithm.ask(state).weights)
    with compilations() as names:
        algorithm.tell(key, state, fitness)
    assert names == []


def pinball(prediction, target):
    return jnp.maximum(KNOB * (target - prediction), (KNOB - 1) * (target - prediction))


def scattered_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 1))
    return ne.Regression(x, x + random.normal(size=x.shape), loss=pinball)


@pytest.mark.slow
@pytest.mark.optimised
def test_fit_follows_a_global(turn):
    rows = scattered_rows()
    for quantile in (0.1, 0.5, 0.9):
        turn(quantile)
        model = ne.fit(rows, GASP, generations=5, steps=300).model
        assert np.mean(rows.y < model(rows.x)) == pytest.approx(quantile, abs=0.05)
    with compilations() as names:
        ne.fit(rows, GASP, generations=5, steps=300)
    assert names == []


def test_refine_follows_its_loss(turn):
    rows = scattered_rows()
    start = ne.Model(ne.MatrixGenome(np.array([[1, 0.1], [0.1, 1], [1, -1]]), 2))
    for quantile in (0.1, 0.9):
        turn(quantile)
        model = ne.refine(start, rows, 1000)
        assert np.mean(rows.y < model(rows.x)) == pytest.approx(quantile, abs=0.05)
    with compilations() as names:
        ne.refine(start, rows, 1000)
    assert names == []


def test_refine_follows_its_optimizer(turn):
    start, optimizer = GENOMES[0], optax.sgd(lambda step: KNOB)
    rows, moves = ne.Regression(ROWS.x[:, 0], ROWS.y), []
    for rate in (0.01, 0.02):
        turn(rate)
        moves.append(ne.refine(start, rows, 1, optimizer=optimizer).weights - start.weights)
    assert np.any(moves[0])
    np.testing.assert_allclose(moves[1], 2 * moves[0], atol=1e-6)


SCRIPT = """
import jax, jax.numpy as jnp, optax
import neuroevo_jax as ne
from neuroevo_jax.algorithms.matrix import MatrixAlgorithm, MatrixState
from support import small_regression

GOAL, PACE = 0.3, 0.01

class Elitist(MatrixAlgorithm):
    def next_state(self, key, state, fitness):
        parents = jnp.argsort(-fitness)[jnp.arange(len(fitness)) % 4]
        children = self.breed_pairs(key, state.population, parents)
        return MatrixState(children), self.census(state.population.num_hidden)

class Drift(ne.Problem):
    arity = (1, 1)

    def init(self, key):
        return {"goal": jax.random.uniform(key), "top": jnp.float32(-9)}

    def advance(self, state, key, generation):
        return state | {"goal": state["goal"] + PACE}

    def score(self, population, key, generation, state):
        return population.map(lambda net, _: -jnp.abs(net(jnp.ones(1))[0] - state["goal"]))

    def observe(self, state, fitness, generation):
        top = jnp.maximum(state["top"], fitness.max())
        return state | {"top": top}, {"top": top}

def offset(net, key, generation):
    return 1000 - (net(jnp.ones(1))[0] - GOAL) ** 2

def probe(net, key, generation):
    return net(jnp.full(1, 2.0))[0]

def widest(genomes):
    return genomes.num_hidden.max()

algorithm = Elitist(population_size=31, max_hidden=3)
CALLS = {
    "stateful": dict(problem=Drift(), test=ne.Objective(probe, 1, 1), record=[widest]),
    "objective": dict(problem=ne.Objective(offset, 1, 1)),
    "refined": dict(
        problem=small_regression(loss=lambda p, t: (p - t) ** 2),
        refine=ne.Refinement(2, optimizer=optax.adam(0.02)),
    ),
}
"""


def script(name, old="", new=""):
    """The arguments of a call, from a new execution of SCRIPT with an edit."""
    assert not old or SCRIPT.count(old) == 1
    names = {"__name__": "experiment"}
    exec(SCRIPT.replace(old, new), names)
    return {"algorithm": names["algorithm"], **names["CALLS"][name]}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Copies the checkpoint that a call of the unedited script leaves after 3 generations."""
    originals = tmp_path_factory.mktemp("saved")

    def copy(name, folder):
        if not (originals / name).exists():
            ne.run(**script(name), generations=3, checkpoint=originals / name)
        return shutil.copy(originals / name, folder / "run.npz")

    return copy


def edit(name, old, new, cause, label):
    marks = [] if name == "stateful" else pytest.mark.slow
    return pytest.param(name, old, new, cause, id=label, marks=marks)


def assert_refused(call, path, cause):
    before = path.read_bytes()
    with pytest.raises(ValueError) as refusal:
        call(checkpoint=path)
    text = str(refusal.value).replace(str(path), "")  # pytest's folders have "test" in their names
    assert "code" in text
    assert cause in text
    assert path.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("generations", [3, 5], ids=["finished", "extended"])
@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        edit("stateful", "-jnp.abs(", "-jnp.square(", "problem", "score"),
        edit("stateful", "0.3, 0.01", "0.3, 0.02", "problem", "advance"),
        edit("stateful", "fitness.max()", "fitness.min()", "problem", "observe"),
        edit("stateful", "% 4", "% 5", "algorithm", "next_state"),
        edit("stateful", "2.0", "3.0", "test", "test"),
        edit("stateful", "num_hidden.max()", "num_hidden.min()", "record", "record"),
        edit("objective", "0.3, 0.01", "0.31, 0.01", "problem", "goal"),
        edit("refined", "** 2),", "** 2 + 1e-6),", "problem", "loss"),
        edit("refined", "adam(0.02)", "adam(0.03)", "refine", "learning_rate"),
        edit("refined", "optax.adam", "optax.sgd", "refine", "optimizer"),
    ],
)
def test_a_checkpoint_of_edited_code_is_refused(
    saved, tmp_path, name, old, new, cause, generations
):
    path = saved(name, tmp_path)
    call = functools.partial(ne.run, **script(name, old, new), generations=generations)
    assert_refused(call, path, cause)


@pytest.mark.slow
def test_a_sweeps_checkpoint_of_edited_code_is_refused(tmp_path):
    def sweep(*change, checkpoint):
        call = script("stateful", *change)
        return ne.sweep(
            call.pop("algorithm"), generations=3, seeds=2, checkpoint=checkpoint, **call
        )

    sweep(checkpoint=tmp_path / "sweep.npz")
    edited = functools.partial(sweep, "-jnp.abs(", "-jnp.square(")
    assert_refused(edited, tmp_path / "sweep.npz", "problem")


def test_code_that_computes_the_same_resumes(saved, tmp_path):
    path = saved("stateful", tmp_path)
    call = script("stateful", "GOAL, PACE =", "# A remark that moves every line.\nGOAL, PACE =")
    assert_same_run(ne.run(**call, generations=6, checkpoint=path), ne.run(**call, generations=6))


RESUME = """
import sys
import neuroevo_jax as ne
from loop.test_user_code import script

for name, path in zip(sys.argv[1::2], sys.argv[2::2]):
    ne.run(**script(name), generations=6, checkpoint=path)
"""


@pytest.mark.slow
def test_unchanged_code_resumes_in_another_process(saved, tmp_path_factory):
    names = "stateful", "objective", "refined"
    paths = {name: saved(name, tmp_path_factory.mktemp(name)) for name in names}
    python(RESUME, *(word for pair in paths.items() for word in pair), PYTHONHASHSEED="random")
    for name, path in paths.items():
        whole = ne.run(**script(name), generations=6)
        assert_same_run(ne.load(path), whole)


class Decayed(ne.Regression):
    def score(self, population, key, generation, state):
        genomes = population.genome
        squares = jnp.where(genomes.enabled, genomes.weights, 0) ** 2
        return super().score(population, key, generation, state) - 0.1 * squares.sum(axis=(1, 2))


DECAYED = Decayed(ROWS.x, 3 * ROWS.y + 5)


def true_decayed(model):
    live = np.asarray(model.genome.weights, np.float64)[:, : model.num_hidden]
    x, y = DECAYED.x, DECAYED.y
    prediction = matrix_outputs(live, model.num_hidden, (x - x.mean(axis=0)) / x.std(axis=0))
    return -np.mean((prediction * y.std() + y.mean() - y) ** 2) - 0.1 * np.sum(live**2)


def decayed_models():
    genomes = ne.MatrixGenome(*random_matrices(0, 4, 3, 1, 3, density=1), num_outputs=1)
    return ne.Model(genomes, DECAYED.fit_scaling())


def test_a_subclasses_penalty_counts_in_evaluate():
    models = decayed_models()
    truth = [true_decayed(models[i]) for i in range(len(models))]
    np.testing.assert_allclose(ne.evaluate(models, DECAYED), truth, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("refine", [None, 3])
def test_a_subclasses_penalty_counts_in_run(refine):
    result = ne.run(GASP, DECAYED, 5, test=DECAYED, refine=refine)
    truth = [true_decayed(result.population[i]) for i in range(31)]
    np.testing.assert_allclose(result.fitness, truth, 1e-5)
    assert result.best_fitness == pytest.approx(true_decayed(result.best), 1e-5)
    assert result.history.test_fitness.iloc[-1] == pytest.approx(max(truth), 1e-5)


@pytest.mark.slow
def test_a_subclasses_penalty_counts_in_refine():
    models = decayed_models()
    plain = ne.refine(models, ne.Regression(DECAYED.x, DECAYED.y), 300)
    refined = ne.refine(models, DECAYED, 300)
    for i in range(len(models)):
        assert true_decayed(refined[i]) > max(true_decayed(plain[i]), true_decayed(models[i]))


class Thrifty(ne.Regression):
    def score(self, population, key, generation, state):
        return super().score(population, key, generation, state) - 10 * population.num_hidden


@pytest.mark.slow
def test_a_subclasses_penalty_counts_in_fit():
    """A parabola needs two hidden nodes, but the second costs more than all of y's variance."""
    x = np.random.default_rng(0).uniform(-2, 2, (200, 1))
    algorithm = ne.GASP(population_size=31, max_hidden=4, initial_link_rate=1.0)
    plain, thrifty = (
        ne.fit(kind(x, x**2), algorithm, generations=5, steps=500).model
        for kind in (ne.Regression, Thrifty)
    )
    assert plain.num_hidden > 1
    assert thrifty.num_hidden == 1


def physics(total, output):
    return total - (output - KNOB) ** 2, None


@jax.jit
def compiled_by_the_user(output):
    return -((output - KNOB) ** 2)


@pytest.mark.parametrize(
    "simulate",
    [
        lambda outputs: jax.lax.scan(physics, jnp.float32(0), outputs)[0],
        lambda outputs: compiled_by_the_user(outputs[0]),
    ],
    ids=["scan", "jit"],
)
def test_functions_that_jax_would_remember_are_read_again(simulate, turn):
    problem = ne.Objective(lambda network, *_: simulate(network(jnp.ones(1))), 1, 1)
    for goal in (0.5, 5.0):
        turn(goal)
        wanted = true_closeness(GENOMES, goal)
        np.testing.assert_allclose(ne.evaluate(GENOMES, problem), wanted, rtol=1e-4)


def test_a_gradient_follows_the_users_own_rule():
    def slope_with(gain):
        step = jax.custom_jvp(lambda z: jnp.sign(z))
        step.defjvp(lambda primals, tangents: (step(*primals), gain * tangents[0]))
        problem = ne.Objective(lambda network, *_: step(network(jnp.ones(1))[0]), 1, 1)
        total = jax.grad(lambda w: ne.evaluate(GENOMES.replace(weights=w), problem).sum())
        return total(GENOMES.weights)

    slope = slope_with(1.0)
    assert slope.any()
    np.testing.assert_allclose(slope_with(10.0), 10 * slope, rtol=1e-5)


TABLE = np.zeros(5000)


@jax.jit
def compiled_over_float64(output):
    return -((output - jnp.sum(TABLE)) ** 2)


def test_a_float64_array_changed_in_place_is_read_again():
    problem = ne.Objective(lambda net, *_: compiled_over_float64(net(jnp.ones(1))[0]), 1, 1)
    for goal in (0.5, 5.0):
        TABLE[2345] = goal
        compiled_over_float64(0.0)  # so that JAX holds a copy in float32
        wanted = true_closeness(GENOMES, goal)
        np.testing.assert_allclose(ne.evaluate(GENOMES, problem), wanted, rtol=1e-4)


@pytest.mark.slow
def test_it_is_read_again_in_a_process_that_has_frozen_its_objects():
    python(
        "import gc, jax; gc.freeze(); from loop import test_user_code as own\n"
        "own.test_a_float64_array_changed_in_place_is_read_again()"
    )


def test_a_float64_array_keeps_its_digits_under_x64_after_a_call_without():
    table = np.array([1.0, 1 + 1e-12])
    helper = jax.jit(lambda zero: (zero + table)[1] - 1)
    problem = ne.Objective(lambda net, *_: helper(0 * net(jnp.ones(1))), 1, 1)
    for is_wide in (False, True, False):
        with jax.enable_x64(is_wide):
            fitness = ne.evaluate(GENOMES, problem)
        np.testing.assert_allclose(fitness, is_wide * 1e-12, rtol=1e-3)


def test_data_that_no_trace_touches_are_not_read():
    class Unread:
        def __getstate__(self):
            pytest.fail("it was opened")

        __getattribute__ = __reduce_ex__ = __getstate__

    kept = [0.5, Unread()]
    problem = ne.Objective(lambda network, *_: closeness(network, kept[0]), 1, 1)
    np.testing.assert_allclose(ne.evaluate(GENOMES, problem), true_closeness(GENOMES, 0.5), 1e-5)


def on_rows(network, key, generation, data=(ROWS.x[:, :1], ROWS.y)):
    return -jnp.mean((jax.nn.relu(network(data[0])) - data[1]) ** 2)


def noisy(network, key, generation):
    return closeness(network, KNOB + jax.random.normal(key))


def rollout(network, key, generation):
    def step(carry, _):
        state, x = network.step(*carry)
        return (state, jnp.tanh(x)), x[0]

    return jax.lax.scan(step, (network.initial_state(), jnp.ones(1)), length=5)[1].sum()


@pytest.fixture
def traces(monkeypatch):
    """Counts the traces of programs that score, and of the functions given to `traces.of`."""

    class Traces(collections.Counter):
        def of(self, function, name="fn"):
            def counted(*arguments):
                self[name] += 1
                return function(*arguments)

            return functools.wraps(function)(counted)

    counts = Traces()
    for kind, name in ((ne.Objective, "score"), (ne.Objective, "init"), (ne.GASP, "init")):
        monkeypatch.setattr(kind, name, counts.of(getattr(kind, name), "whole"))
    return counts


@pytest.mark.parametrize(
    "algorithm", [GASP, pytest.param(ne.NEAT(population_size=31), marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize(
    ("function", "data"),
    [
        (noisy, None),
        pytest.param(on_rows, None, marks=pytest.mark.slow),
        pytest.param(on_rows, (ROWS.x[:, :1], ROWS.y), marks=pytest.mark.slow),
        pytest.param(rollout, None, marks=pytest.mark.slow),
    ],
    ids=["noisy", "rows", "data", "rollout"],
)
def test_a_warm_call_traces_only_the_function_and_only_once(algorithm, function, data, traces):
    def problem():
        return ne.Objective(traces.of(function), 1, 1, data=data)

    first = ne.run(algorithm, problem(), 2)
    assert traces["fn"] <= 2  # the second looks for luck from Python
    fitness = ne.evaluate(first.population, problem())
    traces.clear()
    assert_same_run(ne.run(algorithm, problem(), 2), first)
    assert traces == {"fn": 1}
    np.testing.assert_array_equal(ne.evaluate(first.population, problem()), fitness)
    assert traces == {"fn": 2}


@pytest.mark.slow
def test_a_warm_sweep_traces_each_function_once(traces, tmp_path):
    for name in ("cold", "warm"):
        traces.clear()
        ne.sweep(
            GASP,
            ne.Objective(traces.of(noisy), 1, 1),
            2,
            3,
            test=ne.Objective(traces.of(towards_knob, "test"), 1, 1),
            record=[traces.of(knob_times_hidden, "record")],
            checkpoint=tmp_path / name,
        )
    assert traces == {"fn": 1, "test": 1, "record": 1}


def test_code_that_changes_back_needs_no_new_program(traces, turn):
    problem = ne.Objective(traces.of(towards_knob), 1, 1)
    for goal in (0.25, 0.75, 0.25):
        turn(goal)
        traces.clear()
        fitness = ne.evaluate(GENOMES, problem)
        np.testing.assert_allclose(fitness, true_closeness(GENOMES, goal), 1e-5, 1e-6)
    assert traces == {"fn": 1}


def test_the_same_numbers_may_mean_something_else():
    for part in ("objectives", "behaviour"):

        def fitness(network, key, generation, part=part):
            return ne.Evaluation(closeness(network, 0.0), **{part: network(jnp.ones(1))})

        found = ne.evaluate(GENOMES, ne.Objective(fitness, 1, 1), details=True)
        assert getattr(found, part) is not None


def test_a_callback_is_the_present_one():
    def problem(value):
        shape = jax.ShapeDtypeStruct((), jnp.float32)
        return ne.Objective(lambda *_: jax.pure_callback(lambda: np.float32(value), shape), 1, 1)

    assert [ne.evaluate(GENOMES, problem(value))[0] for value in (1, 2)] == [1, 2]


@pytest.mark.parametrize("around", ["jit", "vmap", "grad"])
def test_a_value_of_the_users_own_trace_is_followed(around, turn):
    def total(shift):
        problem = ne.Objective(lambda network, *_: closeness(network, KNOB + shift), 1, 1)
        return ne.evaluate(GENOMES, problem).sum()

    for goal in (0.5, -2.0):
        turn(goal)
        wanted = true_closeness(GENOMES, goal + 1).sum()
        assert total(1.0) == pytest.approx(wanted, 1e-5)
        if around == "grad":
            wanted = 2 * (outputs(GENOMES, np.ones((1, 1))) - goal - 1).sum()
        call = getattr(jax, around)(lambda shift: total(shift))
        assert call(jnp.ones(1) if around == "vmap" else 1.0) == pytest.approx(wanted, 1e-5)


@pytest.mark.parametrize("mode", ["vmap", "disable_jit"])
def test_a_kept_trace_does_not_follow_an_array_that_was_used_again(mode):
    def fitness(table):
        problem = ne.Objective(lambda network, *_: closeness(network, jnp.sum(table)), 1, 1)
        if mode == "vmap":
            return jax.vmap(lambda _: ne.evaluate(GENOMES, problem))(jnp.ones(len(tables)))[0]
        with jax.disable_jit():
            return ne.evaluate(GENOMES, problem)

    tables = []
    for _ in range(2):
        tables.append(np.full(3, 0.125, np.float32))
        np.testing.assert_allclose(fitness(tables[-1]), true_closeness(GENOMES, 0.375), 1e-5)
        tables[-1][:] = 9


@pytest.mark.slow
def test_an_array_changed_during_a_run_does_not_spoil_later_runs():
    table = np.full(3, 7, np.float32)
    problem = ne.Objective(lambda net, key, _: jnp.sum(table) + 1e-3 * jax.random.normal(key), 1, 1)
    ne.run(GASP, problem, 2, callback=lambda _: table.fill(0))
    table.fill(7)
    assert ne.run(GASP, problem, 2).fresh_fitness == pytest.approx(21, abs=0.01)


def test_a_gradient_follows_the_users_rule_for_a_function_of_jax():
    def slope_with(gain):
        step = jax.custom_jvp(jnp.sign)
        step.defjvp(lambda primals, tangents: (step(*primals), gain * tangents[0]))
        problem = ne.Objective(lambda network, *_: step(network(jnp.ones(1))[0]), 1, 1)
        total = jax.grad(lambda w: ne.evaluate(GENOMES.replace(weights=w), problem).sum())
        return total(GENOMES.weights)

    np.testing.assert_allclose(slope_with(10.0), 10 * slope_with(1.0), rtol=1e-5)


def test_warm_calls_keep_no_function_and_no_data():
    def call():
        table = np.full(3, 0.0625)
        problem = ne.Objective(lambda network, *_: closeness(network, jnp.sum(table)), 1, 1)
        ne.evaluate(GENOMES, problem)
        return weakref.ref(problem.fn), weakref.ref(table)

    call()
    references = call()
    gc.collect()
    assert [each() for each in references] == [None, None]


@pytest.mark.slow
def test_a_loss_is_followed_without_tracing_the_step(traces, turn):
    rows = scattered_rows()
    rows = rows.replace(loss=traces.of(pinball))
    for quantile in (0.1, 0.9, 0.1):
        turn(quantile)
        traces.clear()
        result = ne.run(GASP, rows, 2)
        loss = float(pinball(result.best(rows.x), rows.y).mean())
        assert result.best_fitness == pytest.approx(-loss, 1e-4)
    assert traces == {"fn": 2}  # once more for the winner's error
    for _ in range(2):
        np.testing.assert_allclose(ne.evaluate(result.population, rows), result.fitness, 1e-5)
    assert traces == {"fn": 4}


def _two_genomes(algorithm):
    return algorithm.ask(algorithm.init(jax.random.key(0), 2, 1))[:2]


@pytest.mark.parametrize("kind", [ne.GASP, pytest.param(ne.NEAT, marks=pytest.mark.slow)])
def test_a_map_over_a_networks_weights_changes_its_outputs(kind):
    def halved(network, key, generation):
        half = jax.tree.map(lambda a: a / 2 if a.dtype == jnp.float32 else a, network)
        return jax.jit(lambda own: own(jnp.ones(2))[0])(half)

    genomes = _two_genomes(kind(population_size=8))
    wanted = ne.Model(genomes.with_weights(genomes.weights / 2))(np.ones((1, 2))).ravel()
    np.testing.assert_allclose(ne.evaluate(genomes, ne.Objective(halved, 2, 1)), wanted, rtol=1e-5)


def _exported(gain):
    return jax.export.export(jax.jit(lambda x: gain * x))(jnp.float32(0)).call


def _with_a_vmap_rule(gain):
    function = jax.custom_batching.custom_vmap(jnp.sin)
    function.def_vmap(lambda size, is_batched, x: (gain * x, True))
    return function


def _with_a_derivative(gain):
    function = jax.custom_jvp(jnp.sign)
    function.defjvps(lambda tangent, result, x: gain * tangent)
    return function


@pytest.mark.slow
@pytest.mark.parametrize("make", [_exported, _with_a_vmap_rule, _with_a_derivative])
def test_what_a_traces_text_does_not_show_is_not_stale(make):
    genomes = _two_genomes(ne.GASP(population_size=8))

    def total(gain, weights):
        helper = make(gain)
        x = (lambda net: jnp.float32(1)) if make is _exported else lambda net: net(jnp.ones(2))[0]
        problem = ne.Objective(lambda net, key, g: helper(x(net)), 2, 1)
        return ne.evaluate(genomes.with_weights(weights), problem).sum()

    score = jax.grad(total, 1) if make is _with_a_derivative else total
    once, twice = (score(gain, genomes.weights) for gain in (1.0, 2.0))
    assert np.any(once)
    np.testing.assert_allclose(twice, 2 * once, rtol=1e-6)


def test_a_mapped_file_that_is_changed_in_place_is_read_again(tmp_path):
    values = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float64, (64,))
    helper, genomes = (
        jax.jit(lambda x: (x + values).mean()),
        _two_genomes(ne.GASP(population_size=8)),
    )
    for value in (1, 2):
        values[:] = value
        problem = ne.Objective(lambda net, key, g: helper(0 * net(jnp.ones(2))), 2, 1)
        assert ne.evaluate(genomes, problem).tolist() == [value] * 2
