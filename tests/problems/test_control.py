from types import SimpleNamespace

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from support import random_matrices

gymnax = pytest.importorskip("gymnax", reason='needs pip install ".[control]"')


def episode(model, name, seed):
    """One episode's return, stepped as a user would."""
    env, params = gymnax.make(name)
    observation, state = env.reset(jax.random.key(seed), params)
    memory, total, done = model.initial_state(), 0.0, False
    while not done:
        memory, action = model.act(memory, observation)
        observation, state, reward, ended, cut, _ = env.step(
            jax.random.key(0), state, action, params
        )
        total, done = total + float(reward), ended or cut
    return total


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [ne.NEAT(), ne.GASP()], ids=repr)
def test_balances_cartpole_on_fresh_episodes(algorithm, tmp_path):
    problem = ne.problems.Control("CartPole-v1")
    result = ne.run(algorithm, problem, 40)
    result.best.save(tmp_path / "net.npz")
    model = ne.load(tmp_path / "net.npz")
    assert ne.evaluate(model, problem, result.best_key) == result.best_fitness == 500
    assert [episode(model, "CartPole-v1", seed) for seed in range(3)] == [500] * 3


@pytest.mark.slow
def test_continuous_actions_and_shared_episodes():
    problem = ne.problems.Control("Pendulum-v1", episodes=4)
    result = ne.run(ne.NEAT(recurrent=True), problem, 60)
    assert result.history.best_fitness[-10:].mean() > result.history.mean_fitness[0] + 500
    actions = result.best.predict(100 * np.random.default_rng(0).normal(size=(50, 3)))
    assert 1.9 < np.abs(actions).max() <= 2
    clones = result.best[None][np.zeros(3, int)]
    assert np.ptp(ne.evaluate(clones, problem)) < 1e-2


@pytest.mark.parametrize("settings", [{"environment": "Cart"}, {"params": {"mass": 1}}])
def test_mistakes_list_the_choices(settings):
    with pytest.raises(ValueError, match=r"CartPole-v1|gravity"):
        ne.problems.Control(**{"environment": "CartPole-v1"} | settings)


@pytest.mark.slow
def test_observations_are_scaled_and_a_checkpoint_keeps_its_scaling(tmp_path, monkeypatch):
    problem, path = ne.problems.Control("MountainCar-v0", episodes=4), tmp_path / "run.npz"
    scaling = problem.fit_scaling()
    assert 0.005 < scaling.inputs.scale[1] < 0.07  # the speed is within 0.07
    assert problem.replace(scale=False).fit_scaling().inputs is None
    ne.run(ne.AdaptiveGASP(), problem, 5, checkpoint=path)
    monkeypatch.setattr(ne.problems.Control, "fit_scaling", None)
    result = ne.run(ne.AdaptiveGASP(), problem, 10, checkpoint=path)
    assert result.best.scaling == scaling
    assert episode(result.best, "MountainCar-v0", 0) > -200


class Slide(ne.Pytree):
    obs: dict
    reward: jax.Array
    done: jax.Array
    info: dict


class Slider:
    """Brax's protocol: a point is pushed along a line, and falls off beyond 1."""

    action_size, episode_length = 1, 12

    def reset(self, key):
        place = jax.random.uniform(key, (1,), minval=0.2, maxval=0.21)
        return Slide({"place": place, "gap": 1 - place}, 0.0, 0.0, {"steps": 0})

    def step(self, state, action):
        state.info["steps"] += 1
        place = state.obs["place"] + 0.3 * action
        done = (abs(place[0]) > 1).astype("float32")
        return Slide({"place": place, "gap": 1 - place}, 1 - place[0] ** 2, done, state.info)


def test_an_environment_with_the_protocol_of_brax():
    task, env = ne.problems.Control(Slider(), episodes=1), Slider()
    assert task.arity == (2, 1)
    models = ne.Model(ne.MatrixGenome(*random_matrices(0, 8, 2)), task.fit_scaling(), task.schema)
    first_key = jax.random.split(jax.random.split(jax.random.key(0), 1)[0], 13)[0]
    totals, lengths = np.zeros(8), set()
    for index in range(8):
        model, state = models[index], env.reset(first_key)
        while not state.done and state.info["steps"] < 12:
            state = env.step(state, model.act(model.initial_state(), state.obs)[1])
            totals[index] += state.reward
        lengths.add(state.info["steps"])
    assert min(lengths) < max(lengths) == 12
    np.testing.assert_allclose(ne.evaluate(models, task), totals, atol=1e-4)


def scores_of(task):
    genomes = ne.MatrixGenome(*random_matrices(0, 8, *task.arity), task.arity[1])
    return ne.evaluate(ne.Model(genomes, schema=task.schema), task)


class Playground(Slider):
    """Pays 1 for a step with the last step's action, and 100 for one with another."""

    def __init__(self, done_at=99, **config):
        self._config, self.done_at = SimpleNamespace(**config), done_at

    def reset(self, key):
        return Slide(np.zeros(1, "float32"), 0.0, 0.0, {"action": np.float32([9])})

    def step(self, state, action):
        reward = 1 + 99 * (action[0] != state.info["action"][0]).astype("float32")
        done = (state.obs[0] + 1 == self.done_at).astype("float32")
        return Slide(state.obs + 1, reward, done, {"action": action})


@pytest.mark.parametrize(("done_at", "total"), [(99, 4 * 100 + 8), (5, 2 * 100 + 3)])
def test_playgrounds_actions_are_repeated(done_at, total):
    scores = scores_of(ne.problems.Control(Playground(done_at, action_repeat=3), episodes=1))
    assert scores.max() == total  # a network that ignores its input gets less


def test_playgrounds_warp_back_end_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match='"impl": "jax"'):
        ne.problems.Control(Playground(impl="warp"))


class Countdown:
    """gymnax's protocol, with a `step` that has `num_flags` values for the episode's end."""

    default_params = SimpleNamespace(replace=lambda: None)

    def __init__(self, num_flags):
        self.num_flags = num_flags

    def action_space(self, params):
        return SimpleNamespace(n=2)

    def reset(self, key, params):
        return np.float32([7]), np.float32([7])

    def step(self, key, state, action, params):
        return state - 1, state - 1, 2.0, *[state[0] == 1] * self.num_flags, {}


def test_gymnaxs_step_may_have_one_flag_for_the_end():
    assert scores_of(ne.problems.Control(Countdown(1), 1, max_steps=20)).tolist() == [14] * 8
    with pytest.raises(ValueError, match="got 4 values"):
        scores_of(ne.problems.Control(Countdown(0), 1))


@pytest.mark.parametrize("where", ["reset", "step"])
def test_an_observation_that_is_longer_than_its_space_is_refused(where):
    spaces = gymnax.environments.spaces

    class Longer(Countdown):
        def observation_space(self, params):
            return spaces.Dict({"left": spaces.Box(0, 7, (1,))})

        def reset(self, key, params):
            return np.float32([7] * (1 + (where == "reset"))), np.float32([7])

        def step(self, key, state, action, params):
            observation, *rest = super().step(key, state, action, params)
            return observation.repeat(2), *rest

    with pytest.raises(ValueError, match=f"{where} gives .* 2 values.*observation_space has 1"):
        ne.run(ne.GASP(), ne.problems.Control(Longer(1), 1), 1)


@pytest.mark.parametrize("name", ["FrozenLake-misc", "Catch-bsuite"])
def test_discrete_observations_and_grids_fit_their_spaces(name):
    assert ne.problems.Control(name).arity[0] in (1, 50)
