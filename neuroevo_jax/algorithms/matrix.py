"""The base for algorithms that need the matrix genome's columns."""

from dataclasses import KW_ONLY
from typing import Any

from jax import Array

from neuroevo_jax.algorithms.genetic import GeneticAlgorithm, PopulationState
from neuroevo_jax.core.settings import part
from neuroevo_jax.genomes.matrix.operators import MatrixOperators


class MatrixState(PopulationState):
    """The genomes to score next."""

    history: Array | None = None  # with a window, each width's mean fitness so far
    donors: Any = None  # with a `donor_age`, those of earlier generations


class MatrixAlgorithm(GeneticAlgorithm):
    """A genetic algorithm whose operators are `MatrixOperators`."""

    _: KW_ONLY
    operators: MatrixOperators = part(MatrixOperators, MatrixOperators())

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> Any:
        return MatrixState(super().first_state(key, arity, start).population)
