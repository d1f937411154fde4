"""A generation's stages, each compiled on its own so that it can be timed."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from neuroevo_jax.algorithms import GASP, NEAT
from neuroevo_jax.diversity import set_union
from neuroevo_jax.problems import Problem
from neuroevo_jax.problems.evaluation import evaluate
from neuroevo_jax.runtime.compiling import kernel

STAGES = ("evaluation", "selection", "crossover", "mutation", "speciation", "diversity")


class _Stages(dict[str, Callable[[], Any]]):
    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Keep the call under `name`, and return its result for the next stage."""
        self[name] = functools.partial(kernel(function), *arguments)
        return jax.block_until_ready(self[name]())


def _gasp(stages: _Stages, gasp: GASP, population: Any, fitness: Any) -> None:
    def select(key: Any, fitness: Any, grouped: Any, layout: Any) -> Any:
        parents = gasp.sample(key, grouped, layout, layout)
        return parents, gasp.mates_or_strangers(key, parents, layout), gasp.survivors(key, fitness)

    key, operators = jax.random.key(0), gasp.operators
    ranked = kernel(gasp.survivors)(key, fitness)
    grouped, layout = stages.add("speciation", gasp.speciate, population, ranked)
    parents, mates, _ = stages.add("selection", select, key, fitness, grouped, layout)
    children = stages.add("crossover", operators.join_halves, key, population, parents, mates)
    stages.add("mutation", operators.mutate, key, children, jnp.ones(len(children), bool))


def _neat(stages: _Stages, neat: NEAT, state: Any, fitness: Any) -> None:
    key, population, operators = jax.random.key(0), state.population, neat.operators
    species, slots, _ = stages.add("speciation", neat.speciate, state.species, population)
    _, chosen = stages.add("selection", neat.select, key, species, slots, fitness)

    def recombine(operators: Any, key: Any, population: Any, chosen: Any) -> Any:
        children = operators.cross(key, population, chosen.parents, chosen.mates)
        return operators.add_difference(children, population, *chosen.steps)

    children = stages.add("crossover", recombine, operators, key, population, chosen)
    stages.add("mutation", operators.mutate, key, children, ~chosen.is_elite)


def stage_calls(
    algorithm: GASP | NEAT, state: Any, problem: Problem
) -> dict[str, Callable[[], Any]]:
    """A call for each of `STAGES`, on the population in the algorithm's `state`."""
    stages = _Stages()
    fitness = stages.add("evaluation", evaluate, state.population, problem)
    stages.add("diversity", set_union, state.population)
    if isinstance(algorithm, GASP):
        _gasp(stages, algorithm, state.population, fitness)
    else:
        _neat(stages, algorithm, state, fitness)
    return {name: stages[name] for name in STAGES}
