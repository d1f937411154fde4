"""Gymnasium's tasks, and films of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import neuroevo_jax as ne
from support import command, random_matrices

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces
GASP = ne.GASP(population_size=31)
SPACES = {
    "box": spaces.Box(np.float32([[-1, 0], [2, -np.inf]]), np.float32([[1, 0.1], [3, 4]])),
    "whole box": spaces.Box(0, 255, (2,), np.uint8),
    "discrete": spaces.Discrete(3, start=-1),
    "narrow discrete": spaces.Discrete(3, dtype=np.int8),
    "multi-discrete": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]]),
    "multi-binary": spaces.MultiBinary(3),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, ())]),
    "dict": spaces.Dict([("z", spaces.Tuple([spaces.Discrete(4)])), ("a", spaces.Box(0, 1))]),
}


class Echo(gymnasium.Env):
    """Pays for the match between its last observation and the action, which it checks."""

    def __init__(self, space, terminated_at=3, truncated_at=None):
        self.observation_space = self.action_space = space
        self.ends = terminated_at, truncated_at

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        self.time, self.shown = 0, self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        space = self.action_space
        assert space.contains(action), action
        reward = 1 + spaces.flatten(space, action) @ np.tanh(
            spaces.flatten(space, self.shown) * 1.0
        )
        self.time, self.shown = self.time + 1, space.sample()
        return self.shown, reward, self.time == self.ends[0], self.time == self.ends[1], {}


def models_for(task, size=4):
    genomes = ne.MatrixGenome(*random_matrices(0, size, *task.arity), task.arity[1])
    return ne.Model(genomes, task.fit_scaling(), task.schema)


def play(model, env, seed):
    (observation, _), state, total, over = env.reset(seed=seed), model.initial_state(), 0, False
    while not over:
        state, action = model.act(state, observation)
        observation, reward, *ends, _ = env.step(action)
        total, over = total + reward, any(ends)
    return total


def seeds_of_key_0(episodes):
    return np.random.default_rng([0, 0]).integers(2**31, size=episodes).tolist()


@pytest.mark.parametrize("name", SPACES)
def test_a_saved_model_plays_any_space_as_it_was_scored(name, tmp_path):
    space = SPACES[name]
    task = ne.problems.Gymnasium(lambda: Echo(space), 2, workers=1)
    assert task.arity == (spaces.flatdim(space),) * 2
    models = models_for(task)
    models.save(tmp_path / "models.npz")
    loaded = ne.load(tmp_path / "models.npz")
    by_hand = [[play(loaded[i], Echo(space), s) for s in seeds_of_key_0(2)] for i in range(4)]
    np.testing.assert_allclose(ne.evaluate(models, task), np.mean(by_hand, axis=1), rtol=1e-5)

    together = gymnasium.vector.utils.batch_space(space, 4)
    for model, state in (
        (loaded, loaded.initial_state()),
        (loaded[0], loaded[0].initial_state((4,))),
    ):
        assert together.contains(model.act(state, together.sample())[1])


@pytest.mark.parametrize(("ends", "limit"), [((5, 9), None), ((9, 5), None), ((9, 9), 5)])
def test_an_episode_stops_at_its_first_end(ends, limit):
    options = dict(zip(("terminated_at", "truncated_at"), ends, strict=True))
    options["space"] = spaces.Box(0, 1e-9)
    task = ne.problems.Gymnasium(Echo, max_steps=limit, workers=1, options=options)
    np.testing.assert_allclose(ne.evaluate(models_for(task), task), 5)


def test_a_generation_shares_its_episodes_on_any_worker():
    gymnasium.register("Echo-v0", lambda: Echo(SPACES["box"]))
    task = ne.problems.Gymnasium("Echo-v0", workers=2)
    clones = models_for(task)[np.zeros(6, int)]
    first, second = (ne.evaluate(clones, task, jax.random.key(seed)).tolist() for seed in (0, 1))
    assert len(set(first)) == len(set(second)) == 1 < len({*first, *second})
    assert ne.evaluate(clones, task.replace(workers=1)).tolist() == first


@pytest.mark.slow
def test_cart_pole_is_solved_and_filmed(tmp_path):
    task = ne.problems.Gymnasium("CartPole-v1", 2, max_steps=200)
    result = ne.run(ne.NEAT(population_size=60), task, 40, target_fitness=195)
    assert result.stop_reason == "target"
    env = gymnasium.make("CartPole-v1", max_episode_steps=200)
    assert np.mean([play(result.best, env, seed) for seed in range(30)]) > 185
    pytest.importorskip("pygame")
    for each in (task, ne.problems.Gymnasium(lambda: gymnasium.make("CartPole-v1"), max_steps=200)):
        film = ne.plot.film(result, each, tmp_path / "film.gif", seed=3)
        assert film.num_steps == play(result.best, env, 3)
        assert seconds_of(tmp_path / "film.gif") == pytest.approx(film.num_steps / 50, abs=0.05)


def seconds_of(path):
    with Image.open(path) as gif:
        assert gif.n_frames > 1
        return sum(gif.seek(n) or gif.info["duration"] for n in range(gif.n_frames)) / 1000


def test_a_film_of_double_pole_lasts_as_long_as_its_episode(tmp_path):
    task = ne.problems.DoublePole()
    model = models_for(task)[0]
    film = ne.plot.film(model, task, tmp_path / "poles.gif")
    assert film.num_steps == 1 + ne.evaluate(model, task)
    assert seconds_of(tmp_path / "poles.gif") == pytest.approx(0.02 * film.num_steps, abs=0.03)
    assert "data:image/gif;base64,R0lGOD" in film._repr_html_()


@pytest.mark.slow
def test_the_command_reaches_gymnasium(capsys, tmp_path):
    pytest.importorskip("pygame")
    flags = "--population", 8, "--generations", 2, "--episodes", 1, "--workers", 1, "--film"
    flags += "--max-steps", 5
    status, printed, _ = command(
        capsys, "run", "--problem", "FrozenLake-v1", *flags, "--out", tmp_path
    )
    assert (status, "Gymnasium('FrozenLake-v1', episodes=1, max_steps=5)" in printed) == (0, True)
    assert (tmp_path / "film.gif").read_bytes().startswith(b"GIF")
    status, _, errors = command(capsys, "run", "--problem", "Nothing-v0")
    assert (status, errors.count("\n")) == (1, 1)


def test_the_older_protocol_and_a_whole_reset_are_named():
    class Old(Echo):
        def step(self, action):
            return super().step(action)[:4]

    with pytest.raises(ValueError, match="terminated, truncated"):
        ne.problems.Gymnasium(lambda: Old(SPACES["box"])).fit_scaling()
    model = models_for(ne.problems.Gymnasium(lambda: Echo(SPACES["box"])))[0]
    with pytest.raises(ValueError, match="observation alone"):
        model.act(model.initial_state(), Echo(SPACES["box"]).reset())


def test_each_wrong_door_names_the_right_one():
    env = gymnasium.make("CartPole-v1")

    def fitness(network, key, generation):
        env.reset(seed=0)
        return env.step(jnp.argmax(network(jnp.ones(4))))[1]

    with pytest.raises(TypeError, match=r"ne\.PythonObjective"):
        ne.run(GASP, ne.Objective(fitness, 4, 2), 1)
    for given in (env, Echo, lambda: env):
        with pytest.raises(ValueError, match=r"ne\.problems\.Gymnasium"):
            ne.problems.Control(given)
    with pytest.raises(ValueError, match="lambda: gymnasium"):
        ne.problems.Gymnasium(env)
    with pytest.raises(ValueError, match="Text space"):
        ne.problems.Gymnasium(lambda: Echo(spaces.Text(3)))


class Unseeded(Echo):
    """Ignores its seed, as many homemade environments do."""

    def reset(self, seed=None, options=None):
        return super().reset()


@pytest.mark.slow
def test_a_checkpoint_keeps_a_scaling_that_random_play_would_not_repeat(tmp_path):
    task = ne.problems.Gymnasium(lambda: Unseeded(spaces.Box(0, 9, (2,))), episodes=1, workers=1)
    first, later = (ne.run(GASP, task, n, checkpoint=tmp_path / "run.npz") for n in (2, 3))
    assert later.num_generations == 3
    assert later.scaling == first.scaling != task.fit_scaling()


class Jittery(gymnasium.Wrapper):
    """Plays a random action, and adds a random observation to the reward."""

    def step(self, action):
        observation, reward, *rest = self.env.step(self.env.action_space.sample())
        return observation, reward + self.observation_space.sample()[0], *rest


def test_one_seed_gives_one_run_where_a_wrapper_samples_its_spaces():
    def make():
        inner = Jittery(gymnasium.make("Pendulum-v1", max_episode_steps=3))
        return gymnasium.wrappers.RescaleAction(inner, np.float32(0), np.float32(1))

    task = ne.problems.Gymnasium(make, 1, workers=1)
    models = models_for(task)
    assert models.scaling == task.fit_scaling()
    first, again, other = (ne.evaluate(models, task, jax.random.key(n)) for n in (0, 0, 1))
    assert len({*first.tolist(), *again.tolist()}) == 1
    assert first[0] != other[0]


def test_a_wrapper_can_seed_what_it_draws_as_it_is_made():
    class Biased(gymnasium.ActionWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.action_space.seed(np.random.randint(2**31))
            self.bias = self.action_space.sample()

        def action(self, action):
            return self.bias

    task = ne.problems.Gymnasium(
        lambda: Biased(gymnasium.make("Pendulum-v1")), 1, max_steps=3, workers=1
    )
    models = models_for(task)
    assert models.scaling == task.fit_scaling()
    np.testing.assert_array_equal(ne.evaluate(models, task), ne.evaluate(models, task))


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("name", "observation"),
    [("whole box", [1, 2, 3]), ("box", np.ones(5)), ("discrete", 7), ("dict", {"a": [0.5]})],
)
def test_an_observation_that_does_not_fit_its_space_is_named(name, observation, scale):
    class Misfit(Echo):
        def step(self, action):
            return observation, 0.0, False, False, {}

    task = ne.problems.Gymnasium(lambda: Misfit(SPACES[name]), workers=1, scale=scale)
    with pytest.raises(ValueError, match="does not fit the environment's observation_space"):
        ne.evaluate(models_for(task), task)
