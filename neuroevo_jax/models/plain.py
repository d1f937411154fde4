"""Genomes as networks in NumPy."""

from typing import Any

import jax
import numpy as np

from neuroevo_jax.genomes.activations import ACTIVATIONS, Choice
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.network import Wiring
from neuroevo_jax.host.network import PlainNetwork, PlainPopulation, Plan
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.runtime.compiling import kernel

# A plain network has a weight for every two nodes. Its values for a block of rows fit a cache.
_MAX_NODES, _ROWS_IN_A_BLOCK = 256, 2048


def is_small(genome: Genome) -> bool:
    """Whether NumPy is as quick on many rows as compiled code."""
    is_direct = not genome.recurrent and not hasattr(genome, "decoded")
    return is_direct and genome.max_hidden + genome.arity[1] <= _MAX_NODES


def in_blocks(network: PlainNetwork, x: np.ndarray) -> np.ndarray:
    """A feed-forward network's outputs for rows."""
    outputs = np.empty((len(x), network.num_outputs))
    for start in range(0, len(x), _ROWS_IN_A_BLOCK):
        block = slice(start, start + _ROWS_IN_A_BLOCK)
        outputs[block] = network(x[block])
    return outputs


def _function_and_gain(choice: Choice) -> tuple[Any, float]:
    return ACTIVATIONS[choice] if isinstance(choice, str) else (choice.steps, 1.0)


def _network(
    wiring: Wiring, arity: tuple[int, int], state_size: int, scaling: Scaling, schema: Schema
) -> PlainNetwork:
    choices = *wiring.hidden_activations(arity), *[wiring.output_activation] * arity[1]
    functions, gains = zip(*map(_function_and_gain, choices), strict=True)
    first, last = (each and (each.offset, each.scale) for each in (scaling.inputs, scaling.outputs))
    weights = np.asarray(wiring.weights[arity[0] + 1 :], float)
    codes = tuple(scaling.inputs.code_rows) if scaling.inputs and scaling.inputs.codes else ()
    plan = Plan(weights, functions, gains, arity[1], state_size, first, last, scaling.fill, codes)
    if set(kinds := wiring.kinds(arity)) != {("sum", 1)}:
        plan = plan._replace(kinds=tuple(kinds))
    return PlainNetwork(plan, schema.action_space, schema.spaces)


@kernel
def _decoded(genome: Any) -> Genome:
    return genome.decoded()


def expressed(genome: Genome) -> Genome:
    """The genomes of the networks themselves, on the host."""
    return jax.device_get(_decoded(genome) if hasattr(genome, "decoded") else genome)


def plain_population(population: Genome, scaling: Scaling, schema: Schema) -> PlainPopulation:
    """A network for each genome, from its wiring."""
    population = expressed(population)
    arity, state_size = population.arity, population[0].state_size
    wirings = (population[index].wiring() for index in range(len(population)))
    return PlainPopulation(
        _network(wiring, arity, state_size, scaling, schema) for wiring in wirings
    )
