"""Taking a part of a study, and joining two."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroevo_jax.core.settings import label
from neuroevo_jax.core.words import suggestion
from neuroevo_jax.storage.description import Description, describe
from neuroevo_jax.sweeps.arms import arms_of, shown_settings

if TYPE_CHECKING:
    from neuroevo_jax.sweeps.study import Study

_LIMITS = "generations", "patience", "max_seconds"


def places_in(known: Iterable[Any], wanted: Iterable[Any]) -> np.ndarray:
    """Where each of the `wanted` arms or seeds is among the `known`, or -1."""
    places = {each: place for place, each in enumerate(known)}
    return np.array([places.get(each, -1) for each in wanted], int)


def listed(values: Any) -> list[Any]:
    """One value or several."""
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def _is_among(shown: Any, wanted: Any) -> bool:
    """Whether a setting is one value, or one of several. Names round numbers, so this does too."""

    def equals(value: Any) -> bool:
        if isinstance(shown, float) and isinstance(value, float | np.floating):
            return math.isclose(type(value)(shown), value, rel_tol=1e-9)
        return bool(shown == (value if value is None or np.isscalar(value) else label(value)))

    return equals(wanted) or any(map(equals, listed(wanted)))


def _having(arms: dict[str, Any], setting: str, wanted: Any) -> list[str]:
    shown = {name: shown_settings(arm) for name, arm in arms.items()}
    values = {name: own[setting] for name, own in shown.items() if setting in own}
    if setting == "algorithm" and not values:
        return [name for each in listed(wanted) for name in arms_of(arms, each)]
    if not values:
        hint = suggestion(setting, sorted(set().union(*shown.values())))
        raise ValueError(f"no arm has the setting {setting!r}; {hint}")
    if not (names := [name for name, value in values.items() if _is_among(value, wanted)]):
        distinct = list(dict.fromkeys(values.values()))
        raise ValueError(f"no arm has {setting}={wanted!r}; they have {distinct[:20]}")
    return names


def selected(
    study: "Study", names: list[str], seeds: list[int], settings: dict[str, Any]
) -> "Study":
    """`Study.select`."""
    arms, seeds = {name: study.arms[name] for name in names}, list(dict.fromkeys(seeds))
    for setting, wanted in settings.items():
        arms = {name: arms[name] for name in _having(arms, setting, wanted)}
    if ((columns := places_in(study.seeds, seeds)) < 0).any():
        raise KeyError(f"the study has no seed {seeds[columns.argmin()]!r}")
    runs = study.runs.picked(places_in(study.arms, arms), columns)
    if not runs.of("is_planned").any():
        raise ValueError("select needs at least one run, and these arms and seeds have none")
    own_seeds, origin = tuple(study.seeds[column] for column in columns), study.origin.of_arms(arms)
    return study.replace(arms=arms, seeds=own_seeds, origin=origin, runs=runs.tidied())


def united(first: "Study", second: "Study") -> "Study":
    """The runs of both, unchecked. Of a run in both, the longer counts."""
    arms, seeds = first.arms | second.arms, tuple(dict.fromkeys(first.seeds + second.seeds))
    old, new = (
        study.runs.picked(places_in(study.arms, arms), places_in(study.seeds, seeds))
        for study in (first, second)
    )
    gain = new.of("generations") - old.of("generations")
    was_allowed_less = new.limits[:, 0] < old.limits[:, 0]
    is_taken = new.of("is_planned") & ((gain > 0) | ((gain == 0) & ~was_allowed_less))
    return second.replace(
        arms=arms,
        seeds=seeds,
        origin=first.origin.merged(second.origin),
        runs=old.merged(new, is_taken).tidied(),
        columns=tuple(dict.fromkeys(first.columns + second.columns)),
    )


def _description(study: "Study", arm: str | None) -> Description:
    """Of an arm, or of what all share."""
    if arm is None:
        return Description(study.origin.settings, frozenset(study.origin.defaults))
    return Description(study.origin.arms[arm], describe("", study.arms[arm]).defaults)


def _other_setting(first: "Study", second: "Study") -> str | None:
    for arm in [None, *(name for name in first.arms if name in second.arms)]:
        old, new = _description(first, arm), _description(second, arm)
        prefix, sides = "" if arm is None else f"arms.{arm}", ("in the first", "in the second")
        if difference := new.beside(old).differences(old.beside(new).texts, prefix, sides):
            return difference
    return None


def _other_code(first: "Study", second: "Study") -> str | None:
    part = first.origin.doubtful_code(second.origin)
    return part and (
        f"the code in {part}, or a value that it reads, is not known to be the same. If it is, use "
        "a.join(b, allow_code_change=True)"
    )


def _other_limit(both: "Study", *parts: "Study") -> str | None:
    """One that neither part mixed already."""
    num_odd = [study.runs.other_limits.any(axis=1).sum() for study in (both, *parts)]
    if num_odd[0] <= sum(num_odd[1:]):
        return None
    number, limit = np.argwhere(both.runs.other_limits)[0]
    arm, value = list(both.arms)[number // len(both.seeds)], both.runs.limits[number, limit]
    shown = f"{value:.15g}" if value < math.inf else None
    return f"only some runs of the arm {arm!r} had {_LIMITS[limit]}={shown}"


def joined(first: "Study", second: "Study", allow_code_change: bool) -> "Study":
    """`Study.join`."""
    both = united(first, second)
    if difference := (
        _other_setting(first, second)
        or (not allow_code_change and _other_code(first, second))
        or _other_limit(both, first, second)
    ):
        raise ValueError(f"these studies cannot be joined: {difference}")
    return both
