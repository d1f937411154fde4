"""Compile whole generations for an H100 on a machine without one; count memory, launches and bytes.

Loops and switches that depend on data are counted by running the same generation, in the same form,
on the CPU. Nothing is run on a card, so this says nothing about speed. Needs `jax-cuda13-plugin`
and `jax-cuda13-pjrt` at jaxlib's version, `ptxas` on the PATH, and the `control` extra.
"""

import argparse
from unittest import mock

import jax
import numpy as np
from gpu_traffic import traffic
from jax.experimental import topologies
from trip_counts import TripCounter

import neuroevo_jax as ne
from neuroevo_jax.core.platform import COMPILER_OPTIONS, forced_form
from neuroevo_jax.genomes.graph import markings
from neuroevo_jax.loop import drivers
from neuroevo_jax.loop.experiment import make_experiment
from neuroevo_jax.loop.flight import Flight
from neuroevo_jax.loop.progress import Limits, Progress

# An H100 SXM with 80 GB, as XLA describes a card.
CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 1024,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_warp": 32,
    "threads_per_core_limit": 2048,
    "threads_per_block_limit": 1024,
    **{f"thread_dim_limit_{axis}": n for axis, n in zip("xyz", (1024, 1024, 64), strict=True)},
    **{
        f"block_dim_limit_{axis}": n
        for axis, n in zip("xyz", (2**31 - 1, 65535, 65535), strict=True)
    },
    **{f"{part}_version": '"13.0.0"' for part in ("driver", "runtime", "compile_time_toolkit")},
    "cub_version": '"3.1.2"',
    "name": '"NVIDIA H100 80GB HBM3"',
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
}
TARGET = (
    f'platform_name: "CUDA" device_description_str: {CARD["name"]} '
    "dnn_version_info { major: 9 minor: 12 } "
    f"gpu_device_info {{ {' '.join(f'{key}: {value}' for key, value in CARD.items())} }}"
)
# These two query a real card. A card would sort with CUB, which takes a little more scratch.
WITHOUT_A_CARD = {"xla_gpu_enable_cub_radix_sort": False, "xla_gpu_enable_triton_gemm": False}


def state_after(generations, algorithm, experiment):
    flight = Flight(experiment, [Progress(algorithm, 0, Limits(100))], jax.devices(), [None])
    while flight.generation < generations:
        flight.advance(1)
    return flight.states()[0]


def memory(compiled):
    """The bytes that a card needs."""
    sizes = compiled.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes


def without_pairs():
    """For counting: a CPU would hold all the pairs of genes that a card compares in registers."""
    return mock.patch.object(markings, "_shared_by_pairs", markings._shared_by_look_up)


def report(name, algorithm, problem, mesh, start=None):
    """The first generation or, from `start`, the fourth, by when its species have formed."""
    experiment = make_experiment(problem, start=start)
    state = state_after(0 if start is None else 3, algorithm, experiment)
    arguments = experiment.constants(algorithm), state, np.int32(1)
    on_card = jax.NamedSharding(mesh, jax.P())
    shapes = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=on_card), arguments
    )
    counter = TripCounter()
    with forced_form("gpu"):
        with counter.installed(counting=True), without_pairs():
            jax.block_until_ready(jax.jit(drivers.advance)(*arguments))
        with counter.installed(counting=False), jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            lowered = jax.jit(drivers.advance, donate_argnums=1).lower(*shapes)
            compiled = lowered.compile(COMPILER_OPTIONS | WITHOUT_A_CARD)
    launches, moved = traffic(compiled.as_text(), counter.trips, counter.shares)
    hidden = state.algorithm.population.num_hidden
    print(
        f"| {name} | {hidden.mean():.1f} ({hidden.max()}) | {launches:,.0f} | "
        f"{moved / len(hidden) / 1e3:,.0f} | {memory(compiled) / 1e9:.2f} |",
        flush=True,
    )


def grown(problem, is_enough):
    """A thousand genomes from a real run."""
    return ne.run(ne.NEAT(population_size=1000), problem, 1000, callback=is_enough).population


def gasp(mesh):
    rows, _ = ne.datasets.simulated_building()
    report("GASP, 100,000, first", ne.GASP(population_size=100_000), rows, mesh)


def neat(mesh):
    rows, algorithm = ne.datasets.simulated_building()[0], ne.NEAT(population_size=100_000)
    report("NEAT, 100,000, first", algorithm, rows, mesh)
    start = grown(rows, lambda result: result.genomes.num_hidden.max() >= 10)
    report("NEAT, 100,000, grown to 10 nodes", algorithm, rows, mesh, start)


def control(mesh):
    task, algorithm = ne.problems.Control("CartPole-v1"), ne.NEAT(population_size=10_000)
    report("NEAT on CartPole, 10,000, first", algorithm, task, mesh)
    start = grown(task, lambda result: result.num_generations == 30)
    report("NEAT on CartPole, 10,000, after 30 generations", algorithm, task, mesh, start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["gasp", "neat", "control"])
    jax.config.update("jax_platforms", "cpu")
    topology = topologies.get_topology_desc(platform="cuda", target_config=TARGET, topology="1x1x1")
    print(f"JAX {jax.__version__}; 1,400 rows of 14 inputs, or 16 episodes")
    print("| Genomes | Mean (most) hidden nodes | Launches | kB a genome | Memory, GB |")
    for part in parser.parse_args().parts:
        {"gasp": gasp, "neat": neat, "control": control}[part](
            topologies.make_mesh(topology, (1,), ("card",))
        )
