"""A user's activation function as a list of plain operations, which a file can hold."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Literal

from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import Settings, label
from neuroevo_jax.core.tracing import afresh, jaxprs_in
from neuroevo_jax.kernels import layouts

# A constant, or "v0" for the argument, "v1" for the first step's result, and so on.
Operand = float | str
Step = tuple[Any, ...]  # an operation and its operands

# Truth values are 0 and 1.
OPERATIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(jnp, name) for name in ("abs", "cos", "exp", "floor", "log", "sin", "sqrt")},
    "add": jnp.add,
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": jnp.divide,
    "pow": jnp.power,
    "max": jnp.maximum,
    "min": jnp.minimum,
    "tanh": jnp.tanh,
    "logistic": jax.nn.sigmoid,
    "erf": lax.erf,
    "gt": lambda a, b: jnp.greater(a, b).astype(jnp.result_type(a, b)),
    "eq": lambda a, b: jnp.equal(a, b).astype(jnp.result_type(a, b)),
    "where": lambda condition, a, b: jnp.where(condition != 0, a, b),
}
# JAX's other primitives, in terms of those above. `do` adds a step and returns its result.
_REWRITTEN: dict[str, Callable[..., Operand]] = {
    "neg": lambda do, a: do("mul", -1.0, a),
    "square": lambda do, a: do("mul", a, a),
    "rsqrt": lambda do, a: do("div", 1.0, do("sqrt", a)),
    "log1p": lambda do, a: do("log", do("add", 1.0, a)),
    "expm1": lambda do, a: do("sub", do("exp", a), 1.0),
    "erfc": lambda do, a: do("sub", 1.0, do("erf", a)),
    "sign": lambda do, a: do("sub", do("gt", a, 0.0), do("gt", 0.0, a)),
    "clamp": lambda do, low, a, high: do("min", do("max", a, low), high),
    "lt": lambda do, a, b: do("gt", b, a),
    "le": lambda do, a, b: do("sub", 1.0, do("gt", a, b)),
    "ge": lambda do, a, b: do("sub", 1.0, do("gt", b, a)),
    "ne": lambda do, a, b: do("sub", 1.0, do("eq", a, b)),
    "select_n": lambda do, condition, no, yes: do("where", condition, yes, no),
}
_ON_TRUTH_VALUES: dict[str, Callable[..., Operand]] = {
    "and": lambda do, a, b: do("min", a, b),
    "or": lambda do, a, b: do("max", a, b),
    "not": lambda do, a: do("sub", 1.0, a),
}
_LOGICAL = ("gt", "lt", "ge", "le", "eq", "ne", *_ON_TRUTH_VALUES)
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")


def _rule(equation: Any) -> Callable[..., Operand]:
    """How one of JAX's operations on scalars is written in steps."""
    name, (result, *_) = equation.primitive.name, equation.outvars
    dtype, first = result.aval.dtype, equation.invars[0].aval.dtype
    is_exact = (
        dtype.kind == "i" and name in ("select_n", "convert_element_type") and first.kind != "f"
    )
    if not result.aval.shape and (
        is_exact or dtype.kind == "f" or (dtype.kind == "b" and name in (*_LOGICAL, "copy"))
    ):
        if name in ("convert_element_type", "copy"):
            return lambda do, a: a
        if name == "integer_pow":
            return lambda do, a: do("pow", a, float(equation.params["y"]))
        if name in OPERATIONS:
            return lambda do, *operands: do(name, *operands)
        if name in _REWRITTEN and (name != "select_n" or first.kind == "b"):
            return _REWRITTEN[name]
        if name in _ON_TRUTH_VALUES:
            return _ON_TRUTH_VALUES[name]
    raise ValueError(
        f"it uses {name} to make {dtype.name}{list(result.aval.shape)}, and may only use "
        "arithmetic, comparisons, where, abs, sign, floor, max, min, sqrt, exp, log, sin, cos, "
        "tanh, sigmoid and erf on single floats"
    )


def _write(steps: list[Step], traced: Any, arguments: list[Operand]) -> list[Operand]:
    """Append the steps of a closed jaxpr, and return its results."""

    def do(*step: Any) -> str:
        steps.append(step)
        return f"v{len(steps)}"

    def read(atom: Any) -> Operand:
        return float(atom.val) if isinstance(atom, Literal) else known[atom]

    jaxpr = getattr(traced, "jaxpr", traced)
    constants = [float(value) if np.ndim(value) == 0 else "" for value in traced.consts]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], constants + arguments, strict=True))
    for equation in jaxpr.eqns:
        operands = [read(atom) for atom in equation.invars]
        if equation.primitive.name in _CALLS:
            results = _write(steps, jaxprs_in(equation.params)[0], operands)
        else:
            results = [_rule(equation)(do, *operands)]
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


class Expression(Settings, tag="expression"):
    """A function of one number, whose value is that of its last step."""

    name: str = static()
    steps: tuple[Step, ...] = static()

    def __post_init__(self) -> None:
        if not 0 < len(self.steps) <= layouts.MAX_STEPS:
            raise ValueError(
                f"it has {len(self.steps)} steps, and the limit is {layouts.MAX_STEPS}"
            )
        for number, (operation, *operands) in enumerate(self.steps):
            earlier = {f"v{place}" for place in range(number + 1)}
            are_known = all(isinstance(each, float) or each in earlier for each in operands)
            if operation not in OPERATIONS or not are_known:
                raise ValueError(f"it has the unknown step {self.steps[number]}")

    @classmethod
    def of(cls, function: Callable[[Array], Array]) -> "Expression":
        """What `function`, which is written in JAX, computes now."""
        with afresh(), jax.enable_x64(True):
            traced = jax.make_jaxpr(lambda z: function(z))(np.float64(0))
        if [result.shape for result in traced.out_avals] != [()]:
            raise ValueError("it must return one number for one number")
        steps: list[Step] = []
        (result,) = _write(steps, traced, ["v0"])
        if result != f"v{len(steps)}" or not steps:
            steps.append(("mul", 1.0, result))
        return cls(label(function), tuple(steps))

    def fold(self, apply: Callable[..., Any], z: Any) -> Any:
        """The result of `apply(operation, *operands)` for each step in turn, from `z`."""
        values = {"v0": z}
        for operation, *operands in self.steps:
            read = (values[each] if isinstance(each, str) else each for each in operands)
            values[f"v{len(values)}"] = apply(operation, *read)
        return values[f"v{len(self.steps)}"]

    def __call__(self, z: Array) -> Array:
        result = self.fold(lambda operation, *operands: OPERATIONS[operation](*operands), z)
        return jnp.broadcast_to(result, z.shape).astype(z.dtype)

    def __repr__(self) -> str:
        return self.name
