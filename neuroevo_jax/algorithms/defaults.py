"""Defaults that follow the population's size. docs/search.md has the measurements behind them."""

from typing import Any

from neuroevo_jax.core.settings import USUAL_SIZE, by_size, count, flat_settings, rate


def top_share(usual: float, growth: float) -> Any:
    """A share of the population whose members, past the usual size, grow with this power of it.

    With a fixed share, more genomes would never mean stronger selection.
    """
    return by_size(rate(usual), lambda size: usual * min(1, USUAL_SIZE / size) ** (1 - growth))


def donor_age(most: int) -> Any:
    """Only with many genomes is the way that they move more than chance."""
    return by_size(count(0, low=0), lambda size: min(size // (2 * USUAL_SIZE), most))


def as_saved(algorithm: Any, saved: Any) -> Any:
    """`algorithm`, which goes on from a checkpoint of `saved`, with the defaults that that had.

    Up to format version 2, all sizes had those of the usual size.
    """
    rules = {name: each.rule for name, each in flat_settings(algorithm).items() if each.rule}
    kept = {
        name: usual
        for name, rule in rules.items()
        if getattr(saved, name, None) == (usual := rule(USUAL_SIZE))
        and usual != rule(algorithm.population_size)
    }
    return algorithm.replace(**kept) if kept else algorithm
