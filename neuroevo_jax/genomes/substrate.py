"""HyperNEAT's substrate (Stanley, D'Ambrosio and Gauci, "A Hypercube-Based Encoding for Evolving
Large-Scale Neural Networks"): nodes with places, whose weights a pattern network draws."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.arrays import as_table
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, check_count, check_number
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.core.tiling import equal_tiles, map_tiles
from neuroevo_jax.genomes.activations import activation, function_of
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.decoded import DecodedGenome, Decoder
from neuroevo_jax.genomes.graph.layered import Layers
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.network import Network, check_inputs

_LINKS_AT_ONCE = 2**14
# More weights than this between two sheets are drawn again for each call, and never held whole.
_MAX_HELD_LINKS = 2**21


def _sheet(name: str, places: Any) -> tuple[tuple[float, ...], ...]:
    table = as_table(name, places)
    if table.ndim != 2:
        raise ValueError(f"{name} must be [nodes, dimensions], got {table.shape}")
    return tuple(map(tuple, table.tolist()))


class Projection(NamedTuple):
    """The links from one sheet to another, which the pattern network's `output` draws."""

    sources: np.ndarray  # [nodes, D]
    targets: np.ndarray
    output: int
    gain: float


class Substrate(Decoder, tag="substrate"):
    """Sheets of nodes, each fully linked to the next: the inputs, any hidden ones, the outputs.

    The pattern network reads the places of a link's source and target, and their differences. It
    has an output for each sheet's weights, and one for its biases.

    Attributes:
        inputs: The inputs' coordinates, as `[nodes, dimensions]`. If any coordinate of any sheet
            lies outside -1 to 1, all are moved and shrunk together to fit.
        outputs: The outputs' coordinates. These nodes are linear.
        hidden: A list of coordinates, one for each hidden sheet.
        activation: The activation of hidden nodes.
        bias: Whether nodes have biases.
        recurrent: Whether each hidden sheet is linked to itself too.
        threshold: A pattern's value is moved this far towards zero, so a smaller one is no link.
        gains: For each sheet after the inputs, what its weights are multiplied by. By default one
            over the root of the nodes in the sheet before.
    """

    inputs: Any = static()
    outputs: Any = static()
    hidden: Any = static(default=())
    _: KW_ONLY
    activation: Any = activation("tanh")
    bias: bool = static(default=True)
    recurrent: bool = static(default=False)
    threshold: float = static(default=0.2)
    gains: Any = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = () if self.hidden is None else self.hidden
        if any(np.ndim(sheet) != np.ndim(self.inputs) for sheet in given):
            raise ValueError("hidden must be a list of sheets, each shaped like inputs")
        self._normalise(
            inputs=_sheet("inputs", self.inputs),
            outputs=_sheet("outputs", self.outputs),
            hidden=tuple(_sheet("hidden", sheet) for sheet in given),
            bias=check_choice("bias", self.bias, (False, True)),
            recurrent=check_choice("recurrent", self.recurrent, (False, True)),
            threshold=check_number("threshold", self.threshold, 0),
        )
        if len(dimensions := {len(sheet[0]) for sheet in self._given}) > 1:
            raise ValueError(f"all sheets must have the same dimensions, got {sorted(dimensions)}")
        if self.recurrent and not self.hidden:
            raise ValueError("a recurrent substrate needs a hidden sheet")
        if self.gains is not None:
            if np.shape(self.gains) != (len(self.hidden) + 1,):
                raise ValueError(
                    f"gains must be {len(self.hidden) + 1} numbers, got {self.gains!r}"
                )
            self._normalise(gains=tuple(check_number("gains", gain) for gain in self.gains))

    @staticmethod
    def grid(*shape: int) -> np.ndarray:
        """The centres [cells, axes] of a grid's cells from -1 to 1, in the order of `ravel`."""
        axes = [(2 * np.arange(check_count("shape", size)) + 1) / size - 1 for size in shape]
        return np.array(list(itertools.product(*axes)))

    @property
    def _given(self) -> tuple[Any, ...]:
        return self.inputs, *self.hidden, self.outputs

    @functools.cached_property
    def sheets(self) -> list[np.ndarray]:
        """The coordinates that the pattern network reads, from the inputs to the outputs."""
        every = np.vstack(self._given)
        middle, reach = (every.min(axis=0) + every.max(axis=0)) / 2, np.ptp(every, axis=0).max() / 2
        middle, reach = (0, 1) if np.abs(every).max() <= 1 else (middle, reach or 1)
        return [((np.array(sheet) - middle) / reach).astype(np.float32) for sheet in self._given]

    @property
    def arity(self) -> tuple[int, int]:
        """The numbers of input and output nodes."""
        return len(self.inputs), len(self.outputs)

    @property
    def projections(self) -> list[Projection]:
        """Those into each sheet from the one before."""
        gains = self.gains or [len(sheet) ** -0.5 for sheet in self.sheets[:-1]]
        return list(map(Projection, self.sheets, self.sheets[1:], itertools.count(), gains))

    @property
    def pattern_names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of the pattern network's inputs and outputs."""
        axes = range(1, len(self.inputs[0]) + 1)
        inputs = [f"{role} {axis}" for role in ("source", "target", "difference") for axis in axes]
        kinds = ["weight", *["bias"] * self.bias]
        outputs = [f"{kind} {n}" for kind in kinds for n in range(1, len(self.hidden) + 2)]
        outputs += [f"loop {n}" for n in range(1, 1 + len(self.hidden) * self.recurrent)]
        return tuple(inputs), tuple(outputs)

    def code_arity(self, arity: tuple[int, int]) -> tuple[int, int]:
        if arity != self.arity:
            raise ValueError(
                "the substrate has {} inputs and {} outputs, but the problem has {} and {}".format(
                    *self.arity, *arity
                )
            )
        inputs, outputs = self.pattern_names
        return len(inputs), len(outputs)

    def _expressed(self, pattern: Network, sources: Any, targets: Any, output: int) -> Array:
        sources, targets = jnp.broadcast_arrays(sources, targets)
        values = pattern(jnp.concatenate([sources, targets, targets - sources], axis=-1))
        return values[..., output] - values[..., output].clip(-self.threshold, self.threshold)

    def map_weights(
        self, pattern: Network, links: Projection, use: Callable[[Array], Array] = lambda same: same
    ) -> Array:
        """`use` of the weights [targets, sources], for a few targets at a time."""

        @jax.checkpoint
        def on_block(targets: Array) -> Array:
            weights = self._expressed(pattern, links.sources, targets[:, None], links.output)
            return use(links.gain * weights)

        total = len(links.targets)
        size = equal_tiles(total, max(1, _LINKS_AT_ONCE // len(links.sources)))
        return map_tiles(on_block, jnp.asarray(links.targets), size)

    def biases(self, pattern: Network, links: Projection) -> Array:
        """Those [targets] of a projection's targets, each drawn as a link from itself."""
        if not self.bias:
            return jnp.zeros(len(links.targets), jnp.float32)
        output = len(self.hidden) + 1 + links.output
        return self._expressed(pattern, links.targets, links.targets, output)

    def flat_weights(self, pattern: Network) -> Array:
        """All weights, in the order of `layers`."""
        parts, first_loop = [], (len(self.hidden) + 1) * (1 + self.bias)
        for links in self.projections:
            columns = [self.map_weights(pattern, links), self.biases(pattern, links)[:, None]]
            if self.recurrent and links.output < len(self.hidden):
                own = links.targets
                loops = Projection(own, own, first_loop + links.output, len(own) ** -0.5)
                columns.append(self.map_weights(pattern, loops))
            parts.append(jnp.concatenate(columns, axis=1).ravel())
        return jnp.concatenate(parts)

    @property
    def layers(self) -> Layers:
        """The network's shape as a graph."""
        return Layers(self.arity, tuple(map(len, self.hidden)), self.activation, self.recurrent)

    def decode(self, code: Any, arity: tuple[int, int]) -> Genome:
        return self.layers.genomes(self.flat_weights(code.network())[None])[0]

    def genome(self, code: Genome, arity: tuple[int, int]) -> DecodedGenome:
        return SubstrateGenome(code, self, arity)

    def __repr__(self) -> str:
        return f"Substrate({', '.join(str(len(sheet)) for sheet in self._given)} nodes)"


class SubstrateNetwork(Network):
    """The sheets of a feed-forward substrate, one matrix product after another."""

    pattern: Network
    weights: list[Any]  # for each projection [targets, sources], or None if that is too large
    biases: list[Array]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        substrate, x = self.genome.decoder, jnp.asarray(x)
        check_inputs(x, substrate.arity[0])
        values = x.reshape(-1, x.shape[-1]).T
        for links, held, bias in zip(substrate.projections, self.weights, self.biases, strict=True):
            if links.output:
                values = function_of(substrate.activation)(values)
            apply = functools.partial(lambda values, weights: matmul(weights, values), values)
            totals = (
                substrate.map_weights(self.pattern, links, apply) if held is None else apply(held)
            )
            values = totals + bias[:, None]
        return state, values.T.reshape(*x.shape[:-1], len(values))


class SubstrateGenome(DecodedGenome, tag="substrate-genome"):
    """A pattern network, which is the `code`, with its `Substrate`."""

    decoder: Substrate = static()

    def _network(self, network_of: Callable[[Genome], Network]) -> Network:
        substrate, pattern = self.decoder, network_of(self.code)
        if substrate.recurrent:
            return network_of(substrate.layers.genomes(substrate.flat_weights(pattern)[None])[0])
        weights = [
            substrate.map_weights(pattern, links)
            if len(links.sources) * len(links.targets) <= _MAX_HELD_LINKS
            else None
            for links in substrate.projections
        ]
        biases = [substrate.biases(pattern, links) for links in substrate.projections]
        return SubstrateNetwork(self, pattern, weights, biases)

    def network(self) -> Network:
        return self._network(lambda genome: genome.network())

    def fast_network(self) -> Network:
        return self._network(lambda genome: genome.fast_network())

    def decoded(self) -> Genome:
        if not self.is_population:
            return self[None].decoded()[0]
        weights = self.code.map(lambda pattern, _: self.decoder.flat_weights(pattern))
        return self.decoder.layers.genomes(weights)

    @property
    def recurrent(self) -> bool:
        return self.decoder.recurrent

    def mean_loss(self, x: Array, y: Array, loss: Loss) -> Array:
        return Genome.mean_loss(self, x, y, loss)

    def rebuilt(self, substrate: Any) -> tuple["SubstrateGenome", list[np.ndarray]]:
        """The pattern on another substrate, and for its inputs and outputs the nearest old node."""
        from scipy.spatial import KDTree

        old = self.decoder
        if not isinstance(substrate, Substrate):
            raise ValueError(f"substrate must be a Substrate, got {substrate!r}")
        if (len(substrate.hidden), len(substrate.inputs[0])) != (
            len(old.hidden),
            len(old.inputs[0]),
        ):
            raise ValueError(
                f"the pattern needs {len(old.hidden)} hidden sheets in "
                f"{len(old.inputs[0])} dimensions"
            )
        # Each of more sources counts for less, so that a node's total stays what it was.
        sizes = map(len, substrate.sheets)
        gains = [
            own.gain * len(own.sources) / size
            for own, size in zip(old.projections, sizes, strict=False)
        ]
        new = old.replace(
            inputs=substrate.inputs,
            outputs=substrate.outputs,
            hidden=substrate.hidden,
            gains=substrate.gains or gains,
        )
        nearest = [KDTree(old.sheets[end]).query(new.sheets[end])[1] for end in (0, -1)]
        return SubstrateGenome(self.code, new, new.arity), nearest
