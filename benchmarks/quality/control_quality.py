"""What default NEAT reaches on LunarLander-v3 (the `gymnasium` extra), or on Brax's Hopper."""

import argparse
import time

import jax
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine


def lunar_lander(seed):
    import gymnasium

    task, env = ne.problems.Gymnasium("LunarLander-v3"), gymnasium.make("LunarLander-v3")
    result = ne.run(
        ne.NEAT(), task, 1000, seed, target_fitness=200, max_seconds=540, progress=False
    )

    def play(episode):
        (observation, _), state = env.reset(seed=episode), result.best.initial_state()
        total, ends = 0.0, ()
        while not any(ends):
            state, action = result.best.act(state, observation)
            observation, reward, *ends, _ = env.step(action)
            total += reward
        return total

    return result, lambda: np.mean([play(episode) for episode in range(100)])


def hopper(seed):
    from brax import envs

    task = ne.problems.Control(envs.get_environment("hopper", backend="spring"), episodes=2)
    result = ne.run(ne.NEAT(), task, 1000, seed, max_seconds=240, progress=False)
    many = task.replace(episodes=100)
    return result, lambda: ne.evaluate(result.best, many, jax.random.key(1))


if __name__ == "__main__":
    tasks = {"lunar-lander": lunar_lander, "hopper": hopper}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments = parser.parse_args()
    print(describe_machine())
    print("| Seed | Generations | Seconds | Mean of 100 fresh episodes | Hidden nodes |")
    for seed in arguments.seeds:
        started = time.perf_counter()
        result, measure = tasks[arguments.task](seed)
        figures = result.num_generations, time.perf_counter() - started, measure()
        print(
            "| {} | {} | {:.0f} | {:.0f} | {} |".format(seed, *figures, result.best_hidden),
            flush=True,
        )
