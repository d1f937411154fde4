"""The networks that `fit` starts from: random ones of many shapes, or an evolved front."""

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.algorithms import AdaptiveGASP, Algorithm, Pareto
from neuroevo_jax.core.pytree import take
from neuroevo_jax.fitting.training import Trainer
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.matrix.layered import LayeredGenome
from neuroevo_jax.genomes.matrix.stack import num_rows
from neuroevo_jax.loop.run import run
from neuroevo_jax.results.result import StopReason
from neuroevo_jax.runtime.compiling import kernel

POPULATION_SIZE, GENERATIONS = 40, 20
_STEPS_IN_A_GENERATION = 20
_NUM_WIDE = 3


def default_width(num_outputs: int) -> int:
    """The most nodes in a layer. Many classes need more, or the layer is their bottleneck."""
    return min(max(14, 4 * num_outputs), 64)


def shapes(max_hidden: int, max_layers: int) -> np.ndarray:
    """Widths [shapes, max_layers]: one layer of 1 to 6 nodes, a few wider, and deep ones."""
    wide = np.geomspace(6, max_hidden, _NUM_WIDE + 1).round().astype(int).tolist()
    found: list[tuple[int, ...]] = [
        (width,) for width in sorted({*range(1, 6), *wide}) if width <= max_hidden
    ]
    found += [(-(-max_hidden // 2),) * 2] * (max_layers > 1 and max_hidden > 1)
    found += [(max_hidden,) * depth for depth in range(2, max_layers + 1)]
    return np.array([np.pad(shape, (0, max_layers - len(shape))) for shape in found], np.int32)


@kernel
def _scaled(genomes: LayeredGenome, num_inputs: int) -> LayeredGenome:
    """Standard normal weights, made to give every node's total the same spread."""
    is_first = (genomes.row_layers == 0) & ~genomes.output_rows[:, 0]
    fan_in = jnp.where(is_first, num_inputs, genomes.fan_in).clip(1).astype("f4")
    return genomes.replace(weights=genomes.weights / fan_in[..., None] ** 0.5).tidied()


def random_networks(trainer: Trainer, widths: np.ndarray) -> Genome:
    """One with each of these `widths` [P, L], and no link from an input that is ignored."""
    arity, width = trainer.problem.arity, int(widths.max())
    shape = len(widths), num_rows(arity, widths.shape[1], width), width
    weights = np.zeros(shape, np.float32)
    # An ignored input draws no numbers, so the fit is that of a table without it.
    rows = np.setdiff1d(np.arange(shape[1]), np.flatnonzero(trainer.is_ignored))
    weights[:, rows] = np.random.default_rng(trainer.seed).normal(size=(shape[0], len(rows), width))
    genomes = LayeredGenome(weights, widths, arity[1], "tanh")  # type: ignore[arg-type]
    return jax.device_get(_scaled(genomes, int((~trainer.is_ignored).sum())))


def default_algorithm(population_size: int, max_hidden: int, max_layers: int) -> Algorithm:
    """What evolves the candidates when only `generations` is given: a front of size and error."""
    inner = AdaptiveGASP(
        population_size=population_size,
        max_hidden=max_hidden,
        max_layers=max_layers,
        initial_deviation=1.0,
        output_deviation=1.0,
    )
    return Pareto(inner, size="hidden")


def evolved_networks(
    trainer: Trainer, algorithm: Algorithm, generations: int, progress: bool | None
) -> Genome:
    """The best network of each size, from a run in which every genome also learns."""
    result = run(
        algorithm,
        trainer.for_evolution(),
        generations,
        trainer.seed,
        refine=_STEPS_IN_A_GENERATION,
        progress=progress,
    )
    if result.stop_reason == StopReason.INTERRUPTED:
        raise KeyboardInterrupt
    sizes = np.array(list(result.front_fitness))
    if algorithm.has_tradeoffs:
        sizes = np.intersect1d(sizes, result.pareto.genome.num_hidden)
    return jax.device_get(take(result.champions.genomes, sizes))
