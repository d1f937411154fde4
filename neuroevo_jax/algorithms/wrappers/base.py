"""The base for algorithms that stand around another."""

from typing import Any, ClassVar

from jax import Array

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.settings import part
from neuroevo_jax.genomes.base import Genome


class Wrapper(Algorithm):
    """Takes the settings of `algorithm` as its own. Its state holds that one's as `inner`.

    Attributes:
        algorithm: The algorithm inside. Its settings can be given here too.
    """

    algorithm: Any = part(Algorithm)

    population_size: ClassVar[Any] = property(lambda self: self.algorithm.population_size)  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if self.algorithm.is_outermost:
            inner = type(self.algorithm).__name__
            raise ValueError(f"{inner} cannot be inside {name}, or inside any other wrapper")

    def _refuse_twice(self, setting: str) -> None:
        if hasattr(self.algorithm, setting):
            raise ValueError(f"{type(self).__name__} cannot be inside itself")

    def _first_inner(self, key: Array, arity: tuple[int, int], start: Any) -> Any:
        return self.algorithm.init(key, *arity, **({} if start is None else {"start": start}))

    @property
    def ignores_offset(self) -> bool:
        return self.algorithm.ignores_offset

    @property
    def has_tradeoffs(self) -> bool:
        return self.algorithm.has_tradeoffs

    def for_fixed_fitness(self) -> Algorithm:
        inner = self.algorithm.for_fixed_fitness()
        return self if inner is self.algorithm else self.replace(algorithm=inner)

    def kept(self, state: Any) -> dict[str, Any]:
        return super().kept(state) or self.algorithm.kept(state.inner)

    def adopt(self, genomes: Any) -> Genome:
        return self.algorithm.adopt(genomes)

    def ask(self, state: Any) -> Genome:
        return self.algorithm.ask(state.inner)

    def with_population(self, state: Any, population: Any) -> Any:
        return state.replace(inner=self.algorithm.with_population(state.inner, population))
