"""What is measured in each generation."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import Pytree, static

COLUMNS = (
    "generation",
    "best_fitness",
    "mean_fitness",
    "test_fitness",
    "diversity",
    "num_species",
    "best_hidden",
    "mean_hidden",
    "mean_links",
    "num_nonfinite",
)


class Ancestry(Pytree, tag="ancestry"):
    """Each genome's figures [P], and the `parents` [P, 2] of the next generation's."""

    fitness: Any
    num_hidden: Any
    num_links: Any
    parents: Any


class Records(Pytree, tag="records"):
    """One generation's figures or, with a leading axis, those of many. See `COLUMNS` and `Info`."""

    best_fitness: Any
    mean_fitness: Any
    diversity: Any
    best_hidden: Any
    mean_hidden: Any
    mean_links: Any
    num_nonfinite: Any
    recorded: dict[str, Any]  # by the functions in `record=`
    observed: dict[str, Any]  # by the problem
    overflows: dict[str, Any]
    species_ids: Any
    species_sizes: Any
    by_width: bool = static()
    metrics: dict[str, Any] = dataclasses.field(default_factory=dict)  # by the algorithm
    test_fitness: Any = None
    ancestry: Ancestry | None = None
    solved: Any = None  # by the best genome, where the problem has a goal

    def __post_init__(self) -> None:
        names = [*COLUMNS, *self.recorded, *self.observed, *self.metrics]
        names += ["solved"] * (self.solved is not None)
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the history would have two columns named {twice[0]!r}")

    def with_species(self, convert: Callable[[Any], Any]) -> "Records":
        """With a function of the species' arrays, which are most of the bytes."""
        ids, sizes = jax.tree.map(convert, (self.species_ids, self.species_sizes))
        return self.replace(species_ids=ids, species_sizes=sizes)

    def reach(self, target_fitness: Any) -> Any:
        """Whether a generation has a fitness that high, or has solved its task."""
        at_target = self.best_fitness >= target_fitness
        return at_target if self.solved is None else at_target | self.solved

    @property
    def num_generations(self) -> int:
        """The length of the leading axis."""
        return len(self.best_fitness)


def mean_over_generations(values: np.ndarray, counts: Any) -> Any:
    """Of the entries that count. It adds in order, so that a stack's padding changes no bit."""
    totals = np.where(counts, values, 0).cumsum(axis=-1, dtype=np.float64)[..., -1]
    with np.errstate(invalid="ignore"):
        return totals / np.sum(counts, axis=-1)
