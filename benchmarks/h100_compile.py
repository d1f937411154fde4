"""Compile whole generations for an H100 on a machine without one; report memory and kernels.

Needs `jax-cuda13-plugin` and `jax-cuda13-pjrt` at jaxlib's version, and `ptxas` on the PATH.
Nothing is run, so this says nothing about speed.
"""

import re

import jax
import numpy as np
from jax.experimental import topologies

import neuroevo_jax as ne
from neuroevo_jax.core.platform import COMPILER_OPTIONS
from neuroevo_jax.loop import drivers, step
from neuroevo_jax.loop.experiment import make_experiment
from neuroevo_jax.problems.keys import seed_data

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


def report(algorithm, mesh):
    constants = make_experiment(ne.datasets.simulated_building()[0]).constants(algorithm)
    state = jax.eval_shape(step.begin, constants, seed_data(0), None)
    on_card = jax.NamedSharding(mesh, jax.P())
    arguments = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=on_card),
        (constants, state, np.int32(1)),
    )
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        lowered = jax.jit(drivers.advance, donate_argnums=1).lower(*arguments)
        compiled = lowered.compile(COMPILER_OPTIONS | WITHOUT_A_CARD)
    sizes, text = compiled.memory_analysis(), compiled.as_text()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    loops = re.findall(r".* while\(.*", text)
    counts = {
        "kernels": len(re.findall(r" (?:fusion|sort|custom-call)\(.*", text)),
        "loops in a generation": len(loops) - 1,
        "of them without a fixed trip count": sum("known_trip_count" not in s for s in loops) - 1,
        "conditionals": text.count(" conditional("),
        "host calls": len(re.findall(r"callback| (?:in|out)feed\(| send\(| recv\(", text)),
    }
    print(f"{algorithm!r}: {(held + sizes.temp_size_in_bytes) / 1e9:.2f} GB", end=" ")
    print(f"({held / 1e9:.2f} of state, {sizes.temp_size_in_bytes / 1e9:.2f} of scratch)")
    print("  " + ", ".join(f"{number} {name}" for name, number in counts.items()))


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    topology = topologies.get_topology_desc(platform="cuda", target_config=TARGET, topology="1x1x1")
    card = topologies.make_mesh(topology, (1,), ("card",))
    print(f"JAX {jax.__version__}, 14 inputs, 1,400 rows")
    report(ne.GASP(population_size=1_000_000), card)
    report(ne.NEAT(population_size=100_000), card)
