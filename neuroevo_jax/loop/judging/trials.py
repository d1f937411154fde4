"""Scoring a few genomes again, on keys that had no part in breeding them."""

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
from neuroevo_jax.problems.base import Scorer, score
from neuroevo_jax.problems.keys import Purpose, genome_keys, key_for
from neuroevo_jax.runtime.compiling import Pinned

_PAIRS_AT_ONCE = 64


class Scene(NamedTuple):
    """Where a problem stood in a run's last generation."""

    seed: Array
    generation: Array
    state: Any


def _drawn(scorer: Scorer, scene: Scene, purpose: Any, number: Any) -> tuple[Array, Any]:
    """The key with this number for a purpose, and the state with its luck drawn from that."""
    key = jax.random.fold_in(key_for(purpose, scene.seed, scene.generation), number)
    # A key of its own, as `advance` may draw from the same numbers as `score`.
    return key, scorer.problem.redraw(scene.state, jax.random.fold_in(key, 2**31), scene.generation)


def _score_pairs(scorer: Scorer, scene: Scene, purpose: Array, pairs: Any) -> Evaluation:
    def evaluation(pair: tuple[Genome, Array]) -> Evaluation:
        key, state = _drawn(scorer, scene, purpose, pair[1])
        # All meet the same luck, so that it does not decide between them.
        own_key = genome_keys(scorer.problem.key_scope, key, 0)
        return scorer.score(pair[0], own_key, scene.generation, state).replace(behaviour=None)

    with lone_genomes(True):
        return map_each(evaluation, pairs)


def _joined(parts: list[Evaluation]) -> Evaluation:
    parts = [part.replace(behaviour=None) for part in parts]
    return jax.tree.map(lambda *each: np.concatenate(each, dtype=np.float64), *parts)


class Trials:
    """One problem's further scores. A test problem scores genomes alone, whatever it declares.

    Attributes:
        rounds: The keys in each round of choosing, after which a quarter go on.
        num_measuring: The keys on which a winner is measured.
    """

    def __init__(self, scorer: Scorer, nature: Nature, is_test: bool = False) -> None:
        self._scorer, problem = scorer, scorer.problem
        self._way: Callable[..., Evaluation]
        self._drawn, self._score_pairs = Pinned(_drawn), Pinned(_score_pairs)
        self._score = score if problem.on_host else Pinned(score)
        # Side by side, all keys might share one call of a callback.
        is_compiled = not (problem.on_host or nature.calls_python)
        if problem.scores_apart:  # plain Python pays in full for each score
            self._way, self.rounds, self.num_measuring = self._apart, (2, 6, 24), 32
        elif is_compiled and (problem.is_solitary or is_test):
            self._way, self.rounds, self.num_measuring = self._alone, (4, 12, 48), 64
        else:  # each key costs a whole generation
            self._way, self.rounds, self.num_measuring = self._together, (4, 4, 8), 16
        self.is_in_company = self._way == self._together

    def scores(
        self, genomes: Genome, company: Genome, scene: Scene, purpose: Purpose, numbers: range
    ) -> Evaluation:
        """The evaluation [genomes, keys], among `company` if genomes are only scored together."""
        by_key = self._way(genomes, company, scene, np.int32(purpose), np.array(numbers, np.int32))
        shape = len(numbers), len(genomes)
        return by_key.map(lambda part: part.reshape(*shape, *part.shape[1:]).swapaxes(0, 1))

    def _alone(self, genomes: Genome, _: Genome, scene: Scene, purpose: Any, numbers: Any) -> Any:
        total = len(numbers) * len(genomes)
        places = np.arange(total + -total % _PAIRS_AT_ONCE).reshape(-1, _PAIRS_AT_ONCE) % total
        pairs = ((take(genomes, p % len(genomes)), numbers[p // len(genomes)]) for p in places)
        parts = [self._score_pairs(self._scorer, scene, purpose, some) for some in pairs]
        return take(_joined(parts), slice(total))

    def _apart(self, genomes: Genome, _: Genome, scene: Scene, purpose: Any, numbers: Any) -> Any:
        scorer, places = self._scorer, np.arange(len(numbers) * len(genomes))
        keys = [self._drawn(scorer, scene, purpose, number)[0] for number in numbers]
        words = np.array([jax.random.key_data(key) for key in keys])[places // len(genomes)]
        own_keys = jax.random.wrap_key_data(jnp.asarray(words), impl="threefry2x32")
        every = take(genomes, places % len(genomes))
        return _joined([scorer.with_keys(every, own_keys, scene.generation, scene.state)])

    def _together(
        self, genomes: Genome, company: Genome, scene: Scene, purpose: Any, numbers: Any
    ) -> Any:
        """They take the first places in the company, as many at a time as it has."""
        parts, size = [], len(company)
        for number in numbers:
            key, state = self._drawn(self._scorer, scene, purpose, number)
            for some in (genomes[start : start + size] for start in range(0, len(genomes), size)):
                group = jax.tree.map(lambda a, b: np.concatenate([a, b[len(a) :]]), some, company)
                found = self._score(self._scorer, group, key, scene.generation, state)
                parts.append(take(jax.device_get(found), slice(len(some))))
        return _joined(parts)
