"""A model as equations, which are also valid Python."""

import keyword
import re
from collections.abc import Sequence

import numpy as np

from neuroevo_jax.core.arrays import GAPS_AMONG_NUMBERS, are_gaps
from neuroevo_jax.genomes.activations import ACTIVATIONS, Choice
from neuroevo_jax.genomes.expression import Expression
from neuroevo_jax.host import actions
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
    "logistic": "(1 / (1 + exp(-{})))",
}
_RESERVED = re.compile(
    r"[uhsor]\d+|row|out|prediction|max|min|round|int|missing|" + "|".join(ACTIVATIONS)
)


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


def _aggregated(kind: str, terms: list[str]) -> str:
    if not terms:
        return "1" if kind == "product" else "0"
    if kind in ("max", "min"):
        return f"{kind}([{', '.join(terms)}])"
    return (
        " * ".join(f"({term})" for term in terms)
        if kind == "product"
        else f"({' + '.join(terms)}) / {len(terms)}"
    )


def _node(
    weights: np.ndarray,
    symbols: list[str],
    activation: tuple[str, float],
    digits: int,
    kind: str = "sum",
) -> str:
    function, gain = activation
    pairs = [pair for pair in zip(weights, symbols, strict=False) if pair[0]]
    if kind != "sum":
        joined = _aggregated(kind, [f"{w:.{digits}g} * {symbol}" for w, symbol in pairs if symbol])
        pairs = [(1.0, joined), *(pair for pair in pairs if not pair[1])]
    terms = [
        f"{'-' if weight < 0 else '+'} {abs(gain * weight):.{digits}g}{symbol and ' * ' + symbol}"
        for weight, symbol in pairs
    ]
    total = re.sub(r"^\+ |(?<=^-) ", "", " ".join(terms)) or "0"
    return total if function == "identity" else f"{function}({total})"


def _raw_inputs(model: Blueprint, taken: set[str], digits: int) -> list[str]:
    columns = model.schema.columns or [(name, None) for name in model.input_names]
    raw: list[str] = []
    fill = iter(model.scaling.fill or ())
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


def _in_box(value: str, box: actions.Ranges, o: int, digits: int) -> str:
    if box.is_squashed[o]:
        digits = 17 if box.is_whole else digits
        value = f"{box.middle[o]:.{digits}g} + {box.reach[o]:.{digits}g} * tanh({value})"
    else:
        for function, bound in (("max", box.low[o]), ("min", box.high[o])):
            value = f"{function}({value}, {float(bound)!r})" if np.isfinite(bound) else value
    return f"round({value})" if box.is_whole else value


def _choice(outputs: range, labels: Sequence[object]) -> str:
    """Of equal scores the first wins, as with `argmax`."""
    pairs = ", ".join(f"(s{o + 1}, {label!r})" for o, label in zip(outputs, labels, strict=True))
    return f"max([{pairs}], key=lambda pair: pair[0])[1]"


def _results(model: Blueprint, outputs: list[str], taken: set[str], digits: int) -> list[str]:
    """The lines from the network's `outputs` to what `predict` gives, flattened."""
    space, classes = model.schema.action_space, model.schema.classes
    scores = [f"s{o + 1} = {value}" for o, value in enumerate(outputs)]
    if classes:
        return [*scores, f"prediction = {_choice(range(len(classes)), classes)}"]
    if space and space[0] == "MultiDiscrete":
        picks = (_choice(own, range(n, n + len(own))) for own, n in actions.choices(space))
        return [*scores, f"prediction = [{', '.join(picks)}]"]
    if space and space[0] == "MultiBinary":
        outputs = [f"int({value} > 0)" for value in outputs]
    elif space:
        box = actions.ranges(space)
        outputs = [_in_box(value, box, o, digits) for o, value in enumerate(outputs)]
    names = (_variable(name, "out", taken) for name in model.output_names)
    return [f"{name} = {value}" for name, value in zip(names, outputs, strict=True)]


def formula(model: Blueprint, digits: int) -> str:
    """See `Model.formula`."""
    wiring, scaling = model.wiring, model.scaling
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
    if model.recurrent:
        symbols += [f"r{o + 1}" for o in range(num_outputs)]
        kept = " = ".join(symbols[num_inputs + 1 :])
        lines.insert(0, f"# Run these lines once for each step. Before the first: {kept} = 0")

    for i, raw in enumerate(_raw_inputs(model, taken, digits)):
        if scaling.inputs is not None:
            offset, scale = scaling.inputs.offset[i], scaling.inputs.scale[i]
            raw = f"({raw} {_offset(-offset, scale, digits)}) / {scale:.{digits}g}"
        if wiring.weights[:, i].any():
            lines.append(f"{symbols[i]} = {raw}")
    incoming = wiring.weights[num_inputs + 1 : -num_outputs]
    nodes = zip(hidden, incoming, activations, wiring.kinds(model.arity), strict=False)
    for name, weights, activation, (kind, time) in nodes:
        value = _node(weights, symbols, calls[activation], digits, kind)
        lines.append(
            f"{name} = {value if time == 1 else f'{name} + ({value} - {name}) / {time:.{digits}g}'}"
        )
    last = calls[wiring.output_activation]
    values = [_node(weights, symbols, last, digits) for weights in wiring.weights[-num_outputs:]]
    if model.recurrent:
        lines += [f"o{o + 1} = {value}" for o, value in enumerate(values)]
        values = [f"o{o + 1}" for o in range(num_outputs)]
        lines += [f"r{o + 1} = min(max({value}, -1), 1)" for o, value in enumerate(values)]
    outputs = []
    for o, value in enumerate(values):
        if scaling.outputs is not None:
            offset, scale = scaling.outputs.offset[o], scaling.outputs.scale[o]
            value = f"{scale:.{digits}g} * ({value}) {_offset(offset, scale, digits)}"
        outputs.append(value)
    return "\n".join(lines + _results(model, outputs, taken, digits))
