"""Training candidates on the parts of a table, and choosing one."""

from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.algorithms import Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import check_number
from neuroevo_jax.fitting import comparing, starts
from neuroevo_jax.fitting.splits import Rows, Split, split_rows, subset
from neuroevo_jax.fitting.training import Candidates, Trainer, joined, on_folds
from neuroevo_jax.problems import Classification
from neuroevo_jax.problems.supervised.rows import has_own_score

WEIGHT_DECAYS = (0.01, 0.3, 1.5, 6.0)
# Without validation the least would always win. This smooths, and still lets all rows be fitted.
UNVALIDATED_DECAY = 0.1
# Noise moves a boundary away from the rows of both classes. In a regression it would add a bias.
INPUT_NOISES = (0.0, 0.4)


class Choice(NamedTuple):
    """The candidates, the smallest first, of which the one at `place` is chosen and pruned."""

    trainer: Trainer
    candidates: Candidates
    standard_errors: np.ndarray
    place: int

    @property
    def chosen(self) -> Candidates:
        """That one alone."""
        return take(self.candidates, slice(self.place, self.place + 1))


def _fit_every_row(problem: Rows, tried: Candidates) -> np.ndarray:
    """Which leave next to nothing of a constant's loss, or get every label right by far."""
    is_exact = tried.means <= 1e-5 * tried.gains.mean(axis=1)
    return is_exact | (isinstance(problem, Classification) & (tried.losses.max(axis=1) < 0.1))


class Search(NamedTuple):
    """The rows, and how candidates are made and trained; see `fit`."""

    problem: Rows
    seed: int
    algorithm: Algorithm | None
    generations: int | None
    limits: tuple[int, int]  # the most nodes in a layer, and layers
    steps: int
    weight_decay: Any
    progress: bool | None

    @property
    def evolves(self) -> bool:
        """Whether the networks to start from are evolved, and not random."""
        return self.algorithm is not None or self.generations is not None

    def _decays(self, is_validated: bool) -> tuple[float, ...]:
        if self.weight_decay is None:
            return WEIGHT_DECAYS if is_validated else (UNVALIDATED_DECAY,)
        if not (given := np.ravel(self.weight_decay).tolist()):
            raise ValueError("weight_decay must be a number, or some to try; got none")
        return tuple(check_number("weight_decay", each, 0) for each in given)

    def _noise(self, folds: list[Split]) -> float | None:
        """The least noise on the inputs with which a wide network validates as well as with any."""
        problem, is_validated = self.problem, len(folds[0].aside) > 0
        has_plain_classes = isinstance(problem, Classification) and not has_own_score(problem)
        if not (has_plain_classes and is_validated and self.weight_decay is None):
            return None
        # As many as there are pruned versions, so that one compiled program serves both.
        decays = np.array(WEIGHT_DECAYS[: len(comparing.PRUNED_SHARES)])
        widths = np.zeros((len(decays), self.limits[1]), np.int32)
        widths[:, 0] = self.limits[0]

        def best_with(noise: float) -> Candidates:
            trainers = [Trainer(problem, fold, self.seed, noise) for fold in folds]
            genomes = [starts.random_networks(trainers[0], widths)] * len(folds)
            tried = on_folds(trainers, genomes, self.steps, decays)
            return comparing.best_of_each(tried, len(decays))

        each = joined(*map(best_with, INPUT_NOISES))
        return INPUT_NOISES[comparing.as_good(each, folds[0].kind == "blocks")[0].argmax()]

    def _candidates(self, trainers: list[Trainer], decays: tuple[float, ...]) -> Candidates:
        """One of each shape, with its best weight decay; the smallest first."""
        if self.evolves:
            algorithm = self.algorithm or starts.default_algorithm(
                starts.POPULATION_SIZE, *self.limits
            )
            generations = starts.GENERATIONS if self.generations is None else self.generations
            genomes = starts.evolved_networks(trainers[0], algorithm, generations, self.progress)
            genomes = take(genomes, np.arange(len(genomes)).repeat(len(decays)))
        else:
            # Each try has first weights of its own, so one decay gets as many as several do.
            decays *= -(-len(WEIGHT_DECAYS) // len(decays))
            widths = starts.shapes(*self.limits).repeat(len(decays), 0)
            genomes = starts.random_networks(trainers[0], widths)
        each = np.resize(decays, len(genomes))
        tried = on_folds(trainers, [genomes] * len(trainers), self.steps, each)
        return comparing.best_of_each(tried, len(decays))

    def choose(self, folds: list[Split]) -> Choice:
        """The smallest network that validates about as well as any, on these splits together."""
        noise = self._noise(folds)
        trainers = [Trainer(self.problem, fold, self.seed, noise) for fold in folds]
        is_validated = bool(len(folds[0].aside))
        whole = self._candidates(trainers, self._decays(is_validated))
        good, errors = comparing.as_good(whole, folds[0].kind == "blocks")
        place = int((good if is_validated else good | _fit_every_row(self.problem, whole)).argmax())
        before, own, after = (
            take(whole, part) for part in np.split(np.arange(len(good)), [place, place + 1])
        )
        pruned = comparing.sparsest_as_good(trainers, own, -(-self.steps // 2))
        return Choice(trainers[0], joined(before, pruned, after), errors, place)

    def finds_a_pattern(self) -> bool:
        """Whether the largest network fits all rows far better than any that are shuffled.

        Two spirals have such a pattern, but too few rows to show it once some are set aside.
        """
        every, random = (
            split_rows(self.problem, 0, "random", 0, 1),
            np.random.default_rng(self.seed),
        )
        widths = starts.shapes(*self.limits)[[-1] * len(WEIGHT_DECAYS)]

        def unexplained(order: np.ndarray) -> float:
            trainer = Trainer(
                subset(self.problem, order).replace(x=self.problem.x), every, self.seed
            )
            decays = np.full(len(widths), UNVALIDATED_DECAY)
            tried = trainer.candidates(starts.random_networks(trainer, widths), self.steps, decays)
            return (tried.means / (tried.means + tried.gains.mean(axis=1) + 1e-300)).min()

        least = max(0.02, 4 * unexplained(every.kept))
        shuffled = (unexplained(random.permutation(every.kept)) for _ in range(3))
        return least < 1 and all(share > least for share in shuffled)
