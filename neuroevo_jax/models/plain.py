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
