"""The standard genetic algorithm that Foo, Goh and Li compare GASP with."""

from jax import Array

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import PopulationState, RankedAlgorithm


class SGA(RankedAlgorithm, tag="sga"):
    """GASP's operators and rates in one pool, with parents cut at half the narrower one.

    It takes the settings of `GASP` that are not about species, and `operators` for any genome
    type. On matrix genomes its history counts each hidden count as a species, for comparison.
    """

    def next_state(
        self, key: Array, state: PopulationState, fitness: Array
    ) -> tuple[PopulationState, Info]:
        return self.one_pool(key, state, fitness)
