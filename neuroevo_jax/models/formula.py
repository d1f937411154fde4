"""A model as equations, which are also valid Python."""

import keyword
import re

import numpy as np

from neuroevo_jax.core.arrays import GAPS_AMONG_NUMBERS, are_gaps
from neuroevo_jax.genomes.activations import ACTIVATIONS, Choice
from neuroevo_jax.genomes.expression import Expression
from neuroevo_jax.models.blueprint import Blueprint

_DEFINITIONS = {
    "sigmoid": "sigmoid(z) = 1 / (1 + exp(-z))",
    "relu": "relu(z) = max(z, 0)",
    "gauss": "gauss(z) = exp(-z * z)",
}
# The steps of a user's activation that are not calls of a function by their own name.
_TEMPLATES = {
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul": "({} * {})",
    "div": "({} / {})",
    "gt": "({} > {})",
    "eq": "({} == {})",
    "where": "({1} if {0} else {2})",
    "logistic": "(0.5 + 0.5 * tanh(0.5 * {}))",
}
_RESERVED = re.compile(r"[uhs]\d+|row|out|prediction|max|missing|" + "|".join(ACTIVATIONS))


def _as_lambda(function: Expression) -> str:
    def write(operation: str, *operands: object) -> str:
        call = f"{operation}({', '.join(['{}'] * len(operands))})"
        return _TEMPLATES.get(operation, call).format(*operands)

    return f"lambda z: {function.fold(write, 'z')}"


def _variable(name: str, table: str, taken: set[str]) -> str:
    """`name` itself if it can stand in an equation, and otherwise a look-up in `table`."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return (
        name
        if plain and name not in taken and not _RESERVED.fullmatch(name)
        else f"{table}[{name!r}]"
    )


def _offset(offset: float, scale: float, digits: int) -> str:
    """Signed, with as many more digits as the offset is larger than the scale."""
    extra = int(np.log10(max(1, abs(offset) / scale)))
    return f"{'-' if offset < 0 else '+'} {abs(offset):.{min(17, digits + extra)}g}"


def _node(
    weights: np.ndarray, symbols: list[str], activation: tuple[str, float], digits: int
) -> str:
    function, gain = activation
    terms = [
        f"{'-' if weight < 0 else '+'} {abs(gain * weight):.{digits}g}{symbol and ' * ' + symbol}"
        for weight, symbol in zip(weights, symbols, strict=False)
        if weight
    ]
    total = re.sub(r"^\+ |(?<=^-) ", "", " ".join(terms)) or "0"
    return total if function == "identity" else f"{function}({total})"


def _raw_inputs(model: Blueprint, taken: set[str], digits: int) -> list[str]:
    columns = model.schema.columns or [(name, None) for name in model.input_names]
    raw, fill = [], iter(model.scaling.fill or ())
    codes = model.scaling.inputs.codes if model.scaling.inputs else None
    for name, levels in columns:
        variable = _variable(name, "row", taken)
        # A category may be spelt like a gap.
        alike = np.compress(are_gaps(levels or (), GAPS_AMONG_NUMBERS), levels or ()).tolist()
        is_gap = f"missing({variable})" + "".join(f" and str({variable}) != {v!r}" for v in alike)
        if codes and codes[len(raw)]:
            is_gap += f" or {variable} in {codes[len(raw)]}"
        for value in [variable] if levels is None else [f"({variable} == {v!r})" for v in levels]:
            usual = next(fill, None)
            raw.append(
                value if usual is None else f"({usual:.{2 * digits}g} if {is_gap} else {value})"
            )
    return raw


def _category_checks(model: Blueprint, taken: set[str]) -> list[str]:
    """An unknown category would pass for none of the known ones."""
    checks, first = [], 0
    for name, levels in model.schema.columns:
        own = slice(first, first + (len(levels) if levels else 1))
        first = own.stop
        if levels and model.wiring.weights[:, own].any():
            variable = _variable(name, "row", taken)
            gap_or = f"missing({variable}) or " if model.scaling.fill else ""
            checks.append(f"assert {gap_or}{variable} in {levels}, 'unknown category'")
    return checks


def _functions(choices: tuple[Choice, ...]) -> tuple[dict[Choice, tuple[str, float]], list[str]]:
    """Each activation's function and gain, and the lines that define the functions."""
    calls: dict[Choice, tuple[str, float]] = {}
    lines = []
    for choice in dict.fromkeys(choices):
        if isinstance(choice, Expression):
            calls[choice] = f"activation{len(calls) + 1}", 1.0
            lines.append(f"{calls[choice][0]} = {_as_lambda(choice)}")
        else:
            calls[choice] = ACTIVATIONS[choice]
            if definition := _DEFINITIONS.get(calls[choice][0]):
                lines.append(f"# {definition}")
    return calls, list(dict.fromkeys(lines))


def formula(model: Blueprint, digits: int) -> str:
    """See `Model.formula`."""
    wiring, scaling, schema = model.wiring, model.scaling, model.schema
    num_inputs, num_outputs = model.arity
    activations = wiring.hidden_activations(model.arity)
    calls, lines = _functions((*activations, wiring.output_activation))
    if scaling.fill:
        spelt = f"str(value).strip().lower() in {GAPS_AMONG_NUMBERS}"
        lines.append(f"missing = lambda value: value is None or {spelt}")
    taken = set(re.findall(r"(\w+)(?:\(| = lambda)", "\n".join(lines)))
    lines += _category_checks(model, taken)
    hidden = wiring.hidden_names(model.arity)
    symbols = [*(f"u{i + 1}" for i in range(num_inputs)), "", *hidden]

    for i, raw in enumerate(_raw_inputs(model, taken, digits)):
        if scaling.inputs is not None:
            offset, scale = scaling.inputs.offset[i], scaling.inputs.scale[i]
            raw = f"({raw} {_offset(-offset, scale, digits)}) / {scale:.{digits}g}"
        if wiring.weights[:, i].any():
            lines.append(f"{symbols[i]} = {raw}")
    incoming = wiring.weights[num_inputs + 1 : -num_outputs]
    for name, weights, activation in zip(hidden, incoming, activations, strict=True):
        lines.append(f"{name} = {_node(weights, symbols, calls[activation], digits)}")
    for o, weights in enumerate(wiring.weights[-num_outputs:]):
        value = _node(weights, symbols, calls[wiring.output_activation], digits)
        if scaling.outputs is not None:
            offset, scale = scaling.outputs.offset[o], scaling.outputs.scale[o]
            value = f"{scale:.{digits}g} * ({value}) {_offset(offset, scale, digits)}"
        if schema.bounds is not None:
            low, high = schema.bounds[0][o], schema.bounds[1][o]
            value = f"{(low + high) / 2:.{digits}g} + {(high - low) / 2:.{digits}g} * tanh({value})"
        name = f"s{o + 1}" if schema.classes else _variable(model.output_names[o], "out", taken)
        lines.append(f"{name} = {value}")
    if schema.classes:
        scores = ", ".join(f"(s{o + 1}, {label!r})" for o, label in enumerate(schema.classes))
        lines.append(f"prediction = max({scores})[1]")
    return "\n".join(lines)
