"""Checking that workers score a genome as the process that started them does."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# The function from what a simulator returns to its numbers [N].
Numbers = Callable[[Any], np.ndarray]

# Of one distribution, so many draws all lie to one side of as many others once in 300 million.
_NUM_DRAWS = 16
# Sums in float32 differ by so much with the number of threads, of which a worker has one.
_ROUNDING = 1e-6


def _apart(ours: np.ndarray, theirs: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """For each column of [draws, N], whether all of one side lie above all of the other."""
    sides = np.where(np.isnan([ours, theirs]), -np.inf, [ours, theirs])
    return (sides.min(axis=1) > sides.max(axis=1)[::-1] + margin).any(axis=0)


def _margin(own: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """A score near zero is a sum of larger terms, so the usual size of a score counts too."""
    sizes = np.abs([own, *(each for each in others if each.shape == own.shape)])
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    return _ROUNDING * np.maximum(sizes[0], np.median(sizes, axis=0))


def check(
    pair: tuple[Any, Any],
    again: Callable[[], tuple[Any, Any]],
    generation: Sequence[Any],
    numbers: Numbers,
) -> None:
    """Refuse workers whose score for a genome is not this process's. `pair` has ours, then theirs.

    A simulator with unseeded randomness never repeats a score. So the genome is scored `again` in
    both, until the two ranges of scores overlap, which takes two or three pairs if all is well.
    """
    ours, theirs = [numbers(pair[0])], [numbers(pair[1])]
    if np.array_equal(ours, theirs, equal_nan=True):
        return
    margin = _margin(ours[0], [numbers(score) for score in generation])
    while len({each.shape for each in ours + theirs}) == 1:
        if not _apart(np.array(ours), np.array(theirs), margin).any():
            return
        if len(ours) == _NUM_DRAWS:
            break
        for side, score in zip((ours, theirs), again(), strict=True):
            side.append(numbers(score))
    raise ValueError(
        f"a genome scores {pair[0]!s:.200} in this process and {pair[1]!s:.200} in a worker, so "
        "the simulator reads something that workers do not get, such as a setting in an installed "
        "package or in an object that cannot be copied; set it inside the function, or pass "
        "workers=1"
    )
