"""A model as equations, which are also valid Python."""

import keyword
import re

import numpy as np

from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.models.blueprint import Blueprint

_DEFINITIONS = {"sigmoid": "sigmoid(z) = 1 / (1 + exp(-z))", "relu": "relu(z) = max(z, 0)"}
_RESERVED = re.compile(r"[uhs]\d+|row|out|prediction|max|" + "|".join(ACTIVATIONS))


def _variable(name: str, table: str) -> str:
    """`name` itself if it can stand in an equation, and otherwise a look-up in `table`."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain and not _RESERVED.fullmatch(name) else f"{table}[{name!r}]"


def _offset(offset: float, scale: float, digits: int) -> str:
    """Signed, with as many more digits as the offset is larger than the scale."""
    extra = int(np.log10(max(1, abs(offset) / scale)))
    return f"{'-' if offset < 0 else '+'} {abs(offset):.{min(17, digits + extra)}g}"


def _node(weights: np.ndarray, symbols: list[str], activation: str, digits: int) -> str:
    function, gain = ACTIVATIONS[activation]
    terms = [
        f"{'-' if weight < 0 else '+'} {abs(gain * weight):.{digits}g}{symbol and ' * ' + symbol}"
        for weight, symbol in zip(weights, symbols, strict=False)
        if weight
    ]
    total = re.sub(r"^\+ |(?<=^-) ", "", " ".join(terms)) or "0"
    return total if function == "identity" else f"{function}({total})"


def _raw_inputs(model: Blueprint) -> list[str]:
    columns = model.schema.columns or [(name, None) for name in model.input_names]
    raw = []
    for name, levels in columns:
        variable = _variable(name, "row")
        raw += [variable] if levels is None else [f"({variable} == {level!r})" for level in levels]
    return raw


def formula(model: Blueprint, digits: int) -> str:
    """See `Model.formula`."""
    wiring, scaling, schema = model.wiring, model.scaling, model.schema
    num_inputs, num_outputs = model.arity
    used = (ACTIVATIONS[name].function for name in wiring[1:])
    lines = [f"# {_DEFINITIONS[name]}" for name in dict.fromkeys(used) if name in _DEFINITIONS]
    hidden = wiring.hidden_names(model.arity)
    symbols = [*(f"u{i + 1}" for i in range(num_inputs)), "", *hidden]

    for i, raw in enumerate(_raw_inputs(model)):
        if scaling.inputs is not None:
            offset, scale = scaling.inputs.offset[i], scaling.inputs.scale[i]
            raw = f"({raw} {_offset(-offset, scale, digits)}) / {scale:.{digits}g}"
        if wiring.weights[:, i].any():
            lines.append(f"{symbols[i]} = {raw}")
    for name, weights in zip(hidden, wiring.weights[num_inputs + 1 :], strict=False):
        lines.append(f"{name} = {_node(weights, symbols, wiring.hidden_activation, digits)}")
    for o, weights in enumerate(wiring.weights[-num_outputs:]):
        value = _node(weights, symbols, wiring.output_activation, digits)
        if scaling.outputs is not None:
            offset, scale = scaling.outputs.offset[o], scaling.outputs.scale[o]
            value = f"{scale:.{digits}g} * ({value}) {_offset(offset, scale, digits)}"
        if schema.bounds is not None:
            low, high = schema.bounds[0][o], schema.bounds[1][o]
            value = f"{(low + high) / 2:.{digits}g} + {(high - low) / 2:.{digits}g} * tanh({value})"
        name = f"s{o + 1}" if schema.classes else _variable(model.output_names[o], "out")
        lines.append(f"{name} = {value}")
    if schema.classes:
        scores = ", ".join(f"(s{o + 1}, {label!r})" for o, label in enumerate(schema.classes))
        lines.append(f"prediction = max({scores})[1]")
    return "\n".join(lines)
