"""The structs and enums that Python and C++ must agree on. Every build checks them by name."""

from typing import Any, NamedTuple


class GraphRates(NamedTuple):
    """The settings of `GraphOperators` that are the same for every child."""

    inherit_disabled_rate: Any
    redraw_rate: Any
    initial_deviation: Any
    max_weight: Any
    enable_rate: Any
    disable_rate: Any
    add_node_rate: Any
    add_link_rate: Any
    beside_rate: Any
    bias_deviation: Any
    link_deviation: Any
    delete_node_rate: Any
    delete_link_rate: Any
    activation_rate: Any
    aggregation_rate: Any
    time_constant_rate: Any
    max_time_constant: Any


class RedrawRates(NamedTuple):
    """The chances below which a matrix's gene changes."""

    of_source: Any  # an enabled link from an input is disabled or redrawn
    of_other: Any  # another enabled link is redrawn
    enable: Any
    disable: Any


class StepRates(NamedTuple):
    """What is the same for all matrices that take Gaussian steps."""

    enable: Any
    disable: Any
    link_deviation: Any  # of an enabled link, and of those out of a new node
    new_deviation: Any  # of the links into a new node


FUNCTIONS = "identity", "tanh", "sigmoid", "relu", "sin", "abs", "gauss", "own"
AGGREGATIONS = "sum", "product", "max", "min", "mean"
LOSSES = "squared_error", "cross_entropy"
OPERATIONS = (
    *("abs", "cos", "exp", "floor", "log", "sin", "sqrt", "add", "sub", "mul", "div", "pow"),
    *("max", "min", "tanh", "logistic", "erf", "gt", "eq", "where", "whole_power"),
)
MAX_STEPS = 200  # of a user's activation
MAX_CHOICES = 16  # of activations for hidden nodes


def checks() -> str:
    """C++ that compiles only if shared/ has the same."""
    claims = [
        f"Programs::kMaxSteps == {MAX_STEPS}",
        f"int(Function::kOwn) + {MAX_CHOICES} < Node::kMaxFunctions",
    ]
    for struct in (GraphRates, RedrawRates, StepRates):
        name, fields = struct.__name__, struct._fields
        numbered = f"({name}{{{', '.join(map(str, range(len(fields))))}}})"
        claims.append(f"sizeof({name}) == {4 * len(fields)}")
        claims += [f"{numbered}.{field} == {place}" for place, field in enumerate(fields)]
    enums = {
        "Function": FUNCTIONS,
        "Aggregation": AGGREGATIONS,
        "Loss": LOSSES,
        "Operation": OPERATIONS,
    }
    for enum, names in enums.items():
        members = (f"{enum}::k{name.title().replace('_', '')}" for name in names)
        claims += [f"int({member}) == {place}" for place, member in enumerate(members)]
    includes = '#include "shared/losses.h"\n#include "shared/rates.h"\n'
    return includes + "".join(f"static_assert({claim});\n" for claim in claims)
