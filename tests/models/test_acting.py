"""A model takes an environment's own observations, and gives actions that it accepts."""

import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.models.schema import Schema
from support import (
    command,
    exported_to_c,
    exported_to_python,
    matrix_outputs,
    random_matrices,
    small_regression,
)

KEY = jax.random.key(0)


@pytest.fixture
def gymnax():
    return pytest.importorskip("gymnax", reason='needs pip install ".[control]"')


def controller(problem, gain=1):
    weights, _ = random_matrices(0, 1, *problem.arity, 4, density=1)
    weights[0, problem.arity[0] + 1 :] *= gain
    genome = ne.MatrixGenome(weights[0], 4, num_outputs=problem.arity[1])
    return ne.Model(genome, schema=problem.schema)


def outputs(model, observation):
    flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(observation)])
    return matrix_outputs(model.genome.weights, 4, flat[None].astype(np.float64))[0]


def through_a_file(model, folder):
    model.save(folder / "model.npz")
    return ne.load(folder / "model.npz")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Catch-bsuite", "Breakout-MinAtar", "FrozenLake-misc"])
def test_act_takes_the_environments_own_observation(gymnax, name, tmp_path):
    env, params = gymnax.make(name)
    model = through_a_file(controller(ne.problems.Control(name)), tmp_path)
    (observation, state), memory = env.reset(KEY, params), model.initial_state()
    act, seen = jax.jit(model.act), []
    for key in jax.random.split(KEY, 8):
        wanted = outputs(model, observation).argmax()
        assert act(memory, observation)[1] == wanted
        assert model.act(memory, np.ravel(observation))[1] == wanted
        memory, action = model.act(memory, observation)
        assert np.shape(action) == ()
        assert action == wanted
        seen.append((observation, wanted))
        observation, state, *_ = env.step(key, state, action, params)
    observations, wanted = map(np.stack, zip(*seen, strict=True))
    actions = model.act(model.initial_state((8,)), observations)[1]
    np.testing.assert_array_equal(actions, wanted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Pendulum-v1", "Pendulum-v1"),
        ("MountainCarContinuous-v0", "MountainCarContinuous-v0"),
        ("CartPole-v1", "CartPole-v1"),
        ("FrozenLake-misc", "FrozenLake-v1"),
    ],
)
def test_gymnasium_accepts_the_actions(gymnax, ours, theirs):
    env = pytest.importorskip("gymnasium").make(theirs)
    model = controller(ne.problems.Control(ours))
    (observation, _), memory = env.reset(seed=0), model.initial_state()
    for _ in range(5):
        memory, action = model.act(memory, observation)
        assert env.action_space.contains(action)
        observation, _, ended, cut, _ = env.step(action)
        if ended or cut:
            break


@pytest.fixture
def reach(gymnax):
    """Makes an environment with a dict as its observation, and a 2 by 2 box of actions.

    Each step's reward is minus the squared distance from the action to `params.goal`.
    """
    from flax import struct
    from gymnax.environments import environment, spaces

    @struct.dataclass
    class Params(environment.EnvParams):
        max_steps_in_episode: int = 3
        goal: jax.Array = struct.field(default_factory=lambda: np.zeros((2, 2), np.float32))

    class Reach(environment.Environment):
        def __init__(self, low, high):
            self.low, self.high = low, high

        @property
        def default_params(self):
            return Params()

        def action_space(self, params):
            return spaces.Box(self.low, self.high, (2, 2), jnp.float32)

        def reset_env(self, key, params):
            return OBSERVATION, environment.EnvState(time=0)

        def step_env(self, key, state, action, params):
            reward = -((action - params.goal) ** 2).sum()
            return OBSERVATION, state.replace(time=state.time + 1), reward, False, {}

    return Reach


OBSERVATION = {"speed": np.float32(0.7), "grid": np.float32([[1, -2], [0.5, 3]])}


@pytest.mark.parametrize("gain", [1, 1e4], ids=["inside", "at the bounds"])
@pytest.mark.parametrize("observation", [OBSERVATION, np.float32([1, -2, 0.5, 3, 0.7])], ids=type)
def test_box_actions_have_the_spaces_type_shape_and_bounds(reach, gain, observation, tmp_path):
    # In float32, low + (high - low) is above high.
    low, high = np.float32(-0.9), np.float32(0.3)
    model = through_a_file(controller(ne.problems.Control(reach(low, high)), gain), tmp_path)
    wanted = low + (high - low) * (1 + np.tanh(outputs(model, observation))) / 2
    for act in (model.act, jax.jit(model.act)):
        action = np.asarray(act(model.initial_state(), observation)[1])
        assert (action.dtype, action.shape) == (np.float32, (2, 2))
        assert low <= action.min() and action.max() <= high
        np.testing.assert_allclose(action.ravel(), wanted, atol=1e-5)


def test_an_unbounded_box_is_an_action_space(reach):
    model = controller(ne.problems.Control(reach(-np.inf, np.inf)))
    action = model.act(model.initial_state(), OBSERVATION)[1]
    assert (action.dtype, action.shape) == (np.float32, (2, 2))
    np.testing.assert_allclose(action.ravel(), outputs(model, OBSERVATION), 1e-5)


def test_act_needs_an_action_space():
    model = controller(small_regression())
    with pytest.raises(ValueError, match="step"):
        model.act(model.initial_state(), np.ones(3))


@pytest.mark.slow
@pytest.mark.parametrize("form_of_params", ["dict", "EnvParams"])
def test_problems_can_differ_in_an_array_parameter(reach, form_of_params):
    env = reach(-1.0, 1.0)
    model = controller(ne.problems.Control(env))
    action = np.tanh(outputs(model, OBSERVATION)).reshape(2, 2)
    for goal in (np.eye(2, dtype=np.float32), -np.eye(2, dtype=np.float32), jnp.ones((2, 2))):
        params = {"goal": goal}
        if form_of_params == "EnvParams":
            params = env.default_params.replace(**params)
        fitness = ne.evaluate(model, ne.problems.Control(env, episodes=2, params=params))
        assert fitness == pytest.approx(-3 * np.sum((action - np.asarray(goal)) ** 2), 1e-5)


@pytest.mark.slow
def test_control_takes_gymnaxs_own_parameters(gymnax):
    changes = {"g": 3.0, "max_steps_in_episode": 20}
    whole = gymnax.make("Pendulum-v1")[1].replace(**changes)
    problems = [
        ne.problems.Control("Pendulum-v1", episodes=2, params=params)
        for params in (whole, changes, changes | {"g": 10.0})
    ]
    given, by_name, other = (float(ne.evaluate(controller(p), p)) for p in problems)
    assert given == pytest.approx(by_name, 1e-5)
    assert given != pytest.approx(other, 1e-2)


LOW, HIGH = np.float32([-1, 0, -np.inf]), np.float32([3, np.inf, 0.1])
# A space, and by hand its actions for the outputs z [rows, O].
ACTIONS = {
    "bounded": (lambda s: s.Box(0, 1, (2, 1)), lambda z: (1 + np.tanh(z[..., None])) / 2),
    "scalar": (lambda s: s.Box(-2, 2, ()), lambda z: 2 * np.tanh(z[:, 0])),
    "half-bounded": (
        lambda s: s.Box(LOW, HIGH),
        lambda z: np.c_[1 + 2 * np.tanh(z[:, 0]), z[:, 1].clip(0), z[:, 2].clip(None, 0.1)],
    ),
    "integer": (lambda s: s.Box(0, 9, (2,), np.uint8), lambda z: np.round(4.5 + 4.5 * np.tanh(z))),
    "discrete": (lambda s: s.Discrete(3, start=-1), lambda z: z.argmax(1) - 1),
    "multi-discrete": (
        lambda s: s.MultiDiscrete([2, 3], start=[5, -1]),
        lambda z: np.c_[5 + z[:, :2].argmax(1), z[:, 2:].argmax(1) - 1],
    ),
    "multi-binary": (lambda s: s.MultiBinary(3), lambda z: z > 0),
}
ROWS = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)


def gymnasium_controller(make_space):
    gymnasium = pytest.importorskip("gymnasium")

    class Env(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-9, 9, (3,))
        action_space = make_space(gymnasium.spaces)

    return controller(ne.problems.Gymnasium(Env, scale=False))


def assert_every_way_gives(model, wanted):
    plain = pickle.loads(pickle.dumps(model.plain()))
    ways = [model.predict(ROWS), plain.predict(ROWS), jax.jit(model.predict)(ROWS)]
    for each in (model, plain):
        ways.append(np.array([each.act(each.initial_state(), row)[1] for row in ROWS]))
        ways.append(each.act(each.initial_state((len(ROWS),)), ROWS)[1])
    clones = jax.device_get(model)[None][np.zeros(len(ROWS), int)]
    ways += [each.act(each.initial_state(), ROWS)[1] for each in (clones, clones.plain())]
    ways.append(np.array(exported_to_python(model)(ROWS)))
    for found in ways:
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, atol=1e-5)

    for row, action in zip(ROWS.tolist(), wanted, strict=True):
        exec(model.formula(), scope := vars(math) | dict(zip(model.input_names, row, strict=True)))
        found = scope.get("prediction", [scope.get(name) for name in model.output_names])
        np.testing.assert_allclose(np.ravel(found), np.ravel(action), atol=1e-5)

    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    for dtype in ("float32", "float64"):
        onnx.checker.check_model(graph := model.to_onnx(dtype=dtype), full_check=True)
        session = runtime.InferenceSession(graph.SerializeToString())
        found = session.run(["prediction"], {"x": ROWS.astype(dtype)})[0]
        assert (found.shape, found.dtype) == (wanted.shape, ways[0].dtype)
        np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("name", ACTIONS)
def test_every_way_to_run_a_controller_gives_one_action(name, tmp_path, capsys):
    make_space, by_hand = ACTIONS[name]
    model = through_a_file(gymnasium_controller(make_space), tmp_path)
    model = model.replace(genome=model.genome.replace(activation="tanh"))
    wanted = by_hand(model(ROWS)).astype(float)
    assert len(np.unique(wanted)) > 1
    assert_every_way_gives(model, wanted)
    in_c = exported_to_c(model, tmp_path)(ROWS)
    np.testing.assert_allclose(in_c, wanted.reshape(len(ROWS), -1), atol=1e-5)

    model.save(tmp_path / "model.npz")
    np.savetxt(tmp_path / "x.csv", ROWS, delimiter=",", header="x0,x1,x2", comments="")
    files = tmp_path / "model.npz", tmp_path / "x.csv", "--out", tmp_path / "a.csv"
    assert command(capsys, "predict", *files)[0] == 0
    written = np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(written.ravel(), wanted.ravel(), atol=1e-5)


def test_a_half_bounded_box_in_jax_is_clipped_in_every_way():
    model = gymnasium_controller(ACTIONS["half-bounded"][0])
    genome = model.genome.replace(activation="tanh")
    model = ne.Model(genome, schema=Schema.of_box((3,), "float32", LOW, HIGH))
    assert_every_way_gives(model, model(ROWS).clip(LOW, HIGH))


def test_equal_outputs_pick_the_first_action_in_every_way():
    genome = ne.MatrixGenome(np.zeros((7, 1)), 1, num_outputs=3, activation="tanh")
    assert_every_way_gives(ne.Model(genome, schema=Schema(classes=(0, 1, 2))), np.zeros(len(ROWS)))


def test_an_action_in_parts_is_given_whole_or_refused():
    model = gymnasium_controller(lambda s: s.Dict(a=s.Box(0, 2), b=s.Tuple([s.Discrete(2)])))
    z = model(ROWS)
    for found in (model.predict(ROWS), model.plain().act(model.initial_state((12,)), ROWS)[1]):
        np.testing.assert_allclose(found["a"], 1 + np.tanh(z[:, :1]), atol=1e-6)
        np.testing.assert_array_equal(found["b"], [z[:, 1:].argmax(1)])
    for export in (model.formula, model.to_onnx):
        with pytest.raises(ValueError, match="action is a Dict"):
            export()
