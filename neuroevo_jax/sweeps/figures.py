"""The figures in a study's table, worked out for a stack of runs at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from neuroevo_jax.core.pytree import take
from neuroevo_jax.results import history
from neuroevo_jax.results.records import mean_over_generations
from neuroevo_jax.results.repertoire import qd_score
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.results.verdict import winners

# A run has these as soon as it is saved, and the other figures once it has finished.
PROGRESS = ("generations", "evaluations", "seconds")


def _species(stack: ResultStack) -> dict[str, Any]:
    ids, is_alive = stack.records.species_ids, stack.records.species_sizes > 0
    is_new = is_alive.copy()  # to its slot; only those need sorting
    is_new[:, 1:] &= ~is_alive[:, :-1] | (ids[:, 1:] != ids[:, :-1])
    runs = np.flatnonzero(is_new) // is_new[0].size
    pairs = np.unique(runs << 32 | ids[is_new].astype(np.uint32))
    created = np.bincount(pairs >> 32, minlength=len(ids))
    memberships = is_alive.reshape(len(ids), -1).sum(axis=1)
    return {
        "species_created": created,
        "mean_lifespan": memberships / np.where(created, created, np.nan),
    }


def _hypervolumes(stack: ResultStack) -> np.ndarray:
    volumes, fresh = stack.last(stack.records.metrics["hypervolume"]), stack.verdict.objectives
    volumes = volumes.astype(np.float64)
    for row in () if fresh is None else np.flatnonzero(~np.isnan(fresh).all(axis=(1, 2))):
        volumes[row] = stack.result(int(row), None).hypervolume
    return volumes


def _fresh(stack: ResultStack, best: Any) -> tuple[Any, Any]:
    if (fresh := stack.verdict.fresh) is not None:
        return fresh.mean, fresh.standard_error
    return np.where(stack.stationary, best, np.nan), np.where(stack.stationary, 0, np.nan)


def lowest_floor(stacks: Iterable[ResultStack]) -> float:
    """Of the runs' QD scores, which can only be compared from one floor."""
    floors = (stack.kept["elites"].floor for stack in stacks if stack.kept)
    return min((np.nan_to_num(each, nan=np.inf).min() for each in floors), default=np.inf)


def _repertoires(stack: ResultStack, floor: float) -> dict[str, Any]:
    elites, fresh = stack.kept["elites"], stack.verdict.elite_fitness
    return {
        "coverage": elites.num_filled / elites.fitness.shape[1],
        "qd_score": qd_score(elites.fitness if fresh is None else fresh, floor),
        "qd_floor": np.full(len(stack.seed), floor),
    }


def figures(stack: ResultStack, algorithm: Any, floor: float = 0) -> dict[str, np.ndarray]:
    """Each run's figures by column. `algorithm` has the shape of the runs' own."""
    records, verdict, was_scored = stack.records, stack.verdict, stack.was_scored
    sizes = winners(verdict)[0]
    best, when = take(
        (verdict.front.fitness, verdict.front.generation), (np.arange(len(sizes)), sizes)
    )
    measured = {"diversity": records.diversity} | records.recorded | records.metrics
    measured = {name: rows for name, rows in measured.items() if rows.ndim == 2}
    errors = {part: getattr(verdict, f"{part}_error") for part in ("train", "test")}
    errors = {part: error for part, error in errors.items() if error is not None}
    is_finite = was_scored & np.isfinite(records.best_fitness)
    columns = {
        "best_fitness": best,
        "mean_best_fitness": mean_over_generations(records.best_fitness, is_finite),
        "final_fitness": stack.last(records.best_fitness),
        **{f"{part}_error": error for part, error in errors.items()},
    }
    if (tested := verdict.tested) is not None:
        columns |= {"test_fitness": tested.mean, "test_standard_error": tested.standard_error}
    if getattr(algorithm, "has_tradeoffs", stack.tradeoffs is not None):
        del measured["hypervolume"]
        if getattr(algorithm, "reference", None):  # or else each run has its own
            columns["hypervolume"] = _hypervolumes(stack)
    if "elites" in (stack.kept or {}):
        del measured["qd_score"], measured["coverage"]
        columns |= _repertoires(stack, floor)
    observed = {name: rows for name, rows in records.observed.items() if rows.ndim == 2}
    columns |= {name: stack.last(rows).astype(np.float64) for name, rows in observed.items()}
    columns |= {"best_generation": when, "best_hidden": sizes}
    columns |= {
        f"mean_{n}": mean_over_generations(rows, was_scored) for n, rows in measured.items()
    }
    if records.species_sizes is not None and records.species_sizes.shape[-1]:
        columns |= _species(stack)
    for name in ("mean_fitness", "mean_hidden", "mean_links"):
        measured[name] = getattr(records, name)
    for name, rows in measured.items():
        columns.setdefault(f"final_{name}", stack.last(rows))
    columns |= dict(
        zip(PROGRESS, (stack.generations, stack.num_evaluations, stack.seconds), strict=True)
    )
    columns["fresh_fitness"], columns["fresh_standard_error"] = _fresh(stack, best)
    texts = {f"{part}_metric": getattr(verdict, f"{part}_metric") for part in errors}
    return (
        {name: history.wide(values) for name, values in columns.items()}
        | {"stop_reason": stack.stop_reason.astype(object)}
        | {name: np.array([text], object).repeat(len(sizes)) for name, text in texts.items()}
    )
