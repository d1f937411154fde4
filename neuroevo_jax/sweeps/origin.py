"""What a study's runs were made with, which tells whether other runs belong with them."""

from collections.abc import Mapping
from typing import Any, Self

import jax

from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.sources import fingerprint
from neuroevo_jax.core.tracing import holds_user_code
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.results.continuation import CodeDigests
from neuroevo_jax.storage.description import Description


def has_code(value: Any) -> bool:
    """Whether a description of `value` leaves something out."""
    return holds_user_code(jax.tree.structure(value))


def fingerprints(parts: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """`Origin.sources` as they are now."""
    return {name: (fingerprint(part),) for name, part in parts.items() if has_code(part)}


class Origin(Pytree, tag="origin"):
    """Settings are texts by path, as in a `Description`.

    Attributes:
        settings: Those that all arms share.
        arms: Each arm's own.
        code: By arm, in a checkpoint.
        sources: For each argument that holds the user's code, the fingerprints that it has had.
            None up to format version 2.
        scaling: The runs', which a checkpoint goes on with.
    """

    settings: dict[str, str]
    arms: dict[str, dict[str, str]]
    code: dict[str, CodeDigests]
    sources: dict[str, tuple[str, ...]] | None = None
    scaling: Scaling | None = static(default=None)

    def of_arms(self, names: Any) -> Self:
        """Without the other arms."""
        code = {name: self.code[name] for name in names if name in self.code}
        return self.replace(arms={name: self.arms[name] for name in names}, code=code)

    def merged(self, later: "Origin") -> "Origin":
        """With the arms of both."""
        both = self.sources or {}, later.sources or {}
        sources = {
            name: tuple(sorted({each for own in both for each in own.get(name, ())}))
            for name in both[0] | both[1]
        }
        return later.replace(
            arms=self.arms | later.arms,
            code=self.code | later.code,
            sources=None if self.sources is None and later.sources is None else sources,
        )

    def difference(self, settings: Description, arms: Mapping[str, Description]) -> str:
        """How these settings, or those of an arm with the same name, differ; empty if none does."""
        shared = (name for name in self.arms if name in arms)
        of_arms = (arms[name].differences(self.arms[name], f"arms.{name}") for name in shared)
        return settings.differences(self.settings) or next(filter(None, of_arms), "")

    def doubtful_code(self, other: "Origin") -> str | None:
        """An argument whose code is not known to be the same in both."""
        arms = {f"arms.{name}": self.arms[name] for name in self.arms if name in other.arms}
        if self.sources is None or other.sources is None:
            texts = self.settings | {n + p: t for n, own in arms.items() for p, t in own.items()}
            return next((path for path, text in texts.items() if text == "a function"), None)
        names = [n for n in self.sources | other.sources if n in arms or not n.startswith("arms.")]
        own, theirs = self.sources, other.sources
        return next((n for n in names if set(own.get(n, ())).isdisjoint(theirs.get(n, ()))), None)
