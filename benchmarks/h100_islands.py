"""Compile a run of islands for eight H100s: each card's memory, and the bytes that they exchange.

Nothing is run. It needs what `h100_compile.py` does.
"""

import functools

import jax
import numpy as np
from gpu_traffic import exchanged
from h100_compile import TARGET, WITHOUT_A_CARD, memory
from jax.experimental import topologies

import neuroevo_jax as ne
from neuroevo_jax.core.platform import COMPILER_OPTIONS, forced_form
from neuroevo_jax.core.pytree import num_bytes
from neuroevo_jax.core.tiling import DEVICE_AXIS
from neuroevo_jax.loop import drivers
from neuroevo_jax.loop.experiment import make_experiment


def compiled(function, mesh, *arguments, **options):
    program = functools.partial(function, layout=drivers.Layout(mesh=mesh, dealt=True))
    return jax.jit(program, **options).lower(*arguments).compile(COMPILER_OPTIONS | WITHOUT_A_CARD)


def report(total, num_islands, mesh):
    def on_every_card(array):
        return jax.ShapeDtypeStruct(
            array.shape, array.dtype, sharding=jax.NamedSharding(mesh, jax.P())
        )

    algorithm = ne.Islands(ne.GASP(population_size=total // num_islands), num_islands)
    constants = make_experiment(ne.datasets.simulated_building()[0]).constants(algorithm)
    given = constants, np.zeros(2, np.uint32), np.int32(1)
    constants, seed, count = jax.tree.map(on_every_card, given)
    begin = compiled(drivers.laid_out_begin, mesh, constants, seed, None)
    state = begin.out_info
    advance = compiled(drivers.laid_out_advance, mesh, constants, state, count, donate_argnums=1)
    sizes = num_bytes(state) / mesh.size, memory(begin), memory(advance)
    print(
        f"| {total:,} | {num_islands} | {' | '.join(f'{size / 1e9:.2f}' for size in sizes)} "
        f"| {exchanged(advance.as_text()) / 1e3:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    cards = topologies.get_topology_desc(platform="cuda", target_config=TARGET, topology="1x1x8")
    print(f"JAX {jax.__version__}; 1,400 rows of 14 inputs")
    print("| Genomes | Islands | An eighth, GB | To begin | To evolve | kB exchanged |")
    with forced_form("gpu"):
        for total, num_islands in ((2_000_000, 64), (200_000_000, 64), (200_000_000, 8)):
            report(total, num_islands, jax.sharding.Mesh(np.array(cards.devices), DEVICE_AXIS))
