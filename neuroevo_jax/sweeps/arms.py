"""The arms of a sweep: algorithms by name."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from neuroevo_jax.algorithms import Algorithm, Islands, Novelty, Pareto
from neuroevo_jax.core.settings import flat_settings, label
from neuroevo_jax.loop.experiment import check_algorithm
from neuroevo_jax.storage.archive import Unknown

Arms = Mapping[str, Algorithm] | Iterable[Algorithm] | Algorithm


def _unique(pairs: Iterable[tuple[str, Algorithm]]) -> dict[str, Algorithm]:
    arms: dict[str, Algorithm] = {}
    for name, algorithm in pairs:
        check_algorithm(f"arm {name!r}", algorithm)
        if name in arms:
            raise ValueError(f"the arm {name!r} is given twice")
        arms[name] = algorithm
    if not arms:
        raise ValueError("a sweep needs at least one arm")
    return arms


def _kind(algorithm: Any) -> str:
    """The class's name, with that of any algorithm which it must be given."""
    name = type(algorithm).__name__
    return (
        f"{name}({_kind(algorithm.algorithm)})"
        if isinstance(algorithm, Islands | Pareto | Novelty)
        else name
    )


def name_arms(arms: Arms) -> dict[str, Algorithm]:
    """`arms` as a dict. Arms without names are called by their class, or their settings too."""
    if isinstance(arms, Mapping):
        return _unique((str(name), algorithm) for name, algorithm in arms.items())
    listed = list(arms) if isinstance(arms, Iterable) else [arms]
    by_class = len(set(map(_kind, listed))) == len(listed)
    return _unique((_kind(each) if by_class else repr(each), each) for each in listed)


def _label(value: Any) -> Any:
    """A setting's value as a name or a table shows it."""
    return value if value is None or np.isscalar(value) else label(value)


def grid(algorithms: Arms, **settings: Iterable[Any]) -> dict[str, Algorithm]:
    """An arm for every combination of the settings' values, named like "mutation_rate=0.01".

    Args:
        algorithms: One algorithm or several, whose other settings the arms keep.
        **settings: The values to try for each setting.
    """
    bases = name_arms(algorithms)
    for name, values in settings.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ValueError(f"{name} needs a list of values to try, got {values!r}")
        for base in bases.values():
            known = list(flat_settings(base))
            if name not in known:
                raise ValueError(f"{type(base).__name__} has no {name}; it has {', '.join(known)}")

    listed = {name: list(values) for name, values in settings.items()}

    def shown(name: str, place: int, value: Any) -> str:
        """Functions may have the same name, and are then told apart by their place in the list."""
        if isinstance(value, float):
            return f"{name}={value:.10g}"
        is_twin = not np.isscalar(value) and list(map(label, listed[name])).count(label(value)) > 1
        return f"{name}={_label(value)}" + f" {place + 1}" * is_twin

    def arm(base: str, places: tuple[int, ...]) -> tuple[str, Algorithm]:
        chosen = dict(zip(listed, places, strict=True))
        algorithm = bases[base].replace(**{name: listed[name][i] for name, i in chosen.items()})
        parts = [shown(name, place, getattr(algorithm, name)) for name, place in chosen.items()]
        return ", ".join(parts if len(bases) == 1 and parts else [base, *parts]), algorithm

    combinations = list(itertools.product(*(range(len(values)) for values in listed.values())))
    return _unique(arm(base, places) for base in bases for places in combinations)


def shown_settings(algorithm: Algorithm | Unknown) -> dict[str, Any]:
    """An arm's settings as a table shows them."""
    if isinstance(algorithm, Unknown):
        return {name: _label(value) for name, value in algorithm.flat_fields().items()}
    return {name: _label(setting.value) for name, setting in flat_settings(algorithm).items()}


def varied_settings(arms: Mapping[str, Algorithm]) -> list[str]:
    """The settings that have more than one value among the arms that have them."""
    values: dict[str, set[Any]] = {}
    for algorithm in arms.values():
        for name, value in shown_settings(algorithm).items():
            values.setdefault(name, set()).add(value)
    return [name for name, seen in values.items() if len(seen) > 1 and name != "algorithm"]
