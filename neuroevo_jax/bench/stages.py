"""A generation's stages, each compiled on its own so that it can be timed."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from neuroevo_jax.algorithms import GASP, NEAT
from neuroevo_jax.core import selection
from neuroevo_jax.core.platform import Form, kernel
from neuroevo_jax.core.tiling import map_tiles
from neuroevo_jax.diversity import set_union
from neuroevo_jax.genomes.graph import variation
from neuroevo_jax.problems import Problem
from neuroevo_jax.problems.evaluation import evaluate

STAGES = ("evaluation", "selection", "crossover", "mutation", "speciation", "diversity")


class _Stages(dict[str, Callable[[], Any]]):
    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Keep the call under `name`, and return its result for the next stage."""
        self[name] = functools.partial(kernel(function), *arguments)
        return jax.block_until_ready(self[name]())


def _gasp(stages: _Stages, gasp: GASP, population: Any, fitness: Any) -> None:
    def speciate(num_hidden: Any, ranked: Any) -> Any:
        return selection.group(ranked, num_hidden[ranked] - gasp.min_hidden, gasp.num_widths)

    def select(key: Any, fitness: Any, grouped: Any, layout: Any) -> Any:
        return gasp.sample(key, grouped, layout, layout), gasp.survivors(key, fitness)

    key = jax.random.key(0)
    ranked = kernel(gasp.survivors)(key, fitness)
    grouped, layout = stages.add("speciation", speciate, population.num_hidden, ranked)
    parents, _ = stages.add("selection", select, key, fitness, grouped, layout)
    children = stages.add("crossover", gasp.cross, key, population, parents, layout)
    stages.add("mutation", gasp.mutate, key, children)


def _neat(stages: _Stages, neat: NEAT, form: Form, state: Any, fitness: Any) -> None:
    key, size = jax.random.key(0), neat.breeding_tile(form, state.population)

    def cross(key: Any, population: Any, *pairs: Any) -> Any:
        def on_tile(tile: Any) -> Any:
            parents = population[tile[0]], population[tile[1]]
            return variation.cross(form, key, *parents, neat.inherit_disabled_rate)

        return map_tiles(on_tile, pairs, size)

    def mutate(key: Any, *items: Any) -> Any:
        return map_tiles(lambda t: neat.grow(form, key, neat.mutate(key, *t), t[1]), items, size)

    species, slots, _ = stages.add("speciation", neat.speciate, state.species, state.population)
    parents, mates, elite, _ = stages.add("selection", neat.select, key, species, slots, fitness)[
        1:
    ]
    children = stages.add("crossover", cross, key, state.population, parents, mates)
    stages.add("mutation", mutate, key, children, ~elite)


def stage_calls(
    algorithm: GASP | NEAT, form: Form, state: Any, problem: Problem
) -> dict[str, Callable[[], Any]]:
    """A call for each of `STAGES`, on the population in the algorithm's `state`."""
    stages = _Stages()
    fitness = stages.add("evaluation", evaluate, state.population, problem)
    stages.add("diversity", set_union, state.population)
    if isinstance(algorithm, GASP):
        _gasp(stages, algorithm, state.population, fitness)
    else:
        _neat(stages, algorithm, form, state, fitness)
    return {name: stages[name] for name in STAGES}
