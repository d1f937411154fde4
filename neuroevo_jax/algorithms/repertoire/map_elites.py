"""MAP-Elites, from Mouret and Clune, "Illuminating search spaces by mapping elites".

The step is that of Vassiliades and Mouret, "Discovering the Elite Hypervolume by Leveraging
Interspecies Correlation". The thresholds are those of Fontaine and Nikolaidis, "Covariance Matrix
Adaptation MAP-Annealing".
"""

import math
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.repertoire import cells as tessellation
from neuroevo_jax.algorithms.repertoire.elites import Bounds, Elites, leaders
from neuroevo_jax.algorithms.wrappers.base import Wrapper
from neuroevo_jax.core import selection
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.core.random import below, normal, random_bits, split, uniforms, unit
from neuroevo_jax.core.settings import check_count, check_number, number, rate, setting
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.operators import Operators, Overflows

MAX_CELLS = 2**22
NAN_COLUMN = "num_nan_behaviours"
_USUAL_STEPS, _USUAL_CELLS = 20, 400
_SHARE_OF_IMPROVERS = 0.1
# What a genome of a generation is, unless it is the elite of a cell that is scored again.
_CHILD, _CHALLENGER = -1, -2


def _check_bounds(name: str, value: Any) -> Bounds | None:
    if value is None:
        return None
    pairs = np.array(value, object)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError(
            f"{name} must be a pair (low, high) for each number of a behaviour, got {value!r}"
        )
    bounds = tuple((check_number(name, low), check_number(name, high)) for low, high in pairs)
    if not all(np.float32(low) < np.float32(high) for low, high in bounds):
        raise ValueError(f"{name} must be pairs with low below high, got {value!r}")
    return bounds


def _check_cells(name: str, value: Any) -> Any:
    if not np.ndim(value):
        return None if value is None else check_count(name, value, high=MAX_CELLS)
    shape = tuple(check_count(name, each) for each in value)
    check_count(f"the number of {name}", math.prod(shape), high=MAX_CELLS)
    return shape


def _check_floor(name: str, value: Any) -> Any:
    return None if value is None else check_number(name, value)


class MapElitesState(Pytree):
    """The genomes to score next, each with its role, and the elites."""

    population: Genome
    roles: Array
    elites: Elites
    candidates: Any  # of a `Voronoi`
    thresholds: Array  # for each cell; minus infinity stands for the floor


class MapElites(Wrapper, tag="map-elites"):
    """Cuts the space of behaviours into cells, and keeps the fittest genome of each.

    Children come from the elites. Of `algorithm` it uses the operators and `population_size`, and
    not the selection. A run's `repertoire` has the elites.

    Attributes:
        bounds: A pair (low, high) for each number of `Evaluation.behaviour`. Where a problem gives
            none, the behaviour is the hidden nodes and then the links, by default up to capacity.
        cells: The steps of a grid along each of those numbers, or the number of cells in a Voronoi
            tessellation. By default 20 steps for up to two numbers, and otherwise 400 cells.
        floor: The QD score is the sum of the elites' fitness above this. By default zero or, if
            that is lower, the first generation's worst fitness.
        line_deviation: A child moves by a multiple of the difference between another elite and its
            parent. This is that multiple's standard deviation.
        improver_rate: The share of children whose parent is from a cell in which a genome of the
            last generation most exceeded the threshold.
        threshold_rate: A cell's threshold rises by this share of what it is exceeded by.
        rescore_rate: The share of a generation that scores elites again. A run scores none again
            if fitness is fixed. With ask and tell, pass 0 for that.
    """

    bounds: Any = setting(None, _check_bounds, is_static=True)
    cells: Any = setting(None, _check_cells, is_static=True)
    _: KW_ONLY
    floor: float | None = setting(None, _check_floor, is_static=False)
    line_deviation: float = number(0.4)
    improver_rate: float = rate(0.5)
    threshold_rate: float = rate(0.03)
    rescore_rate: float = rate(0.25)

    def __post_init__(self) -> None:
        super().__post_init__()
        operators = getattr(self.algorithm, "operators", None)
        if isinstance(self.algorithm, Wrapper) or not isinstance(operators, Operators):
            raise ValueError(
                "MapElites breeds with the operators of an algorithm such as ne.NEAT() or "
                f"ne.AdaptiveGASP(), and cannot stand around {type(self.algorithm).__name__}"
            )
        num_axes = 2 if self.bounds is None else len(self.bounds)
        if isinstance(self.cells, tuple) and len(self.cells) != num_axes:
            raise ValueError(
                f"cells must have a number for each of the {num_axes} bounds, got {self.cells!r}"
            )

    @property
    def is_outermost(self) -> bool:
        return True

    @property
    def ignores_offset(self) -> bool:
        return False

    def knowing(self, is_fixed: Array) -> Algorithm:
        return self.replace(rescore_rate=jnp.where(is_fixed, 0, self.rescore_rate))

    def kept(self, state: MapElitesState) -> dict[str, Any]:
        return {"elites": state.elites}

    def ask(self, state: MapElitesState) -> Genome:
        return state.population

    def with_population(self, state: MapElitesState, population: Any) -> MapElitesState:
        return state.replace(population=population)

    def _space(self, genomes: Genome) -> tuple[Bounds, Any]:
        """The bounds and the cells, with their defaults."""
        if self.bounds is not None:
            grid = (_USUAL_STEPS,) * len(self.bounds)
            return self.bounds, self.cells or (grid if len(grid) <= 2 else _USUAL_CELLS)
        most = genomes.max_hidden, math.prod(genomes.weights.shape[1:])
        sizes = tuple((-0.5, each + 0.5) for each in most)
        return sizes, self.cells or (genomes.max_hidden + 1, _USUAL_STEPS)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> MapElitesState:
        size = self.population_size
        population = start or self.algorithm.operators.first(key, size, arity)
        (bounds, cells), centres, candidates = self._space(population), None, None
        if isinstance(cells, int):
            found, cells = tessellation.voronoi(cells, len(bounds)), (cells,)
            centres, candidates = found.centres, found.candidates
        stand_ins = population[jnp.arange(math.prod(cells)) % size]
        elites = Elites.empty(stand_ins, self.floor, centres, bounds, cells)
        roles = jnp.full(size, _CHILD, jnp.int32)
        return MapElitesState(population, roles, elites, candidates, elites.fitness)

    def _behaviour(self, genomes: Genome, given: Any, num_axes: int) -> Array:
        """Each genome's [P, B]."""
        if given is None:
            given = jnp.stack([genomes.num_hidden, genomes.links().sizes()], axis=1)[:, :num_axes]
        elif self.bounds is None:
            raise ValueError(
                "this problem gives a behaviour, so MapElites needs its bounds: a pair (low, high) "
                "for each of its numbers"
            )
        points = given.reshape(len(genomes), -1).astype(default_float())
        if points.shape[1] != num_axes:
            raise ValueError(
                f"bounds has {num_axes} pairs, but a behaviour has {points.shape[1]} numbers; "
                "without ne.Evaluation(fitness, behaviour=...) it is the hidden nodes and the links"
            )
        return points

    def _locate(self, state: MapElitesState, points: Array) -> tuple[Array, Array]:
        """Each behaviour's cell, and whether it had to be moved into the bounds."""
        elites = state.elites
        low, high = np.array(elites.bounds, points.dtype).T
        inside = jnp.nan_to_num((points - low) / (high - low)).clip(0, 1)
        is_outside = ((points < low) | (points > high)).any(axis=1)
        if elites.centres is None:
            return tessellation.in_grid(inside, elites.shape), is_outside
        return tessellation.Voronoi(elites.centres, state.candidates).locate(inside), is_outside

    def _insert(
        self, state: MapElitesState, cells: Array, fitness: Array, points: Array
    ) -> tuple[Elites, Array]:
        """The elites after a generation, and the next role of each genome that stays for one.

        Where scores do not repeat, a child that would win a cell must do so again as a challenger.
        Even that score is chosen for being high, so the new elite is scored once more.
        """
        elites, roles, size = state.elites, state.roles, len(state.elites.fitness)
        is_elite, is_early = roles >= 0, (roles == _CHILD) & (self.rescore_rate > 0)
        groups = jnp.where(jnp.isfinite(fitness), cells + size * is_early, 3 * size)
        groups = jnp.where(is_elite, 2 * size + roles, groups)
        leads = leaders(groups, jnp.where(is_elite, 0, fitness), 3 * size)
        elites = elites.with_floor(fitness).rescored(roles.clip(0), fitness, leads & is_elite)
        wins = leads & ~is_elite & (fitness > elites.fitness[cells])
        num_scores = jnp.full(len(cells), self.rescore_rate == 0, jnp.int32)
        entries = state.population, fitness, num_scores, points
        next_roles = jnp.where(is_early, _CHALLENGER, cells)
        next_roles = jnp.where(wins & (self.rescore_rate > 0), next_roles, _CHILD)
        return elites.entered(cells, entries, wins & ~is_early), next_roles

    def _to_rescore(self, key: Array, elites: Elites, is_free: Array) -> Array:
        """For each place in a generation, the cell whose elite takes it, or -1.

        The first is the best, so that the last generation holds it as a finalist.
        """
        chance, start = uniforms(key, len(is_free)), uniforms(split(key)[0])
        is_taken = is_free & ((chance < self.rescore_rate) | (jnp.cumsum(is_free) == 1))
        number, total = jnp.cumsum(is_taken, dtype=jnp.int32), elites.num_filled
        cells = elites.filled[(below(start, total) + number) % total.clip(1)]
        cells = jnp.where(number == 1, elites.fitness.argmax().astype(jnp.int32), cells)
        return jnp.where(is_taken & (number <= total) & (self.rescore_rate > 0), cells, -1)

    def _improvers(
        self, state: MapElitesState, elites: Elites, cells: Array, fitness: Array
    ) -> tuple[Array, Array]:
        """The thresholds, and the cells [P] of the genomes by their gain, or -1 for no elite."""
        old = jnp.maximum(state.thresholds[cells], elites.floor)
        counts = (state.roles == _CHILD) & jnp.isfinite(fitness + elites.fitness[cells])
        gains = jnp.where(counts, fitness - old, -jnp.inf)
        raised = jnp.where(counts, old + self.threshold_rate * gains, -jnp.inf)
        ranked = jnp.where(counts, cells, -1)[selection.descending_order(gains)]
        return state.thresholds.at[cells].max(raised), ranked

    def _breed(
        self, key: Array, old: Genome, elites: Elites, improvers: Array, copied: Array, stays: Array
    ) -> tuple[Genome, Overflows]:
        """Children of elites, but in some places a copy of the elite in the cell `copied`.

        The `old` genomes that stay keep their places.
        """
        pick_key, line_key, breed_key = split(key, 3)
        size, operators, is_child = len(copied), self.algorithm.operators, copied < 0
        (chance, pick), picks = jnp.split(uniforms(pick_key, 4, size), 2)
        total = jnp.where(elites.num_filled > 0, elites.num_filled, len(elites.filled))
        parents, others = elites.filled[below(picks, total)]
        improver = improvers[below(pick, math.ceil(_SHARE_OF_IMPROVERS * size))]
        parents = jnp.where((chance < self.improver_rate) & (improver >= 0), improver, parents)
        # In the order of their cells, so that a large repertoire is read from cached memory.
        parents = jnp.where(is_child, selection.ascending(parents).astype(jnp.int32), copied)
        is_child, wanted = is_child & ~stays, jnp.where(stays, -1, parents)
        children, overflows = operators.mutants_over(
            old, breed_key, elites.genomes, wanted, is_child
        )
        scale = is_child * self.line_deviation * normal(unit(random_bits(line_key, size)))
        return operators.add_difference(children, elites.genomes, others, parents, scale), overflows

    def respond(self, key: Array, state: Any, evaluation: Evaluation) -> tuple[Any, Info]:
        rescore_key, breed_key = split(key)
        points = self._behaviour(state.population, evaluation.behaviour, len(state.elites.bounds))
        cells, is_outside = self._locate(state, points)
        is_finite = jnp.isfinite(points).all(axis=1)
        fitness = jnp.where(is_finite | (state.roles >= 0), evaluation.fitness, -jnp.inf)
        elites, roles = self._insert(state, cells, fitness, points)
        thresholds, improvers = self._improvers(state, elites, cells, fitness)
        stays = roles != _CHILD
        copied = self._to_rescore(rescore_key, elites, ~stays)
        population, overflows = self._breed(
            breed_key, state.population, elites, improvers, copied, stays
        )
        metrics = {
            "coverage": elites.num_filled / len(elites.fitness),
            "qd_score": elites.qd_score,
            "num_out_of_bounds": (is_outside & is_finite).sum(dtype=jnp.int32),
            NAN_COLUMN: (~is_finite).sum(dtype=jnp.int32),
        }
        roles = jnp.where(stays, roles, copied)
        state = state.replace(
            population=population, roles=roles, elites=elites, thresholds=thresholds
        )
        return state, Info(overflows=overflows, metrics=metrics)
