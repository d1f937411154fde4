"""Setting rows aside so that they say something about rows not yet seen."""

from typing import NamedTuple

import numpy as np

from neuroevo_jax.core.settings import check_choice
from neuroevo_jax.problems import Classification, Regression

KINDS = ("auto", "blocks", "random")
_SERIAL_CORRELATION = 0.2


class Split(NamedTuple):
    """Row numbers, in their order, and how they were chosen."""

    kept: np.ndarray
    aside: np.ndarray
    kind: str  # "blocks" or "random"
    reason: str


def _choose_kind(targets: np.ndarray) -> tuple[str, str]:
    steps = np.diff(targets, axis=0)
    if targets.shape[1] == 1 and ((steps >= 0).all() or (steps <= 0).all()):
        return "random", "the rows are sorted by the target"
    centred = targets - targets.mean(axis=0)
    spread = np.maximum((centred**2).sum(axis=0), 1e-300)
    correlation = ((centred[1:] * centred[:-1]).sum(axis=0) / spread).max()
    found = f"the target's correlation from one row to the next is {correlation:.2f}"
    if correlation > max(_SERIAL_CORRELATION, 3 / np.sqrt(len(targets))):
        return "blocks", f"{found}, so random rows would leak their neighbours"
    return "random", found


def _blocks(rows: np.ndarray, number: int, num_blocks: int) -> np.ndarray:
    """`number` of the rows: the last ones, or the middles of `num_blocks` equal stretches."""
    if num_blocks == 1:
        return rows[len(rows) - number :]
    parts = zip(
        np.array_split(rows, num_blocks), np.array_split(rows[:number], num_blocks), strict=True
    )
    return np.concatenate([part[(len(part) - len(few)) // 2 :][: len(few)] for part, few in parts])


def split_rows(
    problem: Regression | Classification, share: float, kind: str, seed: int, num_blocks: int
) -> Split:
    """Set `share` of the rows aside; in a classification, that share of each class."""
    everything = np.arange(len(problem.x))
    if isinstance(problem, Classification):
        numbers = problem.class_numbers(problem.classes)
        targets = np.eye(len(problem.classes), dtype=np.float32)[numbers]
        groups = [everything[numbers == number] for number in range(targets.shape[1])]
    else:
        targets, groups = problem.y, [everything]
    reason = "as asked"
    if check_choice("split", kind, KINDS) == "auto":
        kind, reason = _choose_kind(targets)
    random, parts = np.random.default_rng(seed), []
    for rows in groups:
        number = min(int(np.ceil(share * len(rows) - 1e-9)), len(rows) - 1)
        at_random = random.permutation(rows)[:number]
        parts.append(_blocks(rows, number, num_blocks) if kind == "blocks" else at_random)
    aside = np.sort(np.concatenate(parts))
    return Split(np.setdiff1d(everything, aside), aside, kind, reason)


def subset(problem: Regression | Classification, rows: np.ndarray) -> Regression | Classification:
    """The problem on some of its rows."""
    if isinstance(problem, Classification):
        return problem.replace(x=problem.x[rows], labels=[problem.labels[row] for row in rows])
    return problem.replace(x=problem.x[rows], y=problem.y[rows])
