"""What a study's runs were made with, which tells whether other runs belong with them."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, Self

import jax

from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.sources import fingerprint
from neuroevo_jax.core.tracing import holds_user_code
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.results.continuation import CodeDigests
from neuroevo_jax.storage.description import Description

# For each argument that holds the user's code, the fingerprints that it has had.
Fingerprints = dict[str, tuple[str, ...]]


def has_code(value: Any) -> bool:
    """Whether a description of `value` leaves something out."""
    return holds_user_code(jax.tree.structure(value))


def fingerprints(**parts: Any) -> Fingerprints:
    """Of the arguments that hold the user's code, as it is now."""
    return {name: (fingerprint(part),) for name, part in parts.items() if has_code(part)}


class Origin(Pytree, tag="origin"):
    """Settings are texts by path, as in a `Description`.

    Attributes:
        settings: Those that all arms share.
        arms: Each arm's own.
        code: By arm, in a checkpoint.
        sources: By arm, but not for one from before format version 3.
        scaling: The runs', which a checkpoint goes on with.
        defaults: The paths of the `settings` that have theirs.
    """

    settings: dict[str, str]
    arms: dict[str, dict[str, str]]
    code: dict[str, CodeDigests]
    sources: dict[str, Fingerprints] = dataclasses.field(default_factory=dict)
    scaling: Scaling | None = static(default=None)
    defaults: tuple[str, ...] = static(default=())

    def of_arms(self, names: Any) -> Self:
        """Without the other arms."""
        by_arm = {field: getattr(self, field) for field in ("arms", "code", "sources")}
        return self.replace(
            **{f: {n: own[n] for n in names if n in own} for f, own in by_arm.items()}
        )

    def merged(self, later: "Origin") -> "Origin":
        """With the arms of both."""
        sources = self.sources | later.sources
        for arm in self.sources.keys() & later.sources.keys():
            old, new = self.sources[arm], later.sources[arm]
            sources[arm] = {part: tuple(sorted({*old.get(part, ()), *new[part]})) for part in new}
        return later.replace(
            arms=self.arms | later.arms, code=self.code | later.code, sources=sources
        )

    def difference(self, settings: Description, arms: Mapping[str, Description]) -> str:
        """How these settings, or those of an arm with the same name, differ; empty if none does."""
        shared = (name for name in self.arms if name in arms)
        of_arms = (arms[name].differences(self.arms[name], f"arms.{name}") for name in shared)
        return settings.differences(self.settings) or next(filter(None, of_arms), "")

    def _versions(self, part: str, arms: Any) -> set[tuple[str, ...]]:
        return {self.sources[arm].get(part, ()) for arm in arms}

    def doubtful_code(self, other: "Origin") -> str | None:
        """An argument whose code is not known to be the same in both."""
        shared = [name for name in self.arms if name in other.arms]
        if any(each.arms.keys() - each.sources.keys() for each in (self, other)):
            of_arms = {
                f"arms.{n}{path}": text for n in shared for path, text in self.arms[n].items()
            }
            return next(
                (p for p, text in (self.settings | of_arms).items() if text == "a function"), None
            )
        parts = {part for each in (self, other) for own in each.sources.values() for part in own}
        versions = {
            part: (self._versions(part, self.arms), other._versions(part, other.arms))
            for part in sorted(parts - {"algorithm"})
        } | {
            f"arms.{arm}": (self._versions("algorithm", [arm]), other._versions("algorithm", [arm]))
            for arm in shared
        }
        for part, sides in versions.items():
            if any(a != b and set(a).isdisjoint(b) for a, b in itertools.product(*sides)):
                return part
        return None
