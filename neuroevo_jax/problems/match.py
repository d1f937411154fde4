"""Self-play, with the hall of fame of Rosin and Belew, "New Methods for Competitive Coevolution".

Axes: P genomes, K opponents.
"""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree, concatenate, static
from neuroevo_jax.core.random import below, mix, uniforms
from neuroevo_jax.core.selection import best_first, permutation
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.kernels.choice import by_platform
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaled import ScaledNetwork
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem, Scorer
from neuroevo_jax.problems.objective import Objective, OfNetworks
from neuroevo_jax.problems.untraceable import explaining_plain_python

MAX_HALL = 1024


class Champions(Pytree):
    """Genomes with the generation that each was scored in, 0 for none, and its place there."""

    genomes: Genome
    generation: Array
    index: Array


class MatchState(Pytree):
    """Whom the next generation meets, and the hall of fame."""

    opponents: Genome
    hall: Champions


class _Scripted:
    """A function that a game can call like a network. Its random numbers follow its inputs."""

    def __init__(self, function: Callable[..., Any], num_outputs: int, key: Array) -> None:
        self._function, self._num_outputs, self._key = function, num_outputs, key
        others = list(inspect.signature(function).parameters.values())[1:2]
        self._takes_key = any(each.name == "key" or each.default is each.empty for each in others)

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros(batch_shape, jnp.uint32)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        words = lax.bitcast_convert_type(jnp.asarray(x, jnp.float32).ravel(), jnp.uint32)
        seen = mix(mix(words) + jnp.arange(words.size, dtype=jnp.uint32)).sum(dtype=jnp.uint32)
        key = jax.random.fold_in(jax.random.fold_in(self._key, seen), state.max())
        try:
            outputs = jnp.asarray(self._function(x, *[key] * self._takes_key))
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise ValueError("an opponent must be written in JAX, as the game is") from error
        if outputs.shape[-1:] != (self._num_outputs,):
            raise ValueError(
                f"an opponent must give {self._num_outputs} outputs, got shape {outputs.shape}"
            )
        return state + 1, outputs

    def __call__(self, x: Array) -> Array:
        return self.step(self.initial_state(), x)[1]


def _player(model: Model) -> Network:
    return ScaledNetwork.of(model.genome.fast_network(), model.scaling, model.schema)


def strangers(key: Array, population: Genome, number: int) -> Genome:
    """Random members, with random weights of the size that their own have."""
    pick_key, weight_key = jax.random.split(key)
    genomes = population[below(uniforms(pick_key, number), len(population))]
    weights, axes = genomes.weights, tuple(range(1, genomes.weights.ndim))
    size = jnp.sqrt(jnp.mean(weights**2, axes, where=genomes.enabled, keepdims=True))
    drawn = jnp.nan_to_num(size) * jax.random.normal(weight_key, weights.shape, weights.dtype)
    return genomes.with_weights(jnp.where(genomes.enabled, drawn, 0))


def _one_number(score: Any) -> Array:
    if isinstance(score, str) or not jax.tree_util.all_leaves([score]) or jnp.size(score) != 1:
        shown = f"the shape {score.shape}" if isinstance(score, Array) else repr(score)
        raise ValueError(f"game must return one number, the first network's score; got {shown}")
    return jnp.asarray(score, default_float()).reshape(())


class _Game(OfNetworks):
    def apply(self, *arguments: Any) -> Array:
        return _one_number(super().apply(*arguments))


class Match(Problem):
    """A game for two networks, which evolve by playing each other.

    All genomes of a generation meet the same opponents, in both seats. Fitness is the mean score,
    and says nothing about progress. A run's winner is chosen by a tournament, and a fixed opponent
    in `test=` measures it.

    Attributes:
        game: `game(first, second, key)`, written in JAX, plays once and returns the score of the
            network `first`. That of `second` is its negative.
        num_inputs: Those of each network.
        num_outputs: Likewise.
        num_rivals: Opponents from the generation before: its best, and others at random.
        num_strangers: Opponents from that generation whose weights are drawn anew. They reach
            positions that the evolved networks have learned to avoid.
        num_champions: Opponents from the hall of fame.
        hall_size: The earlier generations' champions that are kept, as an even sample of all.
    """

    game: Callable[..., Any] = static()
    num_inputs: int = static()
    num_outputs: int = static()
    _: KW_ONLY
    num_rivals: int = static(default=4)
    num_strangers: int = static(default=20)
    num_champions: int = static(default=8)
    hall_size: int = static(default=64)

    def __post_init__(self) -> None:
        if not callable(self.game):
            raise ValueError(f"game must be a function of (first, second, key), got {self.game!r}")
        self._normalise(
            num_inputs=check_count("num_inputs", self.num_inputs),
            num_outputs=check_count("num_outputs", self.num_outputs),
            num_rivals=check_count("num_rivals", self.num_rivals, high=MAX_HALL),
            num_strangers=check_count("num_strangers", self.num_strangers, 0, MAX_HALL),
            num_champions=check_count("num_champions", self.num_champions, 0, MAX_HALL),
            hall_size=check_count("hall_size", self.hall_size, high=MAX_HALL),
        )

    @property
    def arity(self) -> tuple[int, int]:
        return self.num_inputs, self.num_outputs

    def scorer(self, scaling: Scaling, schema: Schema) -> Scorer:
        # A subclass may use `game` in its own way.
        is_plain = type(self) is Match and not isinstance(self.game, _Game)
        own = self.replace(game=_Game(self.game)) if is_plain else self
        return super(Match, own).scorer(scaling, schema)

    def _play(self, first: Any, second: Any, key: Array) -> Array:
        with explaining_plain_python(self.game):
            return _one_number(self.game(first, second, key))

    def _in_both_seats(self, own: Any, other: Any, key: Array) -> Array:
        """One key serves both games, so that luck favours neither player."""
        return (self._play(own, other, key) - self._play(other, own, key)) / 2

    def scores(self, population: Model, opponents: Genome, key: Array) -> Array:
        """Each genome's mean score [P, K] in the two games against each opponent."""
        others, keys = population.replace(genome=opponents), jax.random.split(key, len(opponents))

        def of_genome(own: Network, _: None) -> Array:
            def against(other: Model, own_key: Array) -> Array:
                return self._in_both_seats(own, _player(other), own_key)

            return jax.vmap(against)(others, keys)

        return population.map(of_genome)

    def score(self, population: Model, key: Array, generation: Array, state: MatchState) -> Array:
        def is_sound(opponent: Model, own_key: Array) -> Array:
            """One that fails against itself would make every genome fail."""
            player = _player(opponent)
            return jnp.isfinite(self._play(player, player, own_key))

        opponents = population.replace(genome=state.opponents)
        keys = jax.random.split(key, len(opponents))  # as in `scores`
        counts = by_platform(lambda: jax.vmap(is_sound)(opponents, keys))
        return self.scores(population, state.opponents, key).mean(axis=1, where=counts)

    def meet(self, state: Any, population: Model, key: Array) -> MatchState:
        def some(number: int) -> Genome:
            return population.genome[jnp.arange(number) % len(population)]

        zeros = jnp.zeros(self.hall_size, jnp.int32)
        hall = Champions(some(self.hall_size), zeros, zeros)
        return MatchState(some(self.num_rivals + self.num_strangers + self.num_champions), hall)

    def remember(
        self, state: MatchState, population: Model, fitness: Array, key: Array, generation: Array
    ) -> MatchState:
        tie_key, slot_key, rival_key, hall_key, stranger_key = jax.random.split(key, 5)
        ranked, num_sound = best_first(tie_key, fitness), jnp.isfinite(fitness).sum(dtype="i4")
        champion = Champions(population.genome[ranked[0]], generation, ranked[0])
        # Once the hall is full, every champion so far has the same chance to be in it.
        is_full = generation > self.hall_size
        slot = jnp.where(is_full, below(uniforms(slot_key), generation), generation - 1)
        slot = jnp.where(num_sound > 0, slot, self.hall_size)
        hall = jax.tree.map(lambda a, new: a.at[slot].set(new, mode="drop"), state.hall, champion)
        pool = jnp.where(num_sound > 0, num_sound, len(fitness))
        rivals = ranked[below(uniforms(rival_key, self.num_rivals), pool).at[0].set(0)]
        shuffled = permutation(hall_key, self.hall_size)
        famous = shuffled[jnp.arange(self.num_champions) % self.hall_size]
        opponents = concatenate(
            population.genome[rivals],
            strangers(stranger_key, population.genome, self.num_strangers),
            hall.genomes[famous],
        )
        return MatchState(opponents, hall)

    def against(self, opponent: Any, num_games: int = 16) -> Objective:
        """The problem of playing a fixed `opponent`, so many times in each seat.

        That is a model, or a function `opponent(x)` or `opponent(x, key)` that gives the outputs
        that a network would. Fitness is the mean score.
        """
        num_games = check_count("num_games", num_games)
        opponent = Model(opponent) if isinstance(opponent, Genome) else opponent
        if isinstance(opponent, Model):
            opponent.single("an opponent").matching(*self.arity)
        elif not callable(opponent):
            raise TypeError(f"an opponent is a model or a function of (x, key), got {opponent!r}")

        def player(key: Array) -> Any:
            if isinstance(opponent, Model):
                return _player(opponent)
            return _Scripted(opponent, self.num_outputs, key)

        def fitness(network: Network, key: Array, generation: Array) -> Array:
            def play(keys: Array) -> Array:
                return self._in_both_seats(network, player(keys[0]), keys[1])

            return jax.vmap(play)(jax.random.split(key, (num_games, 2))).mean()

        return Objective(fitness, *self.arity, key_scope="generation")
