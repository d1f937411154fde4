"""A model as a Python file that imports only `math`."""

import numpy as np

from neuroevo_jax.core.arrays import GAPS, GAPS_AMONG_NUMBERS
from neuroevo_jax.host import actions
from neuroevo_jax.models.blueprint import Blueprint
from neuroevo_jax.models.program import program

_FILE = '''\
"""A network from neuroevo-jax.

    state = initial_state()
    state, outputs = step(state, inputs)

The inputs are raw numbers in the order of INPUT_NAMES, or a dict of the COLUMNS with categories as
text. The outputs are what the model's `predict` gives: a label, an action or a list of numbers.
"""

import math

INPUT_NAMES = {input_names!a}
COLUMNS = {columns!a}
UNREAD = {unread!a}
FILLS_GAPS = {fills_gaps}
GAPS = {gaps}
GAPS_AMONG_NUMBERS = {gaps_among_numbers}

NAN = nan = math.nan
INFINITY = inf = math.inf
erf, fabs, isnan, tanh, given = math.erf, math.fabs, math.isnan, math.tanh, float


def total(function, on_error):
    """`function`, which gives infinity or NaN where Python would raise an error."""

    def call(*numbers):
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            return on_error(*numbers)

    return call


sin, cos, sqrt = (total(each, lambda z: NAN) for each in (math.sin, math.cos, math.sqrt))
floor, rint = (total(each, float) for each in (math.floor, round))
exp = total(math.exp, lambda z: INFINITY)
log = total(math.log, lambda z: NAN if z else -INFINITY)
pow = total(math.pow, lambda a, b: NAN if a < 0 and b % 1 else INFINITY * (a if b % 2 and a else 1))
divide = total(lambda a, b: a / b, lambda a, b: a * math.copysign(INFINITY, b))


def choose(condition, yes, no):
    return yes if condition else no


def higher(a, b):
    return a if a > b or a != a else b


def lower(a, b):
    return a if a < b or a != a else b


def is_gap(value, spellings):
    return value is None or str(value).strip().lower() in spellings


def number(value):
    return NAN if is_gap(value, GAPS_AMONG_NUMBERS) else float(value)


def indicators(name, value, levels):
    """1 for the category that `value` is, and 0 for the others."""
    spellings = [str(value)]
    if isinstance(value, (int, float)) and value % 1 == 0:  # a gap turns integers into floats
        spellings += [str(int(value)), str(float(value))]
    for text in spellings:
        if text in levels:
            return [text == level for level in levels]
    if is_gap(value, GAPS):
        return [NAN] * len(levels)
    raise ValueError(f"column {{name!r}} has the unknown {{value!r}}")


def numbers_of(row):
    """The inputs for a dict of the columns, or of the inputs."""
    row = dict(row, **dict.fromkeys(UNREAD, 0))
    columns = [(name, None) for name in INPUT_NAMES] if row.keys() >= set(INPUT_NAMES) else COLUMNS
    for name, levels in columns:
        if name not in row:
            raise ValueError(f"the inputs lack the column {{name!r}}")
        yield from [row[name]] if levels is None else indicators(name, row[name], levels)


def initial_state():
    """The state before the first step."""
    return [0.0] * {state_size}


def step(state, inputs):
    """The next state, and the outputs."""
    inputs = numbers_of(inputs) if hasattr(inputs, "keys") else inputs
    inputs, state = list(map(number, inputs)), list(state)
    if len(inputs) != len(INPUT_NAMES):
        raise ValueError(f"the network takes {{len(INPUT_NAMES)}} inputs, got {{len(inputs)}}")
    if not FILLS_GAPS and any(map(isnan, inputs)):
        raise ValueError("an input is missing, and this network fills no gaps")
    v, w, results = [0.0] * {num_values}, [0.0] * {num_steps}, [0.0] * {num_results}
{statements}
    return state, {outputs}
'''


def _shaped(space: actions.Outline | None, num_results: int) -> str:
    """The results as an action of the space's shape."""
    if space is None:
        return "results"
    is_whole = space[0] not in ("Box", "Clipped") or actions.ranges(space).is_whole
    each = np.array(
        [(f"int(results[{o}])" if is_whole else f"results[{o}]") for o in range(num_results)]
    )
    return str(each.reshape(() if space[0] == "Discrete" else space[1]).tolist()).replace("'", "")


def python_source(model: Blueprint) -> str:
    """See `Model.to_python`."""
    found, schema = program(model), model.schema
    outputs = (
        f"{found.labels!a}[results[0]]"
        if found.labels
        else _shaped(schema.action_space, found.num_results)
    )
    return _FILE.format(
        **found._asdict() | {"statements": "\n".join(f"    {line}" for line in found.statements)},
        input_names=tuple(map(str, model.input_names)),
        columns=tuple(
            (str(name), levels and tuple(map(str, levels)))
            for name, levels in schema.columns or ((name, None) for name in model.input_names)
        ),
        unread=tuple(map(str, schema.unread)),
        fills_gaps=bool(model.scaling.fill),
        gaps=GAPS,
        gaps_among_numbers=GAPS_AMONG_NUMBERS,
        outputs=outputs,
    )
