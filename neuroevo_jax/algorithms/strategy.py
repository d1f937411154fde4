"""evosax's strategies on the weights of a fixed network."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.core.extras import require
from neuroevo_jax.core.platform import inside_trace
from neuroevo_jax.core.pytree import Pytree, field_values, is_traced, static
from neuroevo_jax.core.random import jax_keys
from neuroevo_jax.core.settings import check_count, choice, count, setting
from neuroevo_jax.core.tracing import reading
from neuroevo_jax.genomes.activations import activation
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.dense import DenseGenome
from neuroevo_jax.genomes.graph.layered import Layers
from neuroevo_jax.genomes.operators import check_alike

# In the history: 1 for a generation after which the strategy started again, and otherwise 0.
RESTART_COLUMN = "strategy_restarts"


def _evosax() -> Any:
    return require("evosax.algorithms", "strategies")


def _check_strategy(name: str, value: Any) -> Any:
    """One of evosax's own classes becomes its name, which a file can hold."""
    known = _evosax().algorithms
    if inspect.isclass(value) and issubclass(value, _evosax().base.EvolutionaryAlgorithm):
        return next((title for title, kind in known.items() if kind is value), value)
    if not isinstance(value, str) or value not in known:
        raise ValueError(
            f"{name} must be an evosax class or one of {', '.join(known)}, got {value!r}"
        )
    return value


def _check_hidden(name: str, value: Any) -> tuple[int, ...]:
    sizes = value if isinstance(value, tuple | list) else [value]
    return tuple(check_count(name, size) for size in sizes)


def _check_pairs(name: str, value: Any) -> tuple[tuple[str, Any], ...]:
    if not isinstance(value, Mapping | tuple):
        raise ValueError(f"{name} must be a dict, got {value!r}")
    return tuple(sorted(dict(value).items()))


@jax.tree_util.register_pytree_node_class
class _Params(tuple[tuple[str, Any], ...]):
    """Pairs of name and value whose real numbers are traced, so that a sweep compiles once.

    To files and checkpoints it is a plain tuple.
    """

    known_as = tuple  # in the fingerprint of a user's code
    traced: tuple[str, ...]

    def tree_flatten(self) -> tuple[list[Any], Any]:
        fixed = tuple(pair for pair in self if pair[0] not in self.traced)
        return [value for name, value in self if name in self.traced], (self.traced, fixed)

    @classmethod
    def tree_unflatten(cls, constants: Any, values: Any) -> "_Params":
        traced, fixed = constants
        params = cls(sorted([*zip(traced, values, strict=True), *fixed]))
        params.traced = traced
        return params


def _check_params(name: str, value: Any) -> _Params:
    if isinstance(value, _Params):
        return value
    params = _Params(_check_pairs(name, value))
    params.traced = tuple(
        key for key, item in params if isinstance(item, float | np.floating) or is_traced(item)
    )
    return params


def _genomes(layers: Layers, weights: Array) -> Genome:
    """A recurrent layer's nodes are computed one after the other, which no matrix product does."""
    return layers.genomes(weights) if layers.recurrent else DenseGenome.of(layers, weights)


class StrategyState(Pytree):
    """evosax's state, and the points [P, L] that it has asked for."""

    inner: Any
    points: Array
    is_first: Array
    layers: Layers = static()


class Strategy(Algorithm, tag="strategy"):
    """An evosax strategy, such as CMA-ES, on a fixed network. Needs the `strategies` extra.

    A weight is the strategy's number over the root of the links into its node, so that a spread
    of 1 suits any size of network. A strategy whose numbers become NaN or infinite starts again
    around its best genome.

    Attributes:
        strategy: A class of `evosax.algorithms`, its name, or a subclass of your own.
        hidden: The sizes of the hidden layers; an empty tuple gives a linear network.
        activation: The activation of hidden nodes.
        recurrent: Whether each hidden layer is linked to itself.
        options: A dict of further arguments for the strategy's constructor.
        params: A dict of changes to its `default_params`, such as `std_init`.
    """

    strategy: Any = setting("CMA_ES", _check_strategy, is_static=True)
    _: KW_ONLY
    population_size: int = count(150, low=2)
    hidden: tuple[int, ...] = setting((8,), _check_hidden, is_static=True)
    activation: Any = activation("tanh")
    recurrent: bool = choice(False)
    options: Any = setting((), _check_pairs, is_static=True)
    params: Any = setting((), _check_params, is_static=False)

    @property
    def _kind(self) -> Any:
        return _evosax().algorithms.get(self.strategy, self.strategy)

    def declared(self) -> dict[str, dict[str, Any]]:
        """The names that the evosax class declares for `options` and `params`, with their types."""
        options = {
            name: parameter.annotation
            for name, parameter in inspect.signature(self._kind).parameters.items()
            if name not in ("population_size", "solution")
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        # Read from annotations, since building a strategy can take a second.
        getters = (vars(kind).get("_default_params") for kind in self._kind.__mro__)
        returned = (
            inspect.signature(getter.fget).return_annotation
            for getter in getters
            if isinstance(getter, property) and getter.fget
        )
        fields = next(map(dataclasses.fields, filter(dataclasses.is_dataclass, returned)), ())
        return {"options": options, "params": {field.name: field.type for field in fields}}

    def _build(self, layers: Layers) -> tuple[Any, Any]:
        """The strategy and its parameters."""
        kind = self._kind
        # Some work their sizes out with JAX.
        with reading(0), jax.ensure_compile_time_eval():
            solution = jnp.zeros(len(layers.scales), jnp.float32)
            try:
                built = kind(
                    population_size=self.population_size, solution=solution, **dict(self.options)
                )
                return built, built.default_params.replace(**dict(self.params))
            except (AssertionError, TypeError) as error:
                raise ValueError(f"{kind.__name__} refuses these settings: {error}") from error

    def _holds_population(self, built: Any) -> bool:
        """Such a strategy starts from scored genomes; the others start from a mean."""
        return "population" in inspect.signature(built.init).parameters

    def adopt(self, genomes: Any) -> Genome:
        if inside_trace(genomes):  # a run has checked its start before tracing
            return genomes
        layers = self._layers(genomes.arity)
        graphs = genomes.as_graphs() if isinstance(genomes, DenseGenome) else genomes
        like = layers.genomes(jnp.zeros((len(genomes), len(layers.scales))))
        check_alike("start", graphs, like)
        given, wanted = field_values(graphs.with_weights(like.weights)), field_values(like)
        if not all(np.array_equal(given[name], value) for name, value in wanted.items()):
            raise ValueError("start must have the network of this strategy")
        return _genomes(layers, genomes.weights)

    def _layers(self, arity: tuple[int, int]) -> Layers:
        return Layers(arity, self.hidden, self.activation, self.recurrent)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> StrategyState:
        layers, keys = self._layers(arity), jax_keys(key, 3)
        if start is not None:
            points = start.weights / layers.scales
            return self._begun(keys, layers, points, points[0])
        points = jax.random.normal(keys[0], (self.population_size, len(layers.scales)), jnp.float32)
        return self._begun(keys, layers, points, jnp.zeros_like(points[0]))

    def _begun(self, keys: Any, layers: Layers, points: Array, mean: Array) -> StrategyState:
        """A new search from `points` or, if the strategy keeps one mean, from `mean`."""
        (_, first_key, ask_key), (built, params) = keys, self._build(layers)
        if self._holds_population(built):
            inner = built.init(first_key, points, jnp.zeros(len(points)), params)
        else:
            if "means" in inspect.signature(built.init).parameters:
                mean = points[: built.num_populations]
            points, inner = built.ask(ask_key, built.init(first_key, mean, params), params)
        points = points.astype(jnp.float32)
        return StrategyState(_strongly_typed(inner), points, jnp.array(True), layers)

    def ask(self, state: StrategyState) -> Genome:
        return _genomes(state.layers, state.points * state.layers.scales)

    def with_population(self, state: StrategyState, population: Any) -> StrategyState:
        return state.replace(points=population.weights / state.layers.scales)

    def next_state(
        self, key: Array, state: StrategyState, fitness: Array
    ) -> tuple[StrategyState, Info]:
        (tell_key, ask_key), (built, params) = jax_keys(key, 2), self._build(state.layers)
        costs = _costs(fitness)

        def like_before(inner: Any) -> Any:
            return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), inner, state.inner)

        def told() -> Any:
            return like_before(built.tell(tell_key, state.points, costs, state.inner, params)[0])

        def begun() -> Any:
            return like_before(built.init(tell_key, state.points, costs, params))

        inner = lax.cond(state.is_first, begun, told) if self._holds_population(built) else told()
        points, inner = built.ask(ask_key, inner, params)
        points = points.astype(jnp.float32)
        going_on = StrategyState(like_before(inner), points, jnp.array(False), state.layers)

        def anew() -> StrategyState:
            keys, centre = jax_keys(ask_key, 3), _best_point(going_on.inner, state.points, costs)
            around = centre + jax.random.normal(keys[0], points.shape, jnp.float32)
            first = self._begun(keys, state.layers, around.at[0].set(centre), centre)
            return first.replace(inner=like_before(first.inner))

        # A sound state has NaN in its unset parts, so a broken one is known by its genomes.
        is_broken = ~jnp.isfinite(points * state.layers.scales).all()
        info = Info(metrics={RESTART_COLUMN: is_broken.astype(jnp.int32)})
        return lax.cond(is_broken, anew, lambda: going_on), info


def _best_point(inner: Any, points: Array, costs: Array) -> Array:
    """The best finite point of those just scored and evosax's best so far; zeros if none is."""
    points = jnp.vstack([inner.best_solution.reshape(-1, points.shape[1]), points])
    costs = jnp.concatenate([inner.best_fitness.ravel(), costs])
    is_usable = jnp.isfinite(points).all(axis=1) & jnp.isfinite(costs)
    best = points[jnp.where(is_usable, costs, jnp.inf).argmin()]
    return jnp.where(is_usable.any(), best, 0).astype(jnp.float32)


def _strongly_typed(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), tree)


def _costs(fitness: Array) -> Array:
    """evosax minimises finite numbers, so a failure costs a little more than the worst."""
    finite = jnp.isfinite(fitness)
    worst = jnp.where(finite.any(), jnp.where(finite, -fitness, -jnp.inf).max(), 0)
    return jnp.where(finite, -fitness, jnp.minimum(worst + 1e-3 * jnp.abs(worst) + 1e-30, 3e38))
