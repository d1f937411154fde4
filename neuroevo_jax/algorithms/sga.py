"""The standard genetic algorithm that Foo, Goh and Li compare GASP with."""

from jax import Array

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.matrix import MatrixState, RankedAlgorithm


class SGA(RankedAlgorithm):
    """GASP's operators and rates in one pool, with parents cut at half the narrower one.

    It takes the settings of `GASP` that are not about species. Its history still counts the
    genomes of each hidden count as a species, for comparison.
    """

    def next_state(
        self, key: Array, state: MatrixState, fitness: Array
    ) -> tuple[MatrixState, Info]:
        return self.one_pool(key, state, fitness)
