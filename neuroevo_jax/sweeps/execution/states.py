"""The folder beside a sweep's checkpoint, with a file of states for each stack of runs.

Together they may not fit in memory. A run may be in several files, and the longest counts.
"""

import contextlib
import functools
import re
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.loop.resume.checkpoint import Saver
from neuroevo_jax.results.result import Result
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.packing import Packed
from neuroevo_jax.sweeps.origin import Origin
from neuroevo_jax.sweeps.runs import groups
from neuroevo_jax.sweeps.study import Study

_STATE_FILE, _PARTIAL_FILE = re.compile(r"\d+\.npz"), re.compile(r"\.\d+\.npz\.\w+\.partial")


class Listing(Pytree, tag="listing"):
    """Which runs a file holds. It can be read without their states."""

    origin: Origin
    arms: np.ndarray  # each one's place among the origin's
    seeds: np.ndarray
    generations: np.ndarray
    clock: np.ndarray

    @classmethod
    def of(cls, origin: Origin, arms: np.ndarray, stack: ResultStack) -> "Listing":
        return cls(origin, arms, stack.seed, stack.generations, stack.clock)


def _of_one_run(file: Path, study: Study) -> tuple[Listing, Packed]:
    """Up to format version 2, a file was one run's checkpoint, named by its number in `study`."""
    saved, names = archive.read(file), list(study.arms)
    arm = int(file.stem) // len(study.seeds)
    if not (isinstance(saved, Result) and saved.continuation and arm < len(names)):
        raise ValueError(f"{file} is not the state of any run of its sweep")
    texts, code = saved.continuation.settings, saved.continuation.code
    settings = {p: text for p, text in texts.items() if not re.match(r"(seed|algorithm)\b", p)}
    own = {p.removeprefix("algorithm"): t for p, t in texts.items() if re.match(r"algorithm\b", p)}
    origin = Origin(settings, {names[arm]: own}, {names[arm]: code} if code else {})
    stack = ResultStack.of(saved)
    return Listing.of(origin, np.zeros(1, int), stack), Packed.of(stack)


def _longest(runs: np.ndarray, generations: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """For each distinct row of `runs`, the place of the entry that has come furthest."""
    order = np.lexsort((-clock, -generations, *runs.T))
    return order[np.r_[True, np.diff(runs[order], axis=0).any(axis=1)][: len(order)]]


class States:
    """The files, and where in them each run of one call is. Each process writes its own."""

    def __init__(self, checkpoint: Path, num_runs: int, saver: Saver) -> None:
        self.folder, self._saver, self._lock = Path(f"{checkpoint}.runs"), saver, threading.Lock()
        self.listings: dict[Path, Listing] = {}
        self.generations = np.zeros(num_runs, np.int64)  # as they were found
        self._files: list[Path] = []
        self._places = np.full((num_runs, 2), -1)  # of a file, and a row in it
        self._older: dict[Path, Study] = {}
        # A file's runs may be dealt to several stacks, one after the other.
        self.read = functools.lru_cache(maxsize=2)(self._read)

    def _in_folder(self, pattern: re.Pattern[str]) -> list[Path]:
        return sorted(file for file in self.folder.glob("*") if pattern.fullmatch(file.name))

    def _read(self, file: Path) -> Packed:
        content = archive.read(file)
        return (_of_one_run(file, self._older[file]) if isinstance(content, Result) else content)[1]

    def list_files(self, study: Study) -> None:
        """Learn what the folder of `study` holds."""
        self.listings = {}
        for file in self._in_folder(_STATE_FILE):
            if (listing := archive.read(file, Listing.file_tag)) is None:
                listing, self._older[file] = _of_one_run(file, study)[0], study
            self.listings[file] = listing

    def _entries(self, number_of: Mapping[str, int]) -> list[np.ndarray]:
        """Of every saved run: its arm's number or -1, seed, generations, clock, file and row."""
        parts = [(np.zeros(0, int),) * 6]
        for file, own in enumerate(self.listings.values()):
            arms = np.array([number_of.get(name, -1) for name in own.origin.arms])[own.arms]
            rows = np.arange(len(arms))
            parts.append((arms, own.seeds, own.generations, own.clock, 0 * rows + file, rows))
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def find(self, names: Sequence[str | None], seeds: Sequence[int], limit: float) -> None:
        """Take each arm's states from those saved under its name here, if they have come further.

        Any past the generation `limit` are passed over.
        """
        self._files = list(self.listings)
        number_of = {name: number for number, name in enumerate(names) if name is not None}
        arms, found, generations, clock, *places = self._entries(number_of)
        order = np.argsort(seeds)
        columns = order[np.searchsorted(seeds, found, sorter=order).clip(0, len(seeds) - 1)]
        (wanted,) = np.nonzero(
            (arms >= 0) & (np.take(seeds, columns) == found) & (generations <= limit)
        )
        numbers = arms * len(seeds) + columns
        wanted = wanted[_longest(numbers[wanted, None], generations[wanted], clock[wanted])]
        wanted = wanted[generations[wanted] > self.generations[numbers[wanted]]]
        self.generations[numbers[wanted]] = generations[wanted]
        self._places[numbers[wanted]] = np.column_stack(places)[wanted]

    def file_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """For each of these runs, a number for the file that holds it, or -1."""
        return self._places[numbers, 0]

    def each_stack(self, numbers: np.ndarray) -> Iterator[ResultStack]:
        """These runs as they were saved. Those of one file must follow one another."""
        for places in groups(self.file_numbers(numbers)):
            files, rows = self._places[numbers[places]].T
            yield self.read(self._files[files[0]]).unpacked(rows)

    def new_file(self) -> Path:
        """A name that no other process takes."""
        return self.folder / f"{secrets.randbelow(10**18):018}.npz"

    def save(self, file: Path, numbers: np.ndarray, listing: Listing, stack: ResultStack) -> None:
        """Write the runs with these numbers."""
        if self._saver.save((listing, Packed.of(stack)), file):
            with self._lock:
                self._files.append(file)
                self._places[numbers, 0] = len(self._files) - 1
                self._places[numbers, 1] = np.arange(len(numbers))

    def open(self, is_new: bool) -> None:
        """Make the folder ready. A checkpoint that `is_new` owns none of the states in it."""
        for file in self._in_folder(_PARTIAL_FILE) + self._in_folder(_STATE_FILE) * is_new:
            file.unlink()
        self.folder.mkdir(exist_ok=True)
        for file, study in self._older.items():  # before the study grows, and its numbers change
            archive.save(_of_one_run(file, study), file)

    def prune(self, study: Study) -> None:
        """Remove the files all of whose runs have come as far in others."""
        with contextlib.suppress(OSError, ValueError):  # they only cost room
            self.list_files(study)
            names = {name for own in self.listings.values() for name in own.origin.arms}
            arms, seeds, generations, clock, files, _ = self._entries(
                {name: number for number, name in enumerate(names)}
            )
            needed = set(files[_longest(np.column_stack([arms, seeds]), generations, clock)])
            for number, file in enumerate(self.listings):
                if number not in needed:
                    file.unlink()
