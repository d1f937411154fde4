"""How well NEAT and DynNEAT solve problems, over seeds 0-19. Settings were tuned on 1000-1029."""

import jax
import numpy as np

import neuroevo_jax as ne


def runs(algorithm, problem, generations, **options):
    return ne.sweep({"arm": algorithm}, problem, generations, seeds=20, **options)["arm"]


def moving_targets():
    paper = ne.papers.dynneat_arms()
    arms = {f"{name}, paper's preset": paper[name] for name in ("NEAT", "DynNEAT")}
    arms["DynNEAT, defaults"] = ne.DynNEAT(population_size=300)
    print(f"{'300 genomes, 200 generations':30} static  rapid   lifespan on rapid")
    for name, algorithm in arms.items():
        static = runs(algorithm, ne.problems.StaticOptimum(), 200)
        rapid = runs(algorithm, ne.problems.RapidOptimum(), 200)
        last = np.mean([result.history.best_fitness.iloc[-1] for result in static])
        throughout = np.mean([result.mean_best_fitness for result in rapid])
        lifespan = np.mean([result.species.lifespan.mean() for result in rapid])
        print(f"{name:30} {last:.4f}  {throughout:.4f}  {lifespan:.1f}", flush=True)


def xor():
    rows = ne.Regression([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], scale=False)
    results = runs(ne.NEAT(), rows, 100, target_fitness=-1e-3)
    solved = [r.num_generations for r in results if np.abs(r.best(rows.x) - rows.y).max() < 0.1]
    print(f"XOR: {len(solved)} of 20 within 0.1, after a median {np.median(solved)} generations")


def memory():
    def delayed(seed):
        bits = np.random.default_rng(seed).choice([-1.0, 1.0], 201)
        return ne.Regression(bits[1:], bits[:-1], scale=False)

    for recurrent in (False, True):
        results = runs(ne.NEAT(recurrent=recurrent), delayed(0), 100, test=delayed(1))
        error = np.mean([result.test_error for result in results])
        print(f"Repeating the last input, {recurrent=}: test MSE {error:.2g}")


def cartpole():
    results = runs(ne.NEAT(), ne.problems.Control("CartPole-v1"), 50)
    fresh = ne.problems.Control("CartPole-v1", episodes=100)
    steps = np.array([ne.evaluate(r.best, fresh, jax.random.key(12345)) for r in results])
    print(f"CartPole, 50 generations, then 100 fresh episodes: {steps.mean():.1f} steps,", end=" ")
    print(f"all 500 in {(steps == 500).sum()} of 20 seeds, worst seed {steps.min():.1f}")


if __name__ == "__main__":
    moving_targets()
    xor()
    memory()
    cartpole()
