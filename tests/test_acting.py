"""A model takes an environment's own observations, and gives actions that it accepts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from support import matrix_outputs, random_matrices, small_regression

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
