"""What a step asks of a generation: of one in a piece, or of islands on several devices."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.algorithms.wrappers.ring import Ring, joined
from neuroevo_jax.core import sums
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree, static, take
from neuroevo_jax.core.selection import finite_or_worst
from neuroevo_jax.diversity.union import diversity_and_links, from_counts
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop import measures
from neuroevo_jax.problems.base import Scorer, compiled_score, score
from neuroevo_jax.problems.supervised.scaled import ScaledRows
from neuroevo_jax.results.front import best_of_each_size

MAX_FINALISTS = 128


class Shortlist(Pytree, tag="shortlist"):
    """What is needed of a generation to choose its winner: its best, those of each size, its worst.

    A genome may be listed twice.
    """

    genomes: Genome
    fitness: Any
    places: Any  # their indices among all genomes
    island_size: int = static()


class OnePool:
    """A generation that lies on one device."""

    def count(self, population: Genome) -> int:
        """How many genomes there are."""
        return len(population)

    def each(self, function: Callable[[Genome], Genome], population: Genome) -> Genome:
        """`function` of every island."""
        return function(population)

    def score(self, scorer: Scorer, population: Genome, *scene: Any) -> Evaluation:
        """The evaluation, from a key, a generation and the problem's state."""
        return score(scorer, population, *scene)

    def whole(self, values: Any) -> Any:
        """Arrays with an entry for every genome there is."""
        return values

    def fetched(self, items: Any, indices: Array) -> Any:
        """The few items at `indices`, which count every genome there is."""
        return take(items, indices)

    def refilled(self, old: Genome, population: Genome, indices: Array) -> Genome:
        """`Genome.refilled`, with `indices` that count every genome there is."""
        return old.refilled(population, indices)

    def fittest(self, fitness: Array) -> Array:
        """The index of the best genome."""
        return finite_or_worst(fitness).argmax()

    def best_of_each_size(self, population: Genome, fitness: Array) -> tuple[Array, Array]:
        """As in `results.front`."""
        return best_of_each_size(population, fitness)

    def figures(self, population: Genome, fitness: Array) -> dict[str, Array]:
        """The records that every run takes."""
        diversity, links = diversity_and_links(population, jnp.ones(len(population), bool))
        return measures.figures(population.num_hidden, fitness) | {
            "diversity": diversity,
            "mean_links": links,
        }

    def record(self, named: measures.Measures, population: Genome, evaluation: Evaluation) -> Any:
        """What the user's functions say."""
        return measures.record(named, population, evaluation)

    def shortlist(self, scorer: Scorer, population: Genome, fitness: Array) -> Shortlist | None:
        """None if the generation itself will serve."""
        return None


@dataclasses.dataclass(frozen=True)
class IslandPool(OnePool):
    """One device's islands. Only summaries leave a device.

    Those of all islands are put side by side before they are reduced, so that a sum has the same
    bits for any number of devices.
    """

    ring: Ring

    def _size(self, items: Any) -> int:
        return len(jax.tree.leaves(items)[0]) // self.ring.num_own

    def count(self, population: Genome) -> int:
        return self._size(population) * self.ring.num_islands

    def _on_each(self, function: Callable[..., Any], *items: Any) -> Any:
        return self.ring.each(lambda own: function(*own), self.ring.parted(items))

    def each(self, function: Callable[[Genome], Genome], population: Genome) -> Genome:
        return joined(self._on_each(function, population))

    def score(self, scorer: Scorer, population: Genome, *scene: Any) -> Evaluation:
        rows = scorer.problem
        if rows.on_host or (type(rows) is ScaledRows and rows.scores_each_apart(population)):
            return score(scorer, population, *scene)

        def on_island(island: tuple[Genome, Array]) -> Evaluation:
            return compiled_score(scorer, island[0], *scene, island[1] * len(island[0]))

        islands = self.ring.parted(population), self.ring.numbers
        return joined(self.ring.each(on_island, islands))

    def whole(self, values: Any) -> Any:
        return joined(self.ring.gathered(self.ring.parted(values)))

    def fetched(self, items: Any, indices: Array) -> Any:
        return take(self.ring.fetched(items, indices.ravel()), slice(None) if indices.ndim else 0)

    def refilled(self, old: Genome, population: Genome, indices: Array) -> Genome:
        if self.ring.num_devices == 1:
            return old.refilled(population, indices)
        places = jnp.where(indices < 0, -1, jnp.arange(len(indices)))
        return old.refilled(self.fetched(population, indices.clip(0)), places)

    def _of_all(self, values: Array, indices: Array, size: int) -> tuple[Array, Array]:
        """Some values [n, K] with their indices on their islands, as [N, K] among all genomes."""
        return self.ring.gathered((values, indices + size * self.ring.numbers[:, None]))

    def _highest(self, values: Array, number: int) -> Array:
        """The indices of the `number` highest of all `values`, and of equal ones the first."""
        size = self._size(values)
        own = lax.top_k(self.ring.parted(values), min(number, size))
        best, indices = joined(self._of_all(*own, size))
        return indices[lax.top_k(best, min(number, len(best)))[1]]

    def fittest(self, fitness: Array) -> Array:
        return self._highest(finite_or_worst(fitness), 1)[0]

    def best_of_each_size(self, population: Genome, fitness: Array) -> tuple[Array, Array]:
        own = jax.vmap(best_of_each_size)(*self.ring.parted((population, fitness)))
        best, indices = self._of_all(*own, self._size(fitness))
        return best.max(axis=0), indices[best.argmax(axis=0), jnp.arange(best.shape[1])]

    def figures(self, population: Genome, fitness: Array) -> dict[str, Array]:
        def on_island(own: tuple[Array, Array, Array]) -> dict[str, Array]:
            num_hidden, own_fitness, links = own
            return measures.figures(num_hidden, own_fitness) | {"links": sums.total(links)}

        ring, size, links = self.ring, self._size(fitness), population.links()
        sketch, num_links = links.sketch((ring.numbers < ring.num_islands).repeat(size))
        parts = ring.parted((population.num_hidden, fitness, num_links))
        each = ring.gathered(ring.in_groups(on_island, parts, size))
        leader, num_genomes = (
            finite_or_worst(each["best_fitness"]).argmax(),
            size * ring.num_islands,
        )
        num_finite, means = size - each["num_nonfinite"], each["mean_fitness"]
        mean = sums.total(jnp.nan_to_num(means) * (num_finite / num_finite.sum()))
        union, all_links = (
            links.count_sketched(ring.from_devices(sketch)),
            sums.total(each["links"]),
        )
        return {
            "best_fitness": each["best_fitness"][leader],
            "mean_fitness": mean.clip(jnp.nanmin(means), jnp.nanmax(means)).astype(means.dtype),
            "best_hidden": each["best_hidden"][leader],
            "mean_hidden": sums.mean(each["mean_hidden"]),
            "num_nonfinite": each["num_nonfinite"].sum(dtype=jnp.int32),
            "diversity": from_counts(union, all_links, num_genomes),
            "mean_links": all_links / num_genomes,
        }

    def record(self, named: measures.Measures, population: Genome, evaluation: Evaluation) -> Any:
        def on_island(*own: Any) -> Any:
            return measures.record(named, *own)

        return self.ring.gathered(self._on_each(on_island, population, evaluation)) if named else {}

    def shortlist(self, scorer: Scorer, population: Genome, fitness: Array) -> Shortlist | None:
        if scorer.problem.on_host or type(scorer.problem) is ScaledRows:
            return None
        places = [
            self._highest(finite_or_worst(fitness), MAX_FINALISTS),
            self.best_of_each_size(population, fitness)[1],
            self._highest(finite_or_worst(-fitness), 1),
        ]
        listed = jnp.concatenate(places)
        genomes, scores = self.fetched((population, fitness), listed)
        return Shortlist(genomes, scores, listed, self._size(fitness))
