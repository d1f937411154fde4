"""Count the kernel launches and the bytes that a program compiled for a GPU moves.

`traffic(compiled.as_text())` walks the optimised HLO. A kernel is charged its results and its
operands once each, or only the part that it slices, gathers or updates. A loop is charged its trip
count. Caches are ignored, so the bytes are those that cross a kernel's boundary. This is a count,
not a timing: it shows which of two designs does less work.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_LINE = re.compile(r"\s*(ROOT )?%?(\S+) = (\(.*?\)|\S+) ([a-z][\w-]*)\((.*?)\)(?:, (.*))?$")
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_PARTIAL_READS = {"dynamic-slice", "slice", "gather"}


class Op(NamedTuple):
    name: str
    size: int
    kind: str
    operands: list[str]
    text: str


def _bytes(shape: str) -> int:
    arrays = re.findall(r"(pred|[a-z]+\d+)\[([\d,]*)\]", shape)
    return sum(
        (1 if dtype == "pred" else int(re.sub(r"\D", "", dtype)) // 8)
        * math.prod(int(n) for n in dims.split(",") if n)
        for dtype, dims in arrays
    )


def _parse(text: str) -> dict[str, dict[str, Op]]:
    computations: dict[str, dict[str, Op]] = {}
    for line in re.sub(r"/\*.*?\*/", "", text).splitlines():
        if head := re.match(r"(ENTRY )?%(\S+) \(.*\{$", line):
            ops = computations["ENTRY" if head[1] else head[2]] = {}
        elif match := _LINE.match(line):
            _, name, shape, kind, inside, rest = match.groups()
            operands = re.findall(r"%([\w.-]+)", inside)
            ops[name] = Op(name, _bytes(shape), kind, operands, f"{inside} {rest}")
    return computations


def _fusion_bytes(ops: dict[str, Op]) -> int:
    def read(op: Op) -> int:
        total = 0
        for user in (user for user in ops.values() if op.name in user.operands):
            if user.kind == "bitcast":
                total += read(user)
            elif user.operands[0] != op.name:
                total += op.size
            elif user.kind in _PARTIAL_READS:
                total += user.size
            elif user.kind not in ("dynamic-update-slice", "scatter"):
                total += op.size
        return min(total, op.size)

    def written(op: Op) -> int:
        if op.kind in ("tuple", "bitcast"):
            return sum(written(ops[name]) for name in op.operands)
        update = {"dynamic-update-slice": 1, "scatter": -1}.get(op.kind)
        return op.size if update is None else ops[op.operands[update]].size

    parameters = (op for op in ops.values() if op.kind == "parameter")
    return sum(map(read, parameters)) + written(list(ops.values())[-1])


def exchanged(text: str) -> int:
    """The bytes in the results and buffers of all operations between cards, each counted once."""
    ops = (op for ops in _parse(text).values() for op in ops.values())
    return sum(
        op.size
        for op in ops
        if re.fullmatch(r"(all|collective|reduce-scatter).*(?<!done)", op.kind)
    )


def traffic(
    text: str, trips: Callable[[str], float], shares: Callable[[str], list[float]]
) -> tuple[float, float]:
    """Launches and bytes.

    For loops and switches that depend on data, `trips` gives the mean count and `shares` how often
    each branch is taken, from the instruction's attributes, which hold its `jax.named_scope`.
    """
    computations = _parse(text)

    def cost(name: str) -> tuple[float, float]:
        launches = moved = 0.0
        ops = computations[name]
        for op in (op for op in ops.values() if op.kind not in _FREE):
            called = dict(re.findall(r"(body|calls|to_apply|\w+_computation)=%([\w.-]+)", op.text))
            if op.kind == "while":
                known = re.search(r'known_trip_count":\{"n":"(\d+)', op.text)
                count = int(known[1]) if known else trips(op.text)
                own = tuple(count * part for part in cost(called["body"]))
            elif op.kind == "conditional":
                listed = re.search(r"branch_computations=\{(.*?)\}", op.text)
                names = re.findall(r"%([\w.-]+)", listed[1]) if listed else []
                costs = [
                    cost(n)
                    for n in names or (called["false_computation"], called["true_computation"])
                ]
                own = tuple(np.dot(shares(op.text), costs))
            elif op.kind == "call":
                own = cost(called["to_apply"])
            elif op.kind == "fusion":
                own = 1, _fusion_bytes(computations[called["calls"]])
            else:
                own = 1, op.size + sum(ops[operand].size for operand in op.operands)
            launches, moved = launches + own[0], moved + own[1]
        return launches, moved

    return cost("ENTRY")
