"""The standard genetic algorithm that Foo, Goh and Li compare GASP with."""

from jax import Array

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.matrix import MatrixState, RankedAlgorithm
from neuroevo_jax.core import selection
from neuroevo_jax.core.random import split


class SGA(RankedAlgorithm):
    """GASP's operators and rates in one pool, with parents cut at half the narrower one.

    It takes the settings of `GASP` that are not about species. Its history still counts the
    genomes of each hidden count as a species, for comparison.
    """

    def next_state(
        self, key: Array, state: MatrixState, fitness: Array
    ) -> tuple[MatrixState, Info]:
        kill_key, sample_key, breed_key = split(key, 3)
        pool = selection.one_block(self.population_size)
        parents = self.sample(sample_key, self.survivors(kill_key, fitness), pool, pool)
        children = self.breed_pairs(breed_key, state.population, parents)
        return MatrixState(children), self.census(state.population.num_hidden)
