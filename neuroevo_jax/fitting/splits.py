"""Setting rows aside so that they say something about rows not yet seen."""

from typing import NamedTuple

import numpy as np

from neuroevo_jax.core.settings import check_choice
from neuroevo_jax.problems import Classification, Regression

Rows = Regression | Classification
KINDS = ("auto", "blocks", "random")
_SERIAL_CORRELATION = 0.2
# Rows that recur this often on average are cases and not copies, unless many and finely measured.
_MAX_COPIES, _MIN_CASES = 4, 16


class Split(NamedTuple):
    """Row numbers, in their order, and how they were chosen."""

    kept: np.ndarray
    aside: np.ndarray
    kind: str  # "blocks" or "random"
    reason: str


def _choose_kind(targets: np.ndarray) -> tuple[str, str]:
    steps = np.diff(targets, axis=0)
    is_grouped = steps.any(axis=1).sum() < len(np.unique(targets, axis=0)) <= len(targets) / 2
    if is_grouped or (targets.shape[1] == 1 and ((steps >= 0).all() or (steps <= 0).all())):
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


def targets_of(problem: Rows) -> np.ndarray:
    """y, or an indicator [rows, classes] of each label."""
    if isinstance(problem, Regression):
        return problem.y
    return np.eye(len(problem.classes), dtype=np.float32)[problem.class_numbers(problem.classes)]


def by_value(problem: Rows) -> np.ndarray:
    """Row numbers in an order that depends on the rows alone, and not on where they stand."""
    return np.lexsort([*targets_of(problem).T, *problem.x.T])


def originals(problem: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are no copy of an earlier one, and for each row its place among those.

    In a table of a few cases that recur, equal rows are observations of their own.
    """
    table = np.column_stack([np.nan_to_num(problem.x, nan=np.inf), targets_of(problem)])
    _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    measured = [
        x for x in table[first, : problem.x.shape[1]].T if len(np.unique(x)) > len(first) / 2
    ]
    is_continuous = len(first) >= _MIN_CASES and any((x != x.round(1)).any() for x in measured)
    if is_continuous or (measured and len(table) < _MAX_COPIES * len(first)):
        return np.sort(first), first.argsort().argsort()[inverse.ravel()]
    return np.arange(len(table)), np.arange(len(table))


def split_rows(
    problem: Rows, share: float, kind: str, seed: int, num_blocks: int, fold: int = 0
) -> Split:
    """Set `share` of the rows aside; in a classification, that share of each class.

    Which rows are drawn at random does not depend on their order. Copies stay together. Each
    further `fold` sets the next rows aside.
    """
    first, places = originals(problem)
    if len(first) < len(places):
        split = split_rows(subset(problem, first), share, kind, seed, num_blocks, fold)
        is_aside = np.isin(places, split.aside)
        return split._replace(kept=np.flatnonzero(~is_aside), aside=np.flatnonzero(is_aside))
    targets, reason = targets_of(problem), "as asked"
    if check_choice("split", kind, KINDS) == "auto":
        kind, reason = _choose_kind(targets)
    order = everything = np.arange(len(problem.x))
    if kind == "random":
        order = np.random.default_rng(seed).permutation(by_value(problem))
    masks = targets.T > 0 if isinstance(problem, Classification) else [everything >= 0]
    parts = []
    for rows in (order[mask[order]] for mask in masks):
        number = min(int(np.ceil(share * len(rows) - 1e-9)), len(rows) - 1)
        rows = np.roll(rows, -fold * (number // num_blocks if kind == "blocks" else number))
        parts.append(_blocks(rows, number, num_blocks) if kind == "blocks" else rows[:number])
    aside = np.sort(np.concatenate(parts))
    return Split(np.setdiff1d(everything, aside), aside, kind, reason)


def subset(problem: Rows, rows: np.ndarray) -> Rows:
    """The problem on some of its rows."""
    own = {
        "x": problem.x[rows],
        "weights": None if problem.weights is None else problem.weights[rows],
    }
    if isinstance(problem, Classification):
        return problem.replace(**own, labels=[problem.labels[row] for row in rows])
    return problem.replace(**own, y=problem.y[rows])
