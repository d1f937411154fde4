"""MAP-Elites beside pyribs, at equal evaluations and with the same vectorised fitness.

Needs `pip install ribs`. pyribs evolves the weights of a fixed network with 8 tanh nodes.
"""

import argparse
import time
import timeit

import jax
import jax.numpy as jnp
import numpy as np

import neuroevo_jax as ne

SIZE, CELLS, HIDDEN = 500, (50, 50), 8


def arm(network, key=None, generation=None):
    """As `ne.problems.Arm`."""
    bends = jnp.tanh(network(jnp.linspace(-1, 1, 20)[:, None]))
    headings = jnp.pi * jnp.cumsum(bends)
    tip = jnp.stack([jnp.cos(headings).mean(), jnp.sin(headings).mean()])
    return ne.Evaluation(1 - bends.std(), behaviour=tip)


def pendulum(network, key=None, generation=None):
    """Swing with little torque. The behaviour is the mean place of the pendulum's tip."""

    def step(state, _):
        angle, speed = state
        tip = jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        torque = jnp.tanh(network(jnp.append(tip, speed / 8))[0])
        speed = jnp.clip(speed + 0.05 * (15 * tip[0] + 12 * torque), -8, 8)
        return (angle + 0.05 * speed, speed), (tip, torque**2)

    tips, efforts = jax.lax.scan(step, (jnp.float32(jnp.pi), jnp.float32(0)), length=100)[1]
    return ne.Evaluation(1 - efforts.mean(), behaviour=tips.mean(axis=0))


TASKS = {"Arm": (arm, 1, 1), "Pendulum": (pendulum, 3, 1)}
BOUNDS = [(-1, 1), (-1, 1)]


def ours(search, task, generations, seed):
    result = ne.run(search, ne.Objective(*task), generations, seed)
    score = jax.jit(lambda genomes: ne.evaluate(genomes, ne.Objective(*task), details=True))
    genomes = result.population.genome
    scoring = min(timeit.repeat(lambda: jax.block_until_ready(score(genomes)), number=1, repeat=20))
    found = result.repertoire
    return found.qd_score, found.coverage, result.seconds / generations, scoring


def large():
    """A generation of 100,000 genomes on the simulated building, with 100,000 cells and without."""
    train = ne.datasets.simulated_building()[0]
    x, y = np.float32(train.x[:100]), np.float32(train.y[:100])

    def fitness(network, key, generation):
        outputs = network(x)
        return ne.Evaluation(-jnp.mean((outputs - y) ** 2), behaviour=jnp.tanh(outputs[:2, 0]))

    for plain in (ne.AdaptiveGASP(population_size=10**5), ne.NEAT(population_size=10**5)):
        searches = (
            plain,
            ne.MapElites(plain, BOUNDS, (400, 250)),
            ne.MapElites(plain, BOUNDS, 10**5),
        )
        each = [
            ne.run(search, ne.Objective(fitness, 14, 1), 20).seconds / 20 for search in searches
        ]
        print(f"{plain}: {each[0]:.2f} s, a grid {each[1] / each[0]:.2f} times that,", end=" ")
        print(f"a Voronoi tessellation {each[2] / each[0]:.2f}", flush=True)


def _fixed_network(task):
    fitness, num_inputs, num_outputs = task
    cut = (num_inputs + 1) * HIDDEN

    def score(weights):
        first, second = weights[:cut].reshape(-1, HIDDEN), weights[cut:].reshape(-1, num_outputs)
        return fitness(lambda x: jnp.tanh(x @ first[:-1] + first[-1]) @ second[:-1] + second[-1])

    return jax.jit(jax.vmap(score)), cut + (HIDDEN + 1) * num_outputs


def _scheduler(name, size, seed):
    from ribs import archives, emitters, schedulers

    shape = {"solution_dim": size, "dims": CELLS, "ranges": BOUNDS, "seed": seed}
    kept = archives.GridArchive(**shape)
    if name != "CMA-MAE":
        first = np.random.default_rng(seed).normal(0, 0.5, (SIZE, size))
        line = emitters.IsoLineEmitter(
            kept,
            iso_sigma=name,
            line_sigma=0.2,
            initial_solutions=first,
            batch_size=SIZE,
            seed=seed,
        )
        return schedulers.Scheduler(kept, [line]), kept
    soft = archives.GridArchive(**shape, learning_rate=0.01, threshold_min=0.0)
    settings = {"ranker": "imp", "selection_rule": "mu", "restart_rule": "basic", "sigma0": 0.5}
    each = [
        emitters.EvolutionStrategyEmitter(
            soft, x0=np.zeros(size), batch_size=SIZE // 10, seed=10 * seed + number, **settings
        )
        for number in range(10)
    ]
    return schedulers.Scheduler(soft, each, kept), kept


def theirs(name, task, generations, seed):
    """`name` is "CMA-MAE", or the deviation of Iso+LineDD's Gaussian step."""
    score, size = _fixed_network(task)
    (scheduler, kept), seconds = _scheduler(name, size, seed), []
    for _ in range(generations):
        started = time.perf_counter()
        solutions, asked = scheduler.ask(), time.perf_counter()
        found, scored = jax.device_get(score(solutions)), time.perf_counter()
        scheduler.tell(found.fitness, found.behaviour)
        seconds.append((time.perf_counter() - started, scored - asked))
    return kept.stats.qd_score, kept.stats.coverage, *np.mean(seconds[2:], axis=0)


GRAPHS = ne.MapElites(ne.NEAT(population_size=SIZE), BOUNDS, CELLS)
MATRICES = ne.MapElites(ne.AdaptiveGASP(population_size=SIZE), BOUNDS, CELLS)
CONTENDERS = {
    "`MapElites(NEAT())`": (ours, GRAPHS),
    "The same with `improver_rate=0`": (ours, GRAPHS.replace(improver_rate=0)),
    "`MapElites(AdaptiveGASP())`": (ours, MATRICES),
    "The same, with `improver_rate=0`": (ours, MATRICES.replace(improver_rate=0)),
    "pyribs, Iso+LineDD with a step of 0.01": (theirs, 0.01),
    "pyribs, Iso+LineDD with a step of 0.1": (theirs, 0.1),
    "pyribs, CMA-MAE": (theirs, "CMA-MAE"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--generations", type=int, default=400)
    options = parser.parse_args()
    print("| Task | | QD score | Coverage | ms a generation | Of those, the fitness |")
    for title, task in TASKS.items():
        for name, (run, what) in CONTENDERS.items():
            runs = [run(what, task, options.generations, seed) for seed in range(options.seeds)]
            score, coverage, whole, part = np.median(runs, axis=0)
            cells = f"{score:,.0f}", f"{coverage:.1%}", f"{1e3 * whole:.2f}", f"{1e3 * part:.2f}"
            print("|", " | ".join([title, name, *cells]), "|", flush=True)
    large()
