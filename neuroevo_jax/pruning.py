"""Removing the links and nodes that a network can do without."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.fitting import Fit
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.graph.wired import from_wiring, without_dead_nodes
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop.experiment import check_seed
from neuroevo_jax.loop.judging.nature import find_nature
from neuroevo_jax.loop.judging.trials import Scene, Trials
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.plain import expressed
from neuroevo_jax.problems.base import Problem, Scorer
from neuroevo_jax.problems.evaluation import check_problem, replay_state, with_loss_apart
from neuroevo_jax.problems.keys import Purpose, key_for, seed_data
from neuroevo_jax.results.result import Result

# A round costs the square of the links.
MAX_LINKS = 20_000
_GENES_AT_ONCE = 2**22
# With noise, a cut must be within the tolerance by so many standard errors.
_MARGIN = 2


class _Bench:
    """Scores one genome with different links cut. The same keys serve all that are compared."""

    def __init__(self, genome: GraphGenome, scorer: Scorer, seed: int, generation: int) -> None:
        self._genome, number, data = jax.device_get(genome), np.int32(generation), seed_data(seed)
        size = genome.max_links + genome.max_hidden + 1
        self._company = self._cut(
            np.zeros((min(size, _GENES_AT_ONCE // genome.max_links), 1), bool)
        )
        with forced_form("cpu"):
            nature = find_nature(scorer, take(self._company, 0))
        if nature.is_unsure:
            raise ValueError(
                "this problem draws random numbers that no fresh key changes, so a cut could pass "
                "by luck; give it a redraw method that says which of them are luck"
            )
        state = replay_state(scorer, genome, key_for(Purpose.PROBLEM, data, 0), number)
        self._scene = take(jax.device_get(Scene(data, jnp.asarray(number), state)), None)
        self._trials, self._num_used = Trials(scorer, nature), 0

    def _cut(self, cuts: np.ndarray) -> Any:
        """A population for the masks `cuts`, as a stack of one."""
        copies = take(take(self._genome, None), np.zeros(len(cuts), int))
        copies.active[:] &= ~cuts
        return take(copies, None)

    def scores(self, cuts: np.ndarray, is_final: bool = False) -> np.ndarray:
        """The fitness [cuts, keys] of each, on keys that have not been used before."""
        trials, size = self._trials, self._company.num_hidden.shape[1]
        start = self._num_used
        self._num_used += trials.num_measuring if is_final else trials.num_sifting
        keys, found = range(start, self._num_used), []
        for some in np.split(cuts, range(size, len(cuts), size)):
            arguments = self._cut(some), np.array([len(some)]), self._company, self._scene
            found.append(trials.scores(*arguments, 1, Purpose.CHOOSING, keys).fitness[0])
        return np.vstack(found)

    def losses(self, cuts: np.ndarray, is_final: bool = False) -> np.ndarray:
        """How far those are below the whole genome's."""
        whole, *others = self.scores(np.vstack([np.zeros_like(cuts[:1]), cuts]), is_final)
        if not np.isfinite(whole).all():
            raise ValueError("the model's own fitness is NaN or infinite, so it cannot be pruned")
        return np.where(np.isfinite(others), whole - np.array(others), np.inf)

    def holds(self, cut: np.ndarray, tolerance: float) -> bool:
        """Whether a cut loses no more than that, beyond doubt."""
        (losses,) = self.losses(cut[None], is_final=True)
        if not np.isfinite(losses).all():
            return False
        error = losses.std(ddof=1) / np.sqrt(len(losses)) if len(losses) > 1 else 0
        return bool(losses.mean() + _MARGIN * error <= tolerance)


def _next_cut(bench: _Bench, genome: GraphGenome, cut: np.ndarray, tolerance: float) -> Any:
    """A larger cut that holds, or None.

    Each link and each node is tried alone. Then the least missed are tried together, ever more.
    """
    sources = np.asarray(genome.sources)
    targets = np.asarray(genome.targets)
    is_left = np.asarray(genome.active) & ~cut
    nodes = genome.first_hidden + np.arange(genome.max_hidden)[:, None]
    moves = (
        np.vstack([(sources == nodes) | (targets == nodes), np.eye(len(cut), dtype=bool)]) & is_left
    )
    if not len(moves := moves[moves.any(axis=1)]):
        return None
    alone = bench.losses(cut | moves).mean(axis=1)
    order = np.argsort(alone, kind="stable")[: (alone <= tolerance).sum()]
    if not len(order):
        return None
    together = cut | np.logical_or.accumulate(moves[order])
    losses = bench.losses(together).mean(axis=1)
    # Half of what is left to lose, so that later rounds can choose with more knowledge.
    fitting = np.flatnonzero(losses <= (max(losses[0], 0) + tolerance) / 2)
    halved = (fitting[(len(fitting) - 1) >> shift] for shift in range(len(fitting).bit_length()))
    tries = (together[place] for place in dict.fromkeys(itertools.chain(halved, [0])))
    return next((each for each in tries if bench.holds(each, tolerance)), None)


def _usual_tolerance(bench: _Bench, no_cut: np.ndarray, problem: Problem) -> float:
    whole, bare = bench.scores(np.stack([no_cut, ~no_cut])).mean(axis=1)
    # 1 / (1 + loss) is near 1 for any good model. This is what a share of the loss costs it.
    size = whole * (1 - whole) if getattr(problem, "reciprocal", False) else abs(whole)
    # A fitness may have any offset, but what the links gain does not depend on that.
    return 0.01 * float(np.fmin(size, abs(whole - bare)))


def prune(
    model: Model | Genome | Result | Fit,
    problem: Problem,
    tolerance: float | None = None,
    *,
    seed: int = 0,
    generation: int = 1,
) -> Model:
    """A model without the links and nodes that it can spare. It has a `GraphGenome`.

    In each round all candidates are scored as one population. No weight changes.

    Args:
        model: One network, or a result or a fit for its winner.
        problem: What must not get worse. Where it is noisy, every cut is confirmed on fresh keys.
        tolerance: The fitness that may be lost in all, in the problem's own units. By default
            a hundredth of the model's loss or fitness, or of what its links gain if that is less.
        seed: Chooses those keys.
        generation: The generation, for a problem that moves.
    """
    check_problem("problem", problem)
    if problem.keeps_genomes:
        raise ValueError("pruning needs a fixed measure; for a Match, use match.against(opponent)")
    tolerance = None if tolerance is None else check_number("tolerance", tolerance, 0)
    model = model.best if isinstance(model, Result) else model
    model = model.model if isinstance(model, Fit) else model
    model = model if isinstance(model, Model) else Model(model)
    scorer = with_loss_apart(problem.scorer(model.scaling, model.schema))
    given = expressed(model.single("pruning").matching(*scorer.problem.arity))
    genome = from_wiring(without_dead_nodes(given.wiring(), given.arity), given)
    check_count("the links of a model to prune", genome.max_links, high=MAX_LINKS)
    bench = _Bench(genome, scorer, check_seed(seed), check_count("generation", generation))
    cut = np.zeros(genome.max_links, bool)
    if tolerance is None:
        tolerance = _usual_tolerance(bench, cut, problem)
    while (larger := _next_cut(bench, genome, cut, tolerance)) is not None:
        cut = larger
    wiring = without_dead_nodes(genome.without(cut).wiring(), genome.arity)
    return model.replace(genome=jax.device_put(from_wiring(wiring, genome)))
