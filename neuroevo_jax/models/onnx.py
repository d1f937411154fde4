"""A model as an ONNX graph."""

import json
from typing import Any

import numpy as np

from neuroevo_jax.core.extras import require
from neuroevo_jax.genomes.activations import ACTIVATIONS, Choice
from neuroevo_jax.genomes.expression import Expression
from neuroevo_jax.host import actions
from neuroevo_jax.models.blueprint import Blueprint

_OPSET, _IR_VERSION = 17, 8
# Past this, float32 rounds a column by more than 1e-4 of its standard deviation.
_MAX_FLOAT32_OFFSET = 2000


def _needs_float64(model: Blueprint) -> bool:
    sides = (side for side in (model.scaling.inputs, model.scaling.outputs) if side is not None)
    return any(side.exceeds(_MAX_FLOAT32_OFFSET) for side in sides)


class _Builder:
    def __init__(self, dtype: Any) -> None:
        self.onnx, self.dtype = require("onnx", "onnx"), dtype
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any, dtype: Any = None) -> str:
        name = f"constant{len(self.constants)}"
        array = np.asarray(values, dtype or self.dtype)
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def add(self, operator: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        """A node on named values and arrays; returns its output's name."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = name or f"value{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def step(self, operation: str, *operands: Any) -> str:
        """A step of an `Expression`."""
        if operation in ("gt", "eq"):
            is_true = self.add({"gt": "Greater", "eq": "Equal"}[operation], *operands)
            return self.add("Where", is_true, 1.0, 0.0)
        if operation == "where":
            condition, chosen, other = operands
            return self.add("Where", self.add("Equal", condition, 0.0), other, chosen)
        if operation == "cos":  # runtimes lack this and `Erf` in float64
            return self.add("Sin", self.add("Add", *operands, np.pi / 2))
        if operation == "erf":
            single = self.add("Cast", *operands, to=self.onnx.TensorProto.FLOAT)
            return self.add("CastLike", self.add("Erf", single), *operands)
        return self.add("Sigmoid" if operation == "logistic" else operation.title(), *operands)

    def columns(self, table: str, places: Any) -> str:
        return self.add("Gather", table, self.constant(places, np.int64), axis=1)

    def totals(self, table: str, weights: np.ndarray, kind: str) -> str:
        """Of some nodes' `weights` from the columns of `table`. Only sums come several at once."""
        sources = np.flatnonzero(weights.any(axis=0))
        if not len(sources):
            blank = self.add("MatMul", self.columns(table, [0]), np.zeros((1, len(weights))))
            return self.add("Add", blank, float(kind == "product"))
        values = self.columns(table, sources)
        if kind == "sum":
            return self.add("MatMul", values, weights[:, sources].T)
        terms = self.add("Mul", values, weights[0, sources])
        return self.add(f"Reduce{'Prod' if kind == 'product' else kind.title()}", terms, axes=[1])

    def layer(
        self, table: str, weights: np.ndarray, bias: int, activation: Choice, kind: str
    ) -> str:
        function, gain = ACTIVATIONS[activation] if isinstance(activation, str) else ("", 1.0)
        totals = self.totals(table, np.delete(weights, bias, axis=1), kind)
        totals = self.add("Mul", self.add("Add", totals, weights[:, bias]), gain)
        if isinstance(activation, Expression):
            return self.add("Expand", activation.fold(self.step, totals), self.add("Shape", totals))
        if function == "gauss":
            return self.add("Exp", self.add("Neg", self.add("Mul", totals, totals)))
        return self.add(function.title(), totals)

    def cast(self, values: str, dtype: Any, name: str | None = None) -> str:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add("Cast", values, to=kind, name=name)

    def box(self, outputs: str, box: actions.Ranges) -> str:
        """In float64, since float32 would round the bounds of large integers out of their type."""
        values = self.cast(outputs, float)
        middle, reach, low, high = (
            self.constant(each, float) for each in (box.middle, box.reach, box.low, box.high)
        )
        squashed = self.add("Add", self.add("Mul", self.add("Tanh", values), reach), middle)
        values = self.add("Where", self.constant(box.is_squashed, bool), squashed, values)
        values = self.add("Round", values) if box.is_whole else values
        return self.add("Min", self.add("Max", values, low), high)

    def choice(self, outputs: str, among: range, start: int) -> str:
        scores = self.columns(outputs, among)
        return self.add("Add", self.add("ArgMax", scores, axis=1), self.constant(start, np.int64))

    def action(self, outputs: str, space: actions.Outline) -> Any:
        """The port of the actions, with the space's shape and type."""
        if space[0] == "MultiBinary":
            values, dtype = self.add("Greater", outputs, 0.0), "int8"
        elif space[0] == "MultiDiscrete":
            picks = [self.choice(outputs, *each) for each in actions.choices(space)]
            values, dtype = self.add("Concat", *picks, axis=1), space[2]
        else:
            values, dtype = self.box(outputs, actions.ranges(space)), space[2]
        shaped = self.add("Reshape", values, self.constant((-1, *space[1]), np.int64))
        return self.port(self.cast(shaped, dtype, "prediction"), dtype, *space[1])

    def port(self, name: str, dtype: Any, *shape: int) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *shape])


def _outputs(graph: _Builder, model: Blueprint, values: str) -> str:
    """The network's outputs from its inputs. With state, it also makes `next_state`."""
    (bias, num_outputs), weights = model.arity, model.wiring.weights
    first, end = bias + 1, len(weights) - num_outputs
    nodes = zip(
        model.wiring.hidden_activations(model.arity), model.wiring.kinds(model.arity), strict=False
    )
    kinds = dict(enumerate(((choice, *kind) for choice, kind in nodes), first))

    def remembered(start: int, stop: int) -> str:
        return graph.columns("state", range(start - bias - 1, stop - bias - 1))

    def layer(stop: int, activation: Choice, kind: str) -> str:
        table = (
            graph.add("Concat", values, remembered(first, len(weights)), axis=1)
            if model.recurrent
            else values
        )
        return graph.layer(table, weights[first:stop], bias, activation, kind)

    while first < end:
        # A layer is the next nodes that are alike, sum their links and do not feed each other.
        (activation, kind, time), last = kinds[first], first + 1
        while (
            kind == "sum"
            and kinds.get(last) == kinds[first]
            and not weights[last, first:last].any()
        ):
            last += 1
        new = layer(last, activation, kind)
        if time != 1:
            new = graph.add(
                "Add",
                graph.add("Div", new, time),
                graph.add("Mul", remembered(first, last), 1 - 1 / time),
            )
        values, first = graph.add("Concat", values, new, axis=1), last
    outputs = layer(len(weights), model.wiring.output_activation, "sum")
    if model.recurrent:
        whole = graph.add(
            "Concat", values, graph.add("Min", graph.add("Max", outputs, -1.0), 1.0), axis=1
        )
        graph.add(
            "Identity", graph.columns(whole, range(bias, len(weights) - 1)), name="next_state"
        )
    return outputs


def to_onnx(model: Blueprint, dtype: str | None) -> Any:
    """See `Model.to_onnx`."""
    scaling, schema, (num_inputs, num_outputs) = model.scaling, model.schema, model.arity
    graph = _Builder(dtype or ("float64" if _needs_float64(model) else "float32"))

    values = "x"
    if scaling.fill:
        values = graph.add("Where", graph.add("IsNaN", "x"), scaling.fill, "x")
    if scaling.inputs is not None:
        for codes in scaling.inputs.code_rows:
            values = graph.add("Where", graph.add("Equal", "x", codes), scaling.fill, values)
        values = graph.add(
            "Div", graph.add("Sub", values, scaling.inputs.offset), scaling.inputs.scale
        )
    values = _outputs(graph, model, values)
    if scaling.outputs is not None:
        values = graph.add(
            "Add", graph.add("Mul", values, scaling.outputs.scale), scaling.outputs.offset
        )

    ports = [graph.port("prediction", graph.dtype, num_outputs)]
    if schema.classes:
        labels = np.asarray(schema.classes)
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
        likeliest = graph.add("ArgMax", values, axis=1, keepdims=0)
        graph.add("Gather", graph.constant(labels, labels.dtype), likeliest, name="prediction")
        graph.add("Softmax", values, name="probabilities")
        ports = [
            graph.port("prediction", labels.dtype),
            graph.port("probabilities", graph.dtype, num_outputs),
        ]
    elif schema.action_space:
        ports = [graph.action(values, schema.action_space)]
    else:
        graph.add("Identity", values, name="prediction")

    helper, inputs = graph.onnx.helper, [graph.port("x", graph.dtype, num_inputs)]
    if model.recurrent:
        size = len(model.wiring.weights) - num_inputs - 1
        inputs.append(graph.port("state", graph.dtype, size))
        ports.append(graph.port("next_state", graph.dtype, size))
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "network", inputs, ports, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="neuroevo-jax",
    )
    names = {"input_names": model.input_names, "output_names": model.output_names}
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in names.items()})
    return proto
