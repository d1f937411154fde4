"""A genome with its scaling: raw rows in, outputs in the user's units out."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core import tiling
from neuroevo_jax.core.arrays import as_numbers, check_finite
from neuroevo_jax.core.platform import inside_trace, is_tracing
from neuroevo_jax.core.precision import check_survives_jax
from neuroevo_jax.core.pytree import Pytree, is_traced, static
from neuroevo_jax.core.settings import check_choice
from neuroevo_jax.core.tracing import holds_user_code
from neuroevo_jax.core.words import network_size
from neuroevo_jax.files.paths import PathLike, replacing
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.network import Network, check_inputs
from neuroevo_jax.genomes.substrate import SubstrateGenome
from neuroevo_jax.host.actions import check_one_array
from neuroevo_jax.host.network import PlainNetwork
from neuroevo_jax.host.spaces import spaces_of
from neuroevo_jax.kernels import choice
from neuroevo_jax.models import c_source, formula, onnx, python_source
from neuroevo_jax.models.blueprint import Blueprint
from neuroevo_jax.models.plain import expressed, in_blocks, is_small, plain_population
from neuroevo_jax.models.scaled import ScaledNetwork, traced_inputs
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.models.spaces import flat_observation
from neuroevo_jax.runtime.compiling import kernel
from neuroevo_jax.storage import archive


@kernel
def _apply(genome: Genome, x: Array) -> Array:
    if genome.is_population:
        return genome.map(lambda network, _: network(x))
    return genome.network()(x)


@kernel
def _apply_apart(genomes: Genome, x: Array) -> Array:
    def apply(genome: Genome) -> Array:
        return genome.network()(x)

    return choice.by_platform(
        lambda: (jax.lax.map if choice.is_on_cpu() else tiling.map_each)(apply, genomes)
    )


@kernel
def _initial_state(genome: Genome, *, batch_shape: tuple[int, ...]) -> Any:
    """Compiled, so that the rest of the network is never built."""
    return genome.network().initial_state(batch_shape)


@kernel
def _step(genome: Genome, state: Array, x: Array) -> tuple[Array, Array]:
    if not genome.is_population:
        return genome.network().step(state, x)
    if min(state.ndim, x.ndim) < 2 or not len(state) == len(x) == len(genome):
        raise ValueError(
            f"{len(genome)} networks need a state and inputs for each; got the shapes "
            f"{state.shape} and {x.shape}"
        )
    return genome.map(lambda network, own: network.step(*own), (state, x))


def _is_ours(genome: Genome) -> bool:
    return not holds_user_code(jax.tree.structure(genome))


@kernel
def _num_links(genome: Genome) -> Array:
    return genome.num_links


def _written(text: str, path: PathLike | None) -> str:
    if path is not None:
        with replacing(path) as file:
            file.write(text.encode())
    return text


class Model(Pytree, tag="model"):
    """A network ready for use or, if its genome has a leading axis, a population of them.

    Attributes:
        genome: Such as a `MatrixGenome` or a `GraphGenome`.
        scaling: The map from the user's units, fitted on the training rows.
        schema: The names and meanings of the inputs and outputs.
    """

    genome: Genome
    scaling: Scaling = static(default=Scaling())
    schema: Schema = static(default=Schema())

    def __post_init__(self) -> None:
        if isinstance(self.genome, archive.Unknown):
            raise ValueError(f"the genome is a {self.genome.missing}; import that class, then load")
        if not isinstance(self.genome, Genome):
            raise TypeError(f"a Model needs a genome, got {type(self.genome).__name__}")

    @property
    def num_hidden(self) -> Any:
        """The number of hidden nodes: an int, or [P] for a population."""
        return self._count(self.genome.num_hidden)

    @property
    def num_links(self) -> Any:
        """The number of links, with those from the bias: an int, or [P] for a population."""
        return self._count(_num_links(self.genome))

    @property
    def input_names(self) -> tuple[str, ...]:
        """The inputs' names; x0, x1, ... if they have none."""
        return self.schema.input_names or tuple(f"x{i}" for i in range(self.genome.arity[0]))

    @property
    def output_names(self) -> tuple[str, ...]:
        """The outputs' names; y0, y1, ... if they have none."""
        return self.schema.output_names or tuple(f"y{i}" for i in range(self.genome.arity[1]))

    def _count(self, value: Array) -> Any:
        return value if value.ndim or is_traced(value) else int(value)

    def __len__(self) -> int:
        return len(self.genome)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> "Model":
        return self.replace(genome=self.genome[index])

    def _checked(self, x: Any, *state: Any) -> tuple[Any, bool]:
        """Raw inputs as an array, and whether the call is being traced."""
        x = self.schema.select_inputs(x)
        num_inputs = self.genome.arity[0]
        traced = inside_trace((x, state, self.genome))
        if isinstance(x, jax.Array) and self.scaling.inputs is not None:
            self.scaling.inputs.check_precision(x, "inputs")
        x = jnp.asarray(x) if is_traced(x) else as_numbers("x", x)
        if num_inputs == 1 and x.ndim == 1 and len(x) > 1:
            x = x[:, None]
        check_inputs(x, num_inputs)
        if not traced:
            rows = x.reshape(-1, num_inputs)
            check_finite("x", rows, self.schema.input_names, bool(self.scaling.fill))
        return x, traced

    def _run(self, function: Callable[..., Any], x: Any, traced: bool, *state: Any) -> Any:
        """`function(genome, *state, scaled x)`: in float64 and as NumPy, unless under a trace."""
        if traced:
            return function(self.genome, *state, traced_inputs(x, self.scaling))
        with jax.enable_x64(True):
            return jax.tree.map(np.array, function(self.genome, *state, self.scaling.encode(x)))

    def __call__(self, x: Any) -> Any:
        """Outputs [rows, O] for raw rows x [rows, I]; [P, rows, O] for a population.

        Inputs that have names, as in a DataFrame, a Series or a dict, are matched by name. A
        recurrent model reads the rows as time steps.
        """
        if self._is_quick(x):
            return self._quick(x)
        x, traced = self._checked(x)
        if not traced and x.ndim == 2 and is_small(self.genome) and self._quick is not None:
            return in_blocks(self._quick, x)  # which compiles nothing for a new number of rows
        return self.scaling.decode(self._run(_apply, x, traced))

    def each_alone(self, x: Any) -> Any:
        """The outputs, compiled. On a CPU a model gets the same bits in any population or alone."""
        function = _apply_apart if self.genome.is_population else _apply
        return self.scaling.decode(self._run(function, *self._checked(x)))

    def predict(self, x: Any) -> Any:
        """Labels [rows] for a classifier, actions for a controller, else the outputs [rows, O].

        A controller's are those of `act`, with the space's shape and type for each row.
        """
        outputs = self(x)
        return outputs if self.schema.action_space is None else self.schema.action(outputs)

    def probabilities(self, x: Any) -> np.ndarray:
        """A classifier's probabilities [rows, classes], in the order of `schema.classes`."""
        if self.schema.classes is None:
            raise ValueError("only a model with classes has probabilities")
        scores = self(x)
        return np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        """The state to hand to the first `step` or `act`, for inputs [*batch_shape, I].

        A population has one for each genome, along a leading axis.
        """
        if self.genome.is_population:
            return jax.vmap(lambda model: model.initial_state(batch_shape))(self)
        return _initial_state(self.genome, batch_shape=tuple(batch_shape))

    def step(self, state: Any, x: Any) -> tuple[Any, Any]:
        """One time step: the next state, and outputs [..., O] for inputs [..., I].

        In a population each genome has its own state and its own inputs, [P, ..., I].
        """
        if self._is_quick(x) and not isinstance(state, jax.core.Tracer):
            return self._quick.step(np.asarray(state), x)
        state, outputs = self._run(_step, *self._checked(x, state), state)
        return state, self.scaling.decode(outputs)

    def act(self, state: Any, observation: Any) -> tuple[Any, Any]:
        """Like `step`, from the environment's own observation to its action."""
        num_inputs, batch_shape = self.genome.arity[0], np.shape(state)[:-1]
        if self.schema.spaces is not None:
            x = spaces_of(*self.schema.spaces).all_inputs(observation, batch_shape)
        else:
            x = flat_observation(self.schema.select_inputs(observation), num_inputs, batch_shape)
        state, outputs = self.step(state, x)
        return state, self.schema.action(outputs)

    def plain(self) -> Any:
        """The network in NumPy, or a list of a population's. It can be pickled and needs no JAX.

        As with a model, calling it and `step` give outputs, and `act` and `predict` actions.
        """
        if not self.genome.is_population:
            return jax.device_get(self)[None].plain()[0]
        networks = plain_population(self.genome, self.scaling, self.schema)
        if not _is_ours(self.genome):
            self[0]._check_wiring(networks[0])
        return networks

    def _check_wiring(self, network: PlainNetwork) -> None:
        x = np.random.default_rng(0).normal(size=(4, network.num_inputs))
        x = x if self.scaling.inputs is None else self.scaling.inputs.to_user(x)
        if not np.allclose(network(x), self(x), rtol=1e-3, atol=1e-4, equal_nan=True):
            raise ValueError(
                f"the wiring of {type(self.genome).__name__} does not compute what its network does"
            )

    @functools.cached_property
    def _quick(self) -> Any:
        """`plain`, for one concrete network whose meaning no change to a user's code can alter."""
        genome = self.genome
        is_fixed = _is_ours(genome) and not is_traced(genome) and not genome.is_population
        return self.plain() if is_fixed else None

    def _is_quick(self, x: Any) -> bool:
        """Whether x is one sound row, for which a call into JAX would cost more than the work."""
        return (
            type(x) is np.ndarray
            and x.ndim == 1
            and x.dtype.kind in "fiub"
            and not is_tracing()
            and self._quick is not None
            and x.shape == (self._quick.num_inputs,)
            and math.isfinite(sum(x.tolist()))
        )

    def on_substrate(self, substrate: Any) -> "Model":
        """A HyperNEAT model, built again on the sheets of a substrate with another resolution.

        Each new input and output is scaled as the nearest old one was. A sheet that has changed
        loses its names.
        """
        if not isinstance(self.genome, SubstrateGenome):
            raise ValueError("only a model that HyperNEAT evolved has a substrate")
        old, (genome, nearest) = self.genome.decoder, self.genome.rebuilt(substrate)
        kept = genome.decoder.inputs == old.inputs, genome.decoder.outputs == old.outputs
        return Model(genome, self.scaling.picked(*nearest), self.schema.of_sides(*kept))

    def single(self, purpose: str) -> Genome:
        """The genome, for a `purpose` that a population cannot serve."""
        if self.genome.is_population:
            raise ValueError(f"{purpose} needs one network; pick one of the {len(self)} by index")
        return self.genome

    def mean_loss(self, x: Array, y: Array, loss: Loss) -> Array:
        """`Genome.mean_loss` in the user's units."""
        check_survives_jax("y", y)
        x = traced_inputs(self.schema.select_inputs(x), self.scaling).astype(jnp.float32)
        check_inputs(x, self.genome.arity[0])
        outputs = self.scaling.outputs

        def in_the_users_units(values: Array, target: Array) -> Array:
            return loss(self.scaling.decode(values), target)

        return self.genome.mean_loss(
            x, jnp.asarray(y), loss if outputs is None else in_the_users_units
        )

    def map(self, function: Callable[[ScaledNetwork, Any], Any], arguments: Any = None) -> Any:
        """`Genome.map` in the user's units."""

        def scaled(network: Network, argument: Any) -> Any:
            return function(ScaledNetwork.of(network, self.scaling, self.schema), argument)

        return self.genome.map(scaled, arguments)

    def save(self, path: PathLike) -> None:
        """Write the model to an `.npz` file that `ne.load` reads."""
        archive.save(self, path)

    def _blueprint(self, purpose: str) -> Blueprint:
        """The nodes and links, for a `purpose` that needs one network."""
        check_one_array(self.schema.action_space, purpose)
        wiring = expressed(self.single(purpose)).wiring()
        if not np.isfinite(wiring.weights).all():
            raise ValueError(f"{purpose} needs finite weights, and this model has NaN or infinity")
        names = self.input_names, self.output_names
        return Blueprint(wiring, self.scaling, self.schema, *names, self.genome.recurrent)

    def formula(self, digits: int = 7) -> str:
        """The model as equations, one on each line, from raw inputs to what `predict` gives."""
        return formula.formula(self._blueprint("a formula"), digits)

    def to_onnx(self, path: PathLike | None = None, dtype: str | None = None) -> Any:
        """The model as an ONNX graph, also written to `path` if given. Needs the `onnx` extra.

        Its input `x` is [rows, I], raw, in the order of `input_names`. Its output `prediction` is
        what `predict` gives; a classifier adds `probabilities`. `dtype` is "float32" by default,
        but "float64" where a column, such as a timestamp, needs it. A recurrent network also takes
        `state`, which begins as zeros, and gives `next_state`.
        """
        graph = onnx.to_onnx(
            self._blueprint("ONNX export"),
            check_choice("dtype", dtype, (None, "float32", "float64")),
        )
        if path is not None:
            with replacing(path) as file:
                file.write(graph.SerializeToString())
        return graph

    def to_c(self, path: PathLike | None = None) -> str:
        """The model as C99 that needs only `math.h`, also written to `path` if given.

        It has `void network_step(float *state, const float *inputs, float *outputs)`. The state
        begins as zeros, and the outputs are what `predict` gives.
        """
        return _written(c_source.c_source(self._blueprint("C export")), path)

    def to_python(self, path: PathLike | None = None) -> str:
        """The model as Python that imports only `math`, also written to `path` if given.

        It has `initial_state()`, and `step(state, inputs)`, which returns the next state and what
        `predict` gives.
        """
        return _written(python_source.python_source(self._blueprint("Python export")), path)

    def __repr__(self) -> str:
        genome = self.genome
        if is_traced(genome) or not hasattr(genome.weights, "__array__"):
            return super().__repr__()
        kind = "{}, {} inputs, {} outputs".format(type(genome).__name__, *genome.arity)
        if genome.is_population:
            widths = f"{genome.num_hidden.min()} to {genome.num_hidden.max()} hidden nodes"
            return f"Model(population of {len(self)}, {kind}, {widths})"
        return f"Model({kind}, {network_size(self)})"
