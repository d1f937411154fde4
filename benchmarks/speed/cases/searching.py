"""Whole runs of 20 generations. Unless a case says otherwise, they are on 1,400 rows."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import peers
from scipy.spatial import KDTree

import neuroevo_jax as ne
from cases import plain
from cases.common import CASES, GENERATIONS, Case, building, case, evolved, running
from neuroevo_jax.algorithms.wrappers.novelty import MAX_NEIGHBOURS

SIZE = 1000
DIVERSITY = ["hamming", "entropy", "neighbourhood", "centre_of_mass", "linguistic_complexity"]


def against_a_plain_ga(kind, num_hidden, scale):
    first = plain.random_layers(SIZE * scale, 14, num_hidden, 1)
    return (
        running(kind(population_size=SIZE * scale)),
        plain.evolving(plain.on_rows(building()), first, GENERATIONS),
    )


def against_sga(kind, num_others, scale):
    """`num_others(size)` is how many genomes the method must compare each genome with."""
    # Some score more genomes than their population's size.
    algorithm = kind(population_size=(size := SIZE * scale))
    first = jax.eval_shape(lambda key: algorithm.ask(algorithm.init(key, 14, 1)), jax.random.key(0))
    sga = running(ne.SGA(population_size=len(first)))
    if num_others is None:
        return running(algorithm), sga
    distances = plain.comparing(size, num_others(size), GENERATIONS)
    return running(algorithm), lambda: (sga(), distances())


def against_neat(change, options, scale):
    neat = ne.NEAT(population_size=SIZE * scale)
    return running(change(neat), **options), running(neat)


for name, kind in {
    "gasp": ne.GASP,
    "adaptive_gasp": ne.AdaptiveGASP,
    "neat": ne.NEAT,
    "dynneat": ne.DynNEAT,
    "hyperneat": ne.HyperNEAT,
}.items():
    build = functools.partial(against_a_plain_ga, kind, 8)
    CASES[name] = Case(f"`{kind.__name__}`, **1,000** genomes", "A GA in JAX, 8 nodes", build)

for name, (kind, num_others) in {
    "sharing": (ne.FitnessSharing, lambda size: size),
    "dynamic_sharing": (ne.DynamicSharing, lambda size: size + min(size // 5, 256)),
    "crowding": (ne.Crowding, None),
    "family_crowding": (ne.DeterministicCrowding, None),
    "conservation": (ne.SpeciesConservation, lambda size: 2 * min(size // 5, 256)),
    "species_de": (ne.SpeciesDE, lambda size: min(size // 10, 256)),
}.items():
    build = functools.partial(against_sga, kind, num_others)
    plain_way = "`SGA`" if num_others is None else "`SGA`, and its distances as a product"
    CASES[name] = Case(f"`{kind.__name__}`, **1,000** genomes", plain_way, build)

for name, (work, change, options) in {
    "pareto": ("`Pareto`", ne.Pareto, {}),
    "map_elites": ("`MapElites`", ne.MapElites, {}),
    "aggregations": (
        "Product nodes",
        lambda neat: neat.replace(aggregation=("sum", "product")),
        {},
    ),
    "callback": ("`callback=`", ne.NEAT.replace, {"callback": lambda so_far: False}),
    "lineage": ("`lineage=True`", ne.NEAT.replace, {"lineage": True}),
}.items():
    build = functools.partial(against_neat, change, options)
    CASES[name] = Case(f"{work}, **1,000** genomes", "`NEAT` without", build)


@case("`Novelty` in 8 dimensions, **1,000** genomes", "`NEAT`, and SciPy's k-d tree")
def novelty(scale):
    neat = ne.NEAT(population_size=SIZE * scale)
    points, without = np.random.default_rng(0).normal(size=(SIZE * scale, 8)), running(neat)

    def by_hand():
        for _ in range(GENERATIONS):
            KDTree(points[:MAX_NEIGHBOURS]).query(points, 16, workers=-1)
        return without()

    return running(ne.Novelty(neat, behaviour="outputs")), by_hand


@case("Three layers, **1,000** genomes", "A GA in JAX, three layers of 8")
def layers(scale):
    first = plain.random_layers(SIZE * scale, 14, 8, 8, 8, 1)
    return (
        running(ne.AdaptiveGASP(population_size=SIZE * scale, min_layers=3, max_layers=3)),
        plain.evolving(plain.on_rows(building()), first, GENERATIONS),
    )


@case("`Strategy`, **1,000** genomes", "evosax under `scan`")
def strategy(scale):
    from evosax.algorithms import Open_ES

    first, fitness = plain.random_layers(SIZE * scale, 14, 8, 1), plain.on_rows(building())
    theirs = Open_ES(SIZE * scale, jax.tree.map(lambda each: each[0], first))
    evolve = jax.jit(peers.evosax_loop(theirs, jax.vmap(lambda own: -fitness(own)), GENERATIONS))
    ours = running(ne.Strategy("Open_ES", population_size=SIZE * scale))
    return ours, lambda: evolve(jax.random.key(0), first)


@case("Ten times `max_hidden`, 100 generations of **1,000** genomes", "`NEAT` without")
def capacity(scale):
    neat = ne.NEAT(population_size=SIZE * scale)
    return tuple(running(neat.replace(max_hidden=most), generations=100) for most in (610, 61))


@case("**40** islands of 100", "One population of that size")
def islands(scale):
    each = ne.NEAT(population_size=100)
    # With the same rates, or the large population would grow other networks.
    rates = {name: each.in_use(name) for name in ("survival_rate", "donor_rate", "donor_age")}
    whole = ne.NEAT(population_size=4000 * scale, operators=ne.GraphOperators(), **rates)
    return running(ne.Islands(each, 40 * scale)), running(whole)


def with_activation(function, scale):
    """Against tanh, on networks of one structure."""
    rates = "add_node_rate", "add_link_rate", "delete_node_rate", "delete_link_rate", "enable_rate"
    neat = ne.NEAT(population_size=SIZE * scale, **dict.fromkeys(rates, 0))
    genome = evolved(hidden_activation="tanh").best.genome
    return tuple(
        running(neat.replace(hidden_activation=f), start=genome.replace(hidden_activation=f))
        for f in (function, "tanh")
    )


for name in ("silu", "gelu", "mish"):
    build = functools.partial(with_activation, getattr(jax.nn, name))
    CASES[name] = Case(f"`jax.nn.{name}` as the activation, **1,000** genomes", "`tanh`", build)


@case("Five diversity measures, **1,000** genomes", "`GASP` without")
def record(scale):
    gasp = ne.GASP(population_size=SIZE * scale)
    return running(gasp, record=DIVERSITY), running(gasp)


@case("`test=`, **1,000** genomes", "`NEAT` without")
def test(scale):
    neat = ne.NEAT(population_size=SIZE * scale)
    return running(neat, test=building(600)), running(neat)


@case("`checkpoint=`, **1,000** genomes", "`NEAT` without")
def checkpoint(scale):
    neat, path = ne.NEAT(population_size=SIZE * scale), Path("run.npz")

    def afresh():
        path.unlink(missing_ok=True)
        return running(neat, checkpoint=path)()

    return afresh, running(neat)


@case("`batch_size=256` of **20,000** rows, 1,000 genomes", "256 rows, then 128 genomes on all")
def batches(scale):
    rows, neat = building(20_000 * scale), ne.NEAT(population_size=SIZE)
    batched = ne.Regression(rows.x, rows.y, batch_size=256)
    on_few = running(neat, building(256), 100)
    return running(neat, batched, 100), lambda: ne.evaluate(on_few().population[:128], rows)


@case("Ask and tell in Python, **1,000** genomes", "`ne.run`")
def ask_and_tell(scale):
    neat, problem = ne.NEAT(population_size=SIZE * scale), building()

    def by_hand():
        state = neat.init(jax.random.key(0), 14, 1)
        for key in jax.random.split(jax.random.key(1), GENERATIONS):
            state, _ = neat.tell(key, state, ne.evaluate(neat.ask(state), problem))
        return state

    return by_hand, running(neat, problem)


@case("Recurrent `NEAT` on 32 sequences of 50 steps, **1,000** genomes", "A GA in JAX, 8 nodes")
def sequences(scale):
    x = np.random.default_rng(0).normal(size=(32, 50, 3)).astype("f4")
    y = 0.1 * x[..., :1].cumsum(axis=1)

    def fitness(layers):
        def step(state, row):
            state = jnp.tanh(plain.forward(layers[:1], jnp.hstack([row, state])))
            return state, plain.forward(layers[1:], state)

        outputs = jax.lax.scan(step, jnp.zeros((32, 8)), x.swapaxes(0, 1))[1]
        return -jnp.mean((outputs.swapaxes(0, 1) - y) ** 2)

    first = plain.random_layers(SIZE * scale, 11, 8, 1)
    ours = running(ne.NEAT(population_size=SIZE * scale, recurrent=True), ne.Regression(x, y))
    return ours, plain.evolving(fitness, first, GENERATIONS)
