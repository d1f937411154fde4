"""The functions in `record=`, and the figures that every run takes of a generation."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax import diversity
from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.core import sums
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.selection import finite_or_worst
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.results.records import COLUMNS, Ancestry

Measure = Callable[..., Any]
Measures = tuple[tuple[str, Measure], ...]
Record = Mapping[str, Measure | str] | Iterable[Measure | str] | Measure | str


def name_measures(record: Record) -> Measures:
    """The functions in a user's `record=`, each with the name of its column."""
    pairs: list[tuple[Any, Any]]
    if isinstance(record, Mapping):
        pairs = list(record.items())
    else:
        measures = [record] if callable(record) or isinstance(record, str) else record
        pairs = [(getattr(m, "__name__", str(m)), m) for m in measures]
    pairs = [(name, getattr(diversity, m) if m in diversity.__all__ else m) for name, m in pairs]
    taken = set(COLUMNS)
    for name, measure in pairs:
        if not callable(measure) or not isinstance(name, str):
            raise ValueError(
                f"record takes functions of a population, or {', '.join(diversity.__all__)}; "
                f"got {measure!r}"
            )
        if name in taken:
            raise ValueError(
                f"the history already has a column {name!r}; record={{name: function}}"
            )
        taken.add(name)
    return tuple(pairs)


def _call(measure: Measure, population: Genome, evaluation: Evaluation) -> Any:
    """A second parameter gets the fitness or, if it is called `evaluation`, all of that."""
    _, *others = inspect.signature(measure).parameters.values()
    offered = {"fitness": evaluation.fitness, "evaluation": evaluation}
    if by_name := {p.name: offered[p.name] for p in others if p.name in offered}:
        return measure(population, **by_name)
    needed = [p for p in others if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    return measure(population, evaluation.fitness) if needed else measure(population)


def record(measures: Measures, population: Genome, evaluation: Evaluation) -> dict[str, Any]:
    """What the user's functions say about a generation."""
    return {name: jnp.asarray(_call(each, population, evaluation)) for name, each in measures}


def ancestry(population: Genome, evaluation: Evaluation, info: Info) -> Ancestry:
    """What a line of descent needs of a generation."""
    if info.parents is None:
        raise ValueError("lineage needs an algorithm that reports Info.parents")
    return Ancestry(evaluation.fitness, population.num_hidden, population.num_links, info.parents)


def figures(num_hidden: Array, fitness: Array) -> dict[str, Array]:
    """The records of a generation that need no count of its links."""
    finite, ranked_last = jnp.isfinite(fitness), finite_or_worst(fitness)
    return {
        "best_fitness": jnp.where(finite.any(), ranked_last.max(), jnp.nan),
        "mean_fitness": sums.masked_mean(fitness, finite),
        "best_hidden": num_hidden[ranked_last.argmax()],
        "mean_hidden": sums.mean(num_hidden),
        "num_nonfinite": (~finite).sum(dtype=jnp.int32),
    }


def reported(info: Info) -> dict[str, Any]:
    """The records that come from the algorithm."""
    metrics = {name: jnp.asarray(value) for name, value in info.metrics.items()}
    if info.tradeoffs is not None:
        metrics["hypervolume"] = info.tradeoffs.hypervolume
    names = "overflows", "species_ids", "species_sizes", "by_width"
    return {name: getattr(info, name) for name in names} | {"metrics": metrics}
