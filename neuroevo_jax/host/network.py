"""Networks in NumPy and float64, for simulators that take one step at a time."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.host.actions import Outline, action
from neuroevo_jax.host.functions import AGGREGATIONS, Function, on_arrays, on_floats
from neuroevo_jax.host.spaces import spaces_of

# Up to so many nodes and links between them, Python's floats are quicker than calls of NumPy.
_MAX_WALKED = 200
# An offset of up to so many times its scale goes into the biases. A larger one would lose digits.
_MAX_FOLDED = 1000


class Plan(NamedTuple):
    """A network's numbers. Its N computed nodes are the hidden ones, then the outputs."""

    weights: np.ndarray  # [N, I + 1 + N], from the inputs, the bias and the computed nodes
    functions: tuple[Function, ...]  # [N]
    gains: tuple[float, ...]  # [N]
    num_outputs: int
    state_size: int  # the hidden nodes come first in a state, and the outputs last
    inputs: Any  # None, or the offsets and scales of the user's units
    outputs: Any
    fill: Any = None  # or for each input what takes the place of NaN
    codes: tuple[np.ndarray, ...] = ()  # each [I]: values that stand for NaN
    kinds: tuple[tuple[str, float], ...] = ()  # [N] aggregations and time constants, unless plain


def _places(nodes: Any) -> Any:
    """An index for these ascending nodes: a slice if they have no gaps, which copies nothing."""
    is_run = len(nodes) > 0 and nodes[-1] - nodes[0] == len(nodes) - 1
    return slice(nodes[0], nodes[-1] + 1) if is_run else np.array(nodes, int)


class _Pass:
    """A plan, arranged for computing."""

    def __init__(self, plan: Plan) -> None:
        size, self.functions = len(plan.weights), plan.functions
        self.num_hidden = hidden = size - plan.num_outputs
        weights = plan.weights * np.array(plan.gains)[:, None]
        offset, scale = plan.inputs or (0.0, 1.0)
        self.incoming = np.ascontiguousarray(weights[:, : -size - 1] / scale)
        self.bias, lateral = weights[:, -size - 1], weights[:, -size:]
        self.offset: Any = np.array(offset)
        if (np.abs(offset) <= _MAX_FOLDED * np.abs(scale)).all():
            self.bias, self.offset = self.bias - (self.incoming * offset).sum(axis=1), None
        self.forwards = np.tril(lateral, -1) * (np.arange(size) < hidden)
        self.kept = np.r_[:hidden, plan.state_size - plan.num_outputs : plan.state_size]
        self.backwards = None
        if plan.state_size:
            self.backwards = np.zeros((size, plan.state_size))
            self.backwards[:, self.kept] = lateral - self.forwards
        self.output_map = plan.outputs and tuple(map(np.array, plan.outputs))
        is_small = size + np.count_nonzero(self.forwards) <= _MAX_WALKED
        self.nodes = self._nodes() if is_small else None

    def _nodes(self) -> list[tuple[Any, ...]]:
        rows = zip(self.bias.tolist(), self.forwards.tolist(), self.functions, strict=True)
        return [
            (node, bias, [link for link in enumerate(row) if link[1]], on_floats(function))
            for node, (bias, row, function) in enumerate(rows)
        ]

    @functools.cached_property
    def _layers(self) -> list[tuple[Any, ...]]:
        """Nodes that can be computed together, with their function, sources and weights."""
        depths = np.zeros(len(self.forwards), int)
        groups: dict[tuple[int, Any], list[int]] = {}
        for node, (row, function) in enumerate(zip(self.forwards, self.functions, strict=True)):
            depths[node] = 1 + depths[row != 0].max(initial=0)
            groups.setdefault((depths[node], function), []).append(node)
        layers = []
        for (_, function), nodes in sorted(groups.items(), key=lambda group: group[0][0]):
            sources = np.flatnonzero(self.forwards[nodes].any(axis=0))
            weights = self.forwards[nodes][:, sources].T
            layers.append((_places(nodes), function, _places(sources), weights))
        return layers

    def in_layers(self, state: Any, x: np.ndarray) -> np.ndarray:
        """The nodes' values [..., N]."""
        with np.errstate(all="ignore"):
            # Each node's values for all rows lie together.
            values = (self.incoming @ x.T).T if x.ndim == 2 else x @ self.incoming.T
            values += self.bias
            if self.backwards is not None:
                values = values + state @ self.backwards.T
            for nodes, function, sources, weights in self._layers:
                totals = values[..., nodes]
                if len(weights):
                    totals = totals + values[..., sources] @ weights
                values[..., nodes] = on_arrays(function, totals)
        return values

    def node_by_node(self, state: Any, x: np.ndarray) -> list[float]:
        """The same for one observation."""
        totals = self.incoming.dot(x)
        if self.backwards is not None:
            totals += self.backwards.dot(state)
        values = totals.tolist()
        for node, total, links, function in self.nodes:  # type: ignore[union-attr]
            total += values[node]
            for source, weight in links:
                total += weight * values[source]
            values[node] = total if function is None else function(total)
        return values


class _VariedPass:
    """For nodes with aggregations or time constants. Each overwrites its place among all values."""

    offset = None

    def __init__(self, plan: Plan) -> None:
        self._plan, bias = plan, plan.weights.shape[1] - len(plan.weights) - 1
        self.num_hidden = len(plan.weights) - plan.num_outputs
        self.kept = np.r_[: self.num_hidden, plan.state_size - plan.num_outputs : plan.state_size]
        self.output_map = plan.outputs and tuple(map(np.array, plan.outputs))
        self._biases, self._first = plan.weights[:, bias], bias + 1
        is_link = (plan.weights != 0) & (np.arange(plan.weights.shape[1]) != bias)
        self._sources = list(map(np.flatnonzero, is_link))
        self._scaling = plan.inputs and tuple(map(np.array, plan.inputs))
        is_small = len(plan.weights) + is_link.sum() <= 4 * _MAX_WALKED  # it has no layers
        self.nodes = list(map(self._node, range(len(plan.weights)))) if is_small else None

    def _node(self, node: int) -> tuple[Any, ...]:
        plan, sources = self._plan, self._sources[node]
        links = list(zip(sources.tolist(), plan.weights[node, sources].tolist(), strict=True))
        kind, time = plan.kinds[node]
        bias = float(self._biases[node]) + (kind == "product" and not links)
        join = AGGREGATIONS[kind][1] if links and kind != "sum" else None
        function = on_floats(plan.functions[node])
        return self._first + node, links, join, bias, plan.gains[node], function, 1 / float(time)

    def node_by_node(self, state: Any, x: np.ndarray) -> list[float]:
        """`in_layers` for one observation."""
        table = (x if self._scaling is None else (x - self._scaling[0]) / self._scaling[1]).tolist()
        table.append(1.0)
        has_state, hidden_end = self._plan.state_size, self._first + self.num_hidden
        table += np.asarray(state)[self.kept].tolist() if has_state else [0.0] * len(self.kept)
        values = []
        for place, links, join, total, gain, function, rate in self.nodes:  # type: ignore[union-attr]
            if join is None:
                for source, weight in links:
                    total += weight * table[source]
            else:
                total += join([weight * table[source] for source, weight in links])
            value = gain * total if function is None else function(gain * total)
            values.append(value if rate == 1 else (1 - rate) * table[place] + rate * value)
            if place < hidden_end:
                table[place] = values[-1]
        return values

    def in_layers(self, state: Any, x: np.ndarray) -> np.ndarray:
        """The nodes' values [..., N]."""
        plan, first = self._plan, self._first
        offset, scale = plan.inputs or (0.0, 1.0)
        table = np.zeros((*x.shape[:-1], plan.weights.shape[1]))
        table[..., : first - 1] = (x - offset) / scale
        if state is not None:
            table[..., first:] = state[..., self.kept]
        values = np.empty_like(table[..., first:])
        with np.errstate(all="ignore"):
            for node, (sources, (kind, time)) in enumerate(
                zip(self._sources, plan.kinds, strict=True)
            ):
                terms = table[..., sources] * plan.weights[node, sources]
                total = (
                    AGGREGATIONS[kind][0](terms, -1) if len(sources) else float(kind == "product")
                )
                value = on_arrays(
                    plan.functions[node], plan.gains[node] * np.asarray(total + self._biases[node])
                )
                values[..., node] = (
                    value if time == 1 else (1 - 1 / time) * table[..., first + node] + value / time
                )
                if node < self.num_hidden:
                    table[..., first + node] = values[..., node]
        return values


class PlainNetwork:
    """One network in NumPy, in the user's units. This is what a `PythonObjective` receives."""

    def __init__(self, plan: Plan, action_space: Outline | None = None, spaces: Any = None) -> None:
        self._action_space, self._spaces = action_space, spaces
        self._plan, self._row_shape = plan, (plan.weights.shape[1] - len(plan.weights) - 1,)
        self.num_inputs, self.num_outputs = self._row_shape[0], plan.num_outputs
        self.num_hidden, self.recurrent = len(plan.weights) - plan.num_outputs, plan.state_size > 0

    def __reduce__(self) -> Any:
        return PlainNetwork, (self._plan, self._action_space, self._spaces)

    @functools.cached_property
    def _pass(self) -> Any:
        return (_VariedPass if self._plan.kinds else _Pass)(self._plan)

    @functools.cached_property
    def _link_by_link(self) -> _VariedPass:
        kinds = self._plan.kinds or (("sum", 1.0),) * len(self._plan.weights)
        return _VariedPass(self._plan._replace(kinds=kinds))

    def _values(self, state: Any, x: np.ndarray, is_one_row: bool) -> Any:
        """The nodes' values [..., N], which for one row may be a list."""
        own = self._pass
        centred = x if own.offset is None else x - own.offset
        if is_one_row and own.nodes and (not self.recurrent or np.ndim(state) == 1):
            try:
                if math.isfinite(sum(values := own.node_by_node(state, centred))):
                    return values
            except (ArithmeticError, ValueError):  # where NumPy gives NaN or infinity
                pass
        state = np.asarray(state) if self.recurrent else None
        if np.isfinite(values := own.in_layers(state, centred)).all():
            return values
        # A matrix product would carry NaN and infinity along links that do not exist.
        return self._link_by_link.in_layers(state, x)

    @property
    def num_links(self) -> int:
        """The number of links, with those from the bias."""
        return int(np.count_nonzero(self._plan.weights))

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
        """The state [*batch_shape, ...] before the first step; empty if there is none."""
        return np.zeros((*batch_shape, self._plan.state_size))

    def step(self, state: Any, x: Any) -> tuple[Any, np.ndarray]:
        """One time step: the next state, and outputs [..., O] for inputs [..., I]."""
        own, x = self._pass, np.asarray(x, float)
        is_one_row = x.shape == self._row_shape
        if not is_one_row and x.shape[-1:] != self._row_shape:
            raise ValueError(
                f"the network takes {self.num_inputs} inputs, so x must be "
                f"[..., {self.num_inputs}]; got shape {x.shape}"
            )
        if self._plan.fill:
            for codes in self._plan.codes:
                x = np.where(x == codes, np.nan, x)
            x = np.where(np.isnan(x), self._plan.fill, x)
        values, first = self._values(state, x, is_one_row), own.num_hidden
        outputs = np.array(values[first:]) if type(values) is list else values[..., first:]
        if self.recurrent:
            state = self.initial_state(outputs.shape[:-1])
            state[..., own.kept] = values
            state[..., -self.num_outputs :] = np.minimum(np.maximum(outputs, -1.0), 1.0)
        if own.output_map:
            outputs = outputs * own.output_map[1] + own.output_map[0]
        return state, outputs

    def __call__(self, x: Any) -> np.ndarray:
        """Outputs [..., O] for inputs [..., I].

        A recurrent network reads x [..., steps, I] as a sequence, from its initial state.
        """
        if not self.recurrent:
            return self.step(None, x)[1]
        x = np.asarray(x, float)
        if x.ndim < 2:
            return self.step(self.initial_state(), x)[1]
        state = self.initial_state(x.shape[:-2])
        outputs = np.empty((*x.shape[:-1], self.num_outputs))
        for time in range(x.shape[-2]):
            state, outputs[..., time, :] = self.step(state, x[..., time, :])
        return outputs

    def predict(self, x: Any) -> Any:
        """What `Model.predict` gives: labels, actions, or else the outputs."""
        outputs = self(x)
        return outputs if self._action_space is None else action(self._action_space, outputs)

    def act(self, state: Any, observation: Any) -> tuple[Any, Any]:
        """Like `step`, from the environment's observation to the action that `Model.act` gives."""
        state, outputs = self.step(state, self._inputs(observation, np.shape(state)[:-1]))
        return state, action(self._action_space, outputs)

    def _inputs(self, observation: Any, batch_shape: tuple[int, ...]) -> Any:
        if self._spaces is not None:
            return spaces_of(*self._spaces).all_inputs(observation, batch_shape)
        if hasattr(observation, "keys") or hasattr(observation, "_fields"):
            raise ValueError(
                "outside Gymnasium a plain network takes its observation as an array, in the "
                "order of the inputs; model.act takes one with names"
            )
        x = np.asarray(observation, float)
        return x if x.shape[-1:] == self._row_shape else x.reshape(*batch_shape, -1)

    def __repr__(self) -> str:
        ends = f"{self.num_inputs} inputs, {self.num_outputs} outputs"
        return f"PlainNetwork({ends}, {self.num_hidden} hidden nodes, {self.num_links} links)"


class PlainPopulation(list[PlainNetwork]):
    """A list of networks, which can also be applied together."""

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
        """A state for each network, [P, *batch_shape, ...]."""
        return self[0].initial_state((len(self), *batch_shape))

    def step(self, state: Any, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """One time step of each network, from its own state and its own inputs [P, ..., I]."""
        if np.ndim(x) < 2 or not len(state) == len(x) == len(self):
            raise ValueError(
                f"{len(self)} networks need a state and inputs for each; got the shapes "
                f"{np.shape(state)} and {np.shape(x)}"
            )
        states, outputs = zip(*map(PlainNetwork.step, self, state, x), strict=True)
        return np.array(states), np.array(outputs)

    def act(self, state: Any, observations: Any) -> tuple[np.ndarray, Any]:
        """Like `step`, from each network's own observation to its action."""
        state, outputs = self.step(state, self[0]._inputs(observations, np.shape(state)[:-1]))
        return state, action(self[0]._action_space, outputs)

    def __call__(self, x: Any) -> np.ndarray:
        """Every network's outputs [P, ..., O] for the same inputs [..., I]."""
        return np.array([network(x) for network in self])
