"""A result in a few lines of words."""

from typing import Any

import numpy as np

from neuroevo_jax.core.words import network_size
from neuroevo_jax.genomes.base import Genome

_STOP_NOTES = {
    "target": ", reached its target",
    "patience": ", stopped improving",
    "max_seconds": ", ran out of time",
    "callback": ", stopped by the callback",
    "interrupted": ", interrupted",
}


def _winner(result: Any) -> dict[str, str]:
    verdict, when = result.judged, f"generation {result.best_generation}"
    if not verdict.is_chosen:
        return {"best network": "not chosen yet, since fitness is noisy"}
    rows = {}
    if result.noisy and np.isfinite(result.fresh_fitness):
        rows["fresh fitness"] = f"{result.fresh}, from {when}"
    elif np.isfinite(result.best_fitness):
        rows["best fitness"] = f"{result.best_fitness:.6g} in {when}"
    if (games := verdict.tournament) is not None:
        rows = {"winner": f"from {when}, by a tournament of {(games.generations > 0).sum()}"}
    elif verdict.is_unsure:
        rows["fresh fitness"] = "unknown: the problem may hold luck, and has no redraw"
    elif result.noisy and np.isnan(result.fresh_fitness):
        rows["fresh fitness"] = "unknown: the run broke off, so its top score is partly luck"
    if result.fresh.num_nonfinite:
        rows["failures"] = f"{result.fresh.num_nonfinite} fresh keys gave no finite fitness"
    if result.moving and np.isfinite(result.best_fitness):
        rows["mean best"] = f"{result.mean_best_fitness:.6g} over all generations"
    if np.isfinite(result.best_fitness) and isinstance(result.champions.genomes, Genome):
        rows["best network"] = network_size(result.best)
    if result.tradeoffs is not None:
        rows["pareto"] = f"{len(result.pareto_objectives)} non-dominated models"
    if "elites" in (result.kept or {}):
        rows["repertoire"] = repr(result.repertoire)
    if result.train_error is not None:
        rows["train error"] = f"{result.train_error:.6g} ({result.train_metric})"
    if result.test_error is not None:
        rows["test error"] = f"{result.test_error:.6g} ({result.test_metric})"
    return rows | ({} if verdict.tested is None else {"test fitness": str(verdict.tested)})


def summary(result: Any) -> str:
    """What printing it shows."""
    rows = {
        "generations": f"{result.num_generations}{_STOP_NOTES.get(result.stop_reason, '')}",
        **_winner(result),
        "speed": f"{result.evaluations_per_second:,.0f} evaluations a second",
    }
    heading = f"Result of {result.algorithm!r}, seed {result.seed}"
    return "\n".join([heading, *(f"  {name:14}{text}" for name, text in rows.items())])
