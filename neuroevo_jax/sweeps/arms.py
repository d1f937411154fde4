"""The arms of a sweep: algorithms by name."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from neuroevo_jax.algorithms import Algorithm, Islands, MapElites, Novelty, Pareto
from neuroevo_jax.core.settings import check_count, check_number, label
from neuroevo_jax.core.words import counted
from neuroevo_jax.loop.experiment import check_algorithm, check_seed
from neuroevo_jax.loop.reporting import warn
from neuroevo_jax.storage.archive import Unknown
from neuroevo_jax.sweeps.nested import Editor, Place, Target, class_of, places

Arms = Mapping[str, Algorithm] | Iterable[Algorithm] | Algorithm

# A drawn number is rounded to 10 ** -_RANGE_DIGITS of its range or finer, to fit in a name.
_RANGE_DIGITS = 5
# A random search has run out of new arms when so many draws in a row repeat earlier ones.
_MAX_REPEATS = 10_000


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


def _class_name(value: Any) -> str:
    return value.tag if class_of(value) is Unknown else class_of(value).__name__


def _kind(algorithm: Any) -> str:
    """The class's name, with that of any algorithm which it must be given."""
    name = _class_name(algorithm)
    is_around = issubclass(class_of(algorithm), Islands | Pareto | Novelty | MapElites)
    return f"{name}({_kind(places(algorithm)['algorithm'].value)})" if is_around else name


def name_arms(arms: Arms) -> dict[str, Algorithm]:
    """`arms` as a dict. Arms without names are called by their class, or their settings too."""
    if isinstance(arms, Mapping):
        return _unique((str(name), algorithm) for name, algorithm in arms.items())
    listed = list(arms) if isinstance(arms, Iterable) else [arms]
    by_class = len(set(map(_kind, listed))) == len(listed)
    return _unique((_kind(each) if by_class else repr(each), each) for each in listed)


def arms_of(arms: Mapping[str, Algorithm], algorithm: str | type | Algorithm) -> list[str]:
    """The arms that were made from one algorithm, given by its name or else by its class."""
    if isinstance(algorithm, str):
        found = [name for name in arms if f"{name}, ".startswith(f"{algorithm}, ")]
        found = found or [name for name, arm in arms.items() if _kind(arm) == algorithm]
    elif isinstance(algorithm, type):
        found = [name for name, arm in arms.items() if class_of(arm) is algorithm]
    else:
        found = [name for name, arm in arms.items() if _kind(arm) == _kind(algorithm)]
    if not found:
        kinds = ", ".join(dict.fromkeys(map(_kind, arms.values())))
        raise ValueError(f"no arm is of the algorithm {label(algorithm)}; the study has {kinds}")
    return found


@dataclasses.dataclass(frozen=True, repr=False)
class Range:
    """The numbers that a random search draws a setting from."""

    low: float
    high: float
    is_log: bool

    def __post_init__(self) -> None:
        for end in ("low", "high"):
            object.__setattr__(self, end, check_number(end, getattr(self, end)))
        if not 0 < self.high - self.low < math.inf:
            raise ValueError(f"{self} needs low below high, and a finite width")
        if self.is_log and self.low <= 0:
            raise ValueError(f"{self} needs low above 0")

    def __repr__(self) -> str:
        return f"{'log_' * self.is_log}uniform({_exact(self.low)}, {_exact(self.high)})"

    def ends(self, name: str, target: Target) -> tuple[Any, Any]:
        """The least and the greatest value for this setting, which has to take both."""
        low, high = self.low, self.high
        if target.is_whole:
            low, high = math.ceil(low), math.floor(high)
        if low > high:
            raise ValueError(f"{name} takes whole numbers, and {self} has none")
        try:
            target.check(name, low), target.check(name, high)
        except ValueError as error:
            raise ValueError(f"{name} cannot be drawn from {self}: {error}") from None
        return low, high

    def at(self, share: float, low: Any, high: Any) -> Any:
        """The value that has this share of all draws below it, between the `ends`."""
        is_whole = isinstance(low, int)
        top = high + is_whole  # a whole number takes the draws up to the next
        width = math.log(top) - math.log(low) if self.is_log else top - low
        value = math.exp(math.log(low) + share * width) if self.is_log else low + share * width
        slope = value * width if self.is_log else width
        digits = _RANGE_DIGITS - math.floor(math.log10(slope))
        return min(max(math.floor(value) if is_whole else round(value, digits), low), high)


def uniform(low: float, high: float) -> Range:
    """For `random_search`: any number from `low` to `high`, both included, is as likely."""
    return Range(low, high, is_log=False)


def log_uniform(low: float, high: float) -> Range:
    """For `random_search`: from `low` to `high`, every order of magnitude is as likely."""
    return Range(low, high, is_log=True)


def _label(value: Any) -> Any:
    """A setting's value as a name or a table shows it."""
    return value if value is None or np.isscalar(value) else label(value)


def _exact(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _listed(name: str, values: Any, wanted: str) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    if not (is_list and (listed := list(values))):
        raise ValueError(f"{name} needs {wanted}, got {values!r}")
    return listed


class _Maker:
    """Makes one algorithm's arms. A choice has each setting's place in its list, or its number."""

    def __init__(
        self, base: Algorithm, settings: Mapping[str, Any], write: Callable[[float], str]
    ) -> None:
        self._settings, self._write = settings, write
        self._lists = {name: each for name, each in settings.items() if isinstance(each, list)}
        self._editors: dict[tuple[int, ...], Editor] = {(): Editor(base, list(settings))}
        self._labels = {
            name: [None if np.isscalar(value) else label(value) for value in values]
            for name, values in self._lists.items()
        }

    def editor(self, choice: Mapping[str, Any]) -> Editor:
        """What knows the settings that there are, given the choice's listed values."""
        key: tuple[int, ...] = ()
        while (name := (editor := self._editors[key]).opener) is not None:
            if name not in self._lists:
                raise ValueError(f"{name} needs a list of values, got {self._settings[name]}")
            key += (choice[name],)
            if key not in self._editors:
                self._editors[key] = editor.opened(name, self._lists[name][choice[name]])
        return editor

    def _shown(self, name: str, place: Any, value: Any) -> str:
        """Functions may have the same name, and are then told apart by their place in the list."""
        if isinstance(value, float):
            return f"{name}={self._write(value)}"
        is_twin = not np.isscalar(value) and self._labels.get(name, []).count(label(value)) > 1
        return f"{name}={_label(value)}" + (f" {place + 1}" if is_twin else "")

    def arm(self, choice: Mapping[str, Any]) -> tuple[list[str], Algorithm]:
        """The parts of the arm's name, and the arm."""
        editor = self.editor(choice)
        values = {n: self._lists[n][c] if n in self._lists else c for n, c in choice.items()}
        arm = editor.edited(values)
        return [self._shown(n, c, editor.targets[n].read(arm)) for n, c in choice.items()], arm


def _named(
    algorithms: Arms, make: Callable[[Algorithm], Iterable[tuple[list[str], Algorithm]]]
) -> dict[str, Algorithm]:
    """The arms that `make` gives for each algorithm, whose name goes first if there are several."""
    bases = name_arms(algorithms)
    return _unique(
        (", ".join(parts if len(bases) == 1 and parts else [name, *parts]), arm)
        for name, base in bases.items()
        for parts, arm in make(base)
    )


def grid(algorithms: Arms, **settings: Iterable[Any]) -> dict[str, Algorithm]:
    """An arm for every combination of the settings' values, named like "mutation_rate=0.01".

    Args:
        algorithms: One algorithm or several, whose other settings the arms keep.
        **settings: The values to try for each setting. It may be one of an inner algorithm, the
            operators or an evosax strategy. Of several with one name, the name means the
            outermost, and a path such as `params__std_init` or "params.std_init" means another.
    """
    wanted = "a list of values to try (ne.random_search draws from ranges)"
    lists = {name: _listed(name, values, wanted) for name, values in settings.items()}

    def make(base: Algorithm) -> Iterator[tuple[list[str], Algorithm]]:
        maker = _Maker(base, lists, "{:.10g}".format)
        for places_in_lists in itertools.product(*(range(len(each)) for each in lists.values())):
            yield maker.arm(dict(zip(lists, places_in_lists, strict=True)))

    return _named(algorithms, make)


def _share(seed: int, draw: int, name: str) -> float:
    """A number in [0, 1). A hash, unlike a generator, is the same in every version of NumPy."""
    digest = hashlib.sha256(f"{seed} {draw} {name}".encode()).digest()
    return (int.from_bytes(digest[:8]) >> 11) / 2**53


def _draws(
    base: Algorithm, settings: Mapping[str, Any], seed: int
) -> Iterator[tuple[list[str], Algorithm]]:
    """Arms drawn at random, each one once."""
    maker = _Maker(base, settings, _exact)
    ranges = {name: each for name, each in settings.items() if isinstance(each, Range)}
    ends: dict[Editor, dict[str, tuple[Any, Any]]] = {}
    drawn, names, last_new = set(), set(), 0
    for draw in itertools.count():
        if draw - last_new > _MAX_REPEATS:
            return
        choice: dict[str, Any] = {name: _share(seed, draw, name) for name in settings}
        choice |= {n: int(choice[n] * len(settings[n])) for n in settings if n not in ranges}
        if (editor := maker.editor(choice)) not in ends:
            ends[editor] = {n: each.ends(n, editor.targets[n]) for n, each in ranges.items()}
        choice |= {n: each.at(choice[n], *ends[editor][n]) for n, each in ranges.items()}
        if (key := tuple(choice.values())) in drawn:
            continue
        drawn.add(key)
        parts, arm = maker.arm(choice)
        if tuple(parts) not in names:  # a list may have a value twice, to favour it
            names.add(tuple(parts))
            last_new = draw
            yield parts, arm


def random_search(
    algorithms: Arms, num_arms: int, seed: int = 0, **settings: Range | Iterable[Any]
) -> dict[str, Algorithm]:
    """Arms with settings drawn at random, named by their exact values as in `grid`.

    A draw depends only on the seed, its number and the setting's name. So a larger `num_arms` keeps
    the earlier arms, and several algorithms get the same values. A draw that repeats an earlier arm
    is passed over. If there are too few different arms, all are returned, with a warning.

    Args:
        algorithms: One algorithm or several, whose other settings the arms keep.
        num_arms: The arms for each algorithm.
        seed: Chooses the draws. It has nothing to do with the seeds of the runs.
        **settings: For each setting, named as in `grid`, `ne.uniform(low, high)`,
            `ne.log_uniform(low, high)` or a list. A setting that is a count gets whole numbers.
    """
    num_arms, seed = check_count("num_arms", num_arms), check_seed(seed)
    if not settings:
        raise ValueError("a random search needs a setting, as in kill_rate=ne.uniform(0, 0.2)")
    sources: dict[str, Any] = {}
    for name, values in settings.items():
        if isinstance(values, Set):
            raise ValueError(f"{name} needs a list, since a set has no fixed order to draw from")
        wanted = "ne.uniform(low, high), ne.log_uniform(low, high) or a list of values"
        sources[name] = values if isinstance(values, Range) else _listed(name, values, wanted)
    sizes = []

    def make(base: Algorithm) -> list[tuple[list[str], Algorithm]]:
        found = list(itertools.islice(_draws(base, sources, seed), num_arms))
        sizes.append(len(found))
        return found

    arms = _named(algorithms, make)
    if min(sizes) < num_arms:
        warn(f"these settings gave only {counted(min(sizes), 'different arm')}, not {num_arms:,}")
    return arms


def _shown(place: Place) -> Any:
    return _class_name(place.value) if place.role == "part" else _label(place.value)


def shown_settings(algorithm: Algorithm | Unknown) -> dict[str, Any]:
    """An arm's settings as a table shows them, with the nested ones."""
    return {name: _shown(each) for name, each in places(algorithm).items() if each.role != "dict"}


def varied_settings(arms: Mapping[str, Algorithm]) -> list[str]:
    """The settings that have more than one value among the arms that have them.

    An entry that one strategy sets and another leaves to evosax has more than one.
    """
    values: dict[str, set[Any]] = {}
    entries: dict[str, str] = {}  # the dict that each is in
    held: set[tuple[str, frozenset[str]]] = set()  # each arm's dicts, with their keys
    for algorithm in arms.values():
        for name, place in places(algorithm).items():
            if place.role == "dict":
                held.add((place.path[-1], frozenset(dict(place.value))))
                continue
            values.setdefault(name, set()).add(_shown(place))
            if place.role == "entry":
                entries[name] = place.path[-2]
    for name, holder in entries.items():
        if any(own == holder and name.split(".")[-1] not in keys for own, keys in held):
            values[name].add(None)
    return [name for name, seen in values.items() if len(seen) > 1]
