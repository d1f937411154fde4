"""Scoring a few genomes of each run again, on keys that had no part in breeding them.

Axes: N runs, K genomes of each, M keys, T tasks. A task is what one call of the problem scores.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.tiling import lone_genomes, map_each
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.judging.nature import Nature
from neuroevo_jax.loop.stacks import ForEachTask, joined
from neuroevo_jax.problems.base import Scorer, score
from neuroevo_jax.problems.keys import Purpose, genome_keys, key_for
from neuroevo_jax.runtime.compiling import Pinned

_PAIRS_AT_ONCE = 64


class Scene(NamedTuple):
    """Where a problem stood in a run's last generation."""

    seed: Array
    generation: Array
    state: Any


class _Task(NamedTuple):
    scene: Scene
    purpose: Any
    genomes: Genome
    numbers: Any  # of each genome's key


def _drawn(scorer: Scorer, scene: Scene, purpose: Any, number: Any) -> tuple[Array, Any]:
    """The key with this number for a purpose, and the state with its luck drawn from that."""
    key = jax.random.fold_in(key_for(purpose, scene.seed, scene.generation), number)
    # A key of its own, as `advance` may draw from the same numbers as `score`.
    return key, scorer.problem.redraw(scene.state, jax.random.fold_in(key, 2**31), scene.generation)


def _each_alone(scorer: Scorer, task: _Task) -> Evaluation:
    def evaluation(pair: tuple[Genome, Array]) -> Evaluation:
        key, state = _drawn(scorer, task.scene, task.purpose, pair[1])
        # All meet the same luck, so that it does not decide between them.
        own_key = genome_keys(scorer.problem.key_scope, key, 0)
        return scorer.score(pair[0], own_key, task.scene.generation, state).replace(behaviour=None)

    with lone_genomes(True):
        return map_each(evaluation, (task.genomes, task.numbers))


def _all_together(scorer: Scorer, task: _Task, drawn: Any = _drawn) -> Evaluation:
    key, state = drawn(scorer, task.scene, task.purpose, task.numbers[0])
    return score(scorer, task.genomes, key, task.scene.generation, state).replace(behaviour=None)


class Trials:
    """One problem's further scores. With `is_alone`, genomes are apart whatever it declares.

    Attributes:
        rounds: The keys in each round of choosing, after which a quarter go on.
        num_sifting: The keys for each of many genomes that are all measured.
        num_measuring: The keys on which a winner is measured.
    """

    rounds: tuple[int, ...]

    def __init__(self, scorer: Scorer, nature: Nature, is_alone: bool = False) -> None:
        self._scorer, self._drawn, problem = scorer, Pinned(_drawn), scorer.problem
        # Side by side, all keys might share one call of a callback.
        is_compiled = not (problem.on_host or nature.calls_python)
        self.is_in_company = False
        if problem.scores_apart:  # plain Python pays in full for each score
            self.rounds, self.num_measuring = (2, 6, 24), 32
        elif is_compiled and (problem.is_solitary or is_alone):
            self.rounds, self.num_measuring = (4, 12, 48), 64
        else:  # each key costs a whole generation
            self.rounds, self.num_measuring, self.is_in_company = (4, 4, 8), 16, True
        self.is_exact = not nature.is_noisy
        if self.is_exact:
            self.rounds, self.num_measuring = (1,), 1
        self.num_sifting = self.rounds[:2][-1]
        compiled = ForEachTask(_all_together if self.is_in_company else _each_alone)
        self._score: Callable[..., Any] = self._in_python if problem.on_host else compiled

    def _in_python(self, scorer: Scorer, make: Any, total: int, width: int) -> Evaluation:
        def evaluation(task: _Task) -> Evaluation:
            if self.is_in_company:
                return _all_together(scorer, task, self._drawn)
            numbers, of_genome = np.unique(task.numbers, return_inverse=True)
            keys = [self._drawn(scorer, task.scene, task.purpose, each)[0] for each in numbers]
            words = jnp.asarray(np.array([jax.random.key_data(key) for key in keys])[of_genome])
            own_keys = jax.random.wrap_key_data(words, impl="threefry2x32")
            return scorer.with_keys(task.genomes, own_keys, *task.scene[1:]).replace(behaviour=None)

        found = (evaluation(take(make(np.array([number])), 0)) for number in range(total))
        return joined([take(jax.device_get(each), None) for each in found])

    def scores(
        self,
        genomes: Genome,
        counts: np.ndarray,
        company: Genome,
        scene: Scene,
        width: int,
        purpose: Purpose,
        numbers: range,
    ) -> Evaluation:
        """The evaluation [N, K, M] of each run's first `counts` genomes, and NaN for the rest.

        If genomes are only scored together, they take the first places in their run's `company`.
        """
        size, stride = max(_PAIRS_AT_ONCE, genomes.num_hidden.shape[1] // 16), counts
        if self.is_in_company:  # a key's genomes fill whole tasks
            size = company.num_hidden.shape[1]
            stride = counts + -counts % size
        elif self._scorer.problem.scores_apart:
            size = counts.max() * len(numbers)
        num_tasks = -(-stride * len(numbers) // size)
        runs, number = np.nonzero(np.arange(num_tasks.max()) < num_tasks[:, None])
        keys, members = np.divmod(number[:, None] * size + np.arange(size), stride[runs, None])
        is_real = (members < counts[runs, None]) & (keys < len(numbers))

        def tasks(which: np.ndarray) -> _Task:
            own = take(genomes, (runs[which, None], np.where(is_real[which], members[which], 0)))
            if self.is_in_company:
                pairs = map(jax.tree.leaves, (own, take(company, runs[which])))
                for into, others in zip(*pairs, strict=True):
                    into[~is_real[which]] = others[~is_real[which]]
            own_numbers = (numbers.start + keys[which]).astype(np.int32)
            return _Task(
                take(scene, runs[which]), np.full(len(which), purpose, "i4"), own, own_numbers
            )

        def in_place(part: np.ndarray) -> np.ndarray:
            table = np.full((*genomes.num_hidden.shape, len(numbers), *part.shape[2:]), np.nan)
            table[runs[is_real.nonzero()[0]], members[is_real], keys[is_real]] = part[is_real]
            return table

        return self._score(self._scorer, tasks, len(runs), width).map(in_place)
