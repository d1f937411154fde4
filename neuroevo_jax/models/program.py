"""A model as a source file that stands alone. The statements are the same in C and in Python.

They work on one array `v` of the inputs, the bias, the hidden nodes and the outputs. A node that
has not been computed yet still holds its value from the step before.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.genomes.activations import ACTIVATIONS, Choice
from neuroevo_jax.genomes.expression import Expression
from neuroevo_jax.host import actions
from neuroevo_jax.models.blueprint import Blueprint

_TERMS_IN_A_LINE = 2
_FUNCTIONS = {
    "identity": "{}",
    "tanh": "tanh({})",
    "sigmoid": "0.5 + 0.5 * tanh(0.5 * {})",
    "relu": "higher({}, 0.0)",
    "sin": "sin({})",
    "abs": "fabs({})",
    "gauss": "exp(-{0} * {0})",
}
# The operations of an `Expression` that are not calls of a function by their own name.
_OPERATIONS = {
    "abs": "fabs({})",
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "divide({}, {})",
    "max": "higher({}, {})",
    "min": "lower({}, {})",
    "logistic": "exp(lower({0}, 0.0)) / (1.0 + exp(-fabs({0})))",
    "gt": "1.0 * ({} > {})",
    "eq": "1.0 * ({} == {})",
    "where": "choose({} != 0, {}, {})",
}


class Program(NamedTuple):
    """One step's statements, which read `inputs` and `state` and write `results` and `state`."""

    statements: list[str]
    num_values: int  # in `v`
    num_steps: int  # in `w`, for an activation's
    state_size: int
    num_results: int
    labels: tuple[Any, ...] | None  # if the one result is a place among these


def number(value: float) -> str:
    """With all its digits."""
    value = float(value)
    if math.isfinite(value):
        return repr(value)
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def _inputs(model: Blueprint) -> Iterator[str]:
    affine = model.scaling.inputs
    for i in range(model.arity[0]):
        yield f"v[{i}] = inputs[{i}]"
        if affine is None:
            continue
        if affine.fill:
            codes = affine.codes[i] if affine.codes else ()
            for is_gap in (f"isnan(v[{i}])", *(f"v[{i}] == given({number(c)})" for c in codes)):
                yield f"v[{i}] = choose({is_gap}, {number(affine.fill[i])}, v[{i}])"
        yield f"v[{i}] = (v[{i}] - {number(affine.offset[i])}) / {number(affine.scale[i])}"


def _total(kind: str, weights: np.ndarray, bias: int) -> Iterator[str]:
    """Statements that leave a node's total in `t`."""
    terms = [f"{number(weights[s])} * v[{s}]" for s in np.flatnonzero(weights) if s != bias]
    if kind in ("max", "min") and terms:
        yield f"t = {terms[0]}"
        yield from (f"t = {_OPERATIONS[kind].format('t', term)}" for term in terms[1:])
    elif kind == "product":
        yield from ("t = 1.0", *(f"t *= {term}" for term in terms))
    else:
        yield "t = 0.0"
        for start in range(0, len(terms), _TERMS_IN_A_LINE):
            yield "t += " + " + ".join(terms[start : start + _TERMS_IN_A_LINE])
        yield from [f"t /= {len(terms)}"] * (kind == "mean" and len(terms) > 1)
    yield from [f"t += {number(weights[bias])}"] * bool(weights[bias])


def _activated(choice: Choice) -> list[str]:
    """Statements that put `t` through an activation."""
    if not isinstance(choice, Expression):
        function, gain = ACTIVATIONS[choice]
        scaled = [f"t *= {number(gain)}"] * (gain != 1)
        return scaled + [f"t = {_FUNCTIONS[function].format('t')}"] * (function != "identity")
    lines: list[str] = []

    def write(operation: str, *operands: Any) -> str:
        texts = [each if isinstance(each, str) else f"({number(each)})" for each in operands]
        call = _OPERATIONS.get(operation, f"{operation}({', '.join(['{}'] * len(texts))})")
        lines.append(f"w[{len(lines)}] = {call.format(*texts)}")
        return f"w[{len(lines) - 1}]"

    result = choice.fold(write, "t")
    return [*lines, f"t = {result}"]


def _nodes(model: Blueprint) -> Iterator[str]:
    """The outputs go to places after all nodes, since they read each other's last values."""
    wiring, (bias, num_outputs) = model.wiring, model.arity
    choices = *wiring.hidden_activations(model.arity), *[wiring.output_activation] * num_outputs
    size, nodes = len(wiring.weights), zip(wiring.kinds(model.arity), choices, strict=True)
    for node, ((kind, time), choice) in enumerate(nodes, bias + 1):
        yield from (*_total(kind, wiring.weights[node], bias), *_activated(choice))
        value = "t" if time == 1 else f"{number(1 - 1 / time)} * v[{node}] + {number(1 / time)} * t"
        yield f"v[{node if node < size - num_outputs else node + num_outputs}] = {value}"


def _largest(outputs: Sequence[str], start: int, result: str) -> Iterator[str]:
    """Of equal outputs the first wins."""
    yield from (f"t = {outputs[0]}", f"{result} = {start}")
    for place, output in enumerate(outputs[1:], start + 1):
        yield f"{result} = choose({output} > t, {place}, {result})"
        yield f"t = higher(t, {output})"


def _in_box(value: str, box: actions.Ranges, o: int) -> str:
    if box.is_squashed[o]:
        value = f"{number(box.middle[o])} + {number(box.reach[o])} * tanh({value})"
    value = f"rint({value})" if box.is_whole else value
    return f"lower(higher({value}, {number(box.low[o])}), {number(box.high[o])})"


def _results(space: actions.Outline | None, outputs: list[str]) -> tuple[list[str], int]:
    """The statements from the outputs to what `predict` gives, and how many numbers that is."""
    kind = space and space[0]
    if space and kind in ("Labels", "Discrete"):
        return list(_largest(outputs, 0 if kind == "Labels" else space[2], "results[0]")), 1
    if space and kind == "MultiDiscrete":
        choices = actions.choices(space)
        each = (
            _largest([outputs[o] for o in own], start, f"results[{n}]")
            for n, (own, start) in enumerate(choices)
        )
        return [line for lines in each for line in lines], len(choices)
    if kind == "MultiBinary":
        outputs = [f"choose({value} > 0, 1, 0)" for value in outputs]
    elif space:
        box = actions.ranges(space)
        outputs = [_in_box(value, box, o) for o, value in enumerate(outputs)]
    return [f"results[{o}] = {value}" for o, value in enumerate(outputs)], len(outputs)


def program(model: Blueprint) -> Program:
    """The statements of one step."""
    num_inputs, num_outputs = model.arity
    size = len(model.wiring.weights)
    affine = model.scaling.outputs
    kept = range(num_inputs + 1, size) if model.recurrent else range(0)
    outputs = [f"v[{size + o}]" for o in range(num_outputs)]
    lines = [
        *_inputs(model),
        *(f"v[{node}] = state[{n}]" for n, node in enumerate(kept)),
        *_nodes(model),
    ]
    for n, node in enumerate(kept):
        clipped = f"lower(higher(v[{node + num_outputs}], -1.0), 1.0)"
        lines.append(f"state[{n}] = {f'v[{node}]' if node < size - num_outputs else clipped}")
    for o, value in enumerate(outputs if affine else ()):
        lines.append(f"{value} = {value} * {number(affine.scale[o])} + {number(affine.offset[o])}")  # type: ignore[union-attr]
    space = model.schema.action_space
    last, num_results = _results(space, outputs)
    choices = *model.wiring.hidden_activations(model.arity), model.wiring.output_activation
    num_steps = max(len(getattr(each, "steps", ())) for each in choices)
    labels = space[1] if space and space[0] == "Labels" else None
    return Program(lines + last, size + num_outputs, num_steps, len(kept), num_results, labels)
