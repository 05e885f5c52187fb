"""An ONNX graph under construction. NumPy's arithmetic on one of its values adds nodes to it."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from app.errors import InvalidInput

ML = "ai.onnx.ml"
_OPSETS = {"": 21, ML: 4}
_IR_VERSION = 10
# Beyond this, x² + 1 is x², and it may overflow.
_HUGE = 1e8


class NotExportable(InvalidInput):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} cannot be exported to ONNX. Use format=fitserve, which holds any model."
        )


class Graph:
    def __init__(self, reserved: Collection[str]) -> None:
        """No inner value gets one of the `reserved` names."""
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in reserved):
            self._prefix += "_"
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: type, width: int) -> "Value":
        self._inputs.append(helper.make_tensor_value_info(name, _type(dtype), ["rows", width]))
        return Value(self, name)

    def output(self, name: str, value: "Value", dtype: Any, row_shape: Sequence[int]) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        shape: list[str | int] = ["rows", *row_shape]
        self._outputs.append(helper.make_tensor_value_info(name, _type(dtype), shape))

    def constant(self, content: Any) -> "Value":
        name = f"{self._prefix}constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(content), name))
        return Value(self, name)

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        """Inputs that are not yet values become constants."""
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        name = f"{self._prefix}{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return Value(self, name)

    def model(self) -> ModelProto:
        graph = helper.make_graph(
            self._nodes, "fitserve", self._inputs, self._outputs, self._constants
        )
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="fitserve"
        )


class Value(NDArrayOperatorsMixin):
    """A tensor with a row for each row of input. Its arithmetic is in double."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.node(operator, self, *others, **attributes)

    def cast(self, dtype: type) -> "Value":
        return self.apply("Cast", to=_type(dtype))

    def columns(self, positions: Any) -> "Value":
        return self.apply("Gather", positions, axis=1)

    def look_up(self, table: Any) -> "Value":
        """`table[self]`."""
        return self.graph.node("Gather", table, self)

    def across(self, reduction: str) -> "Value":
        """Each row's "Sum" or "Max", as a column."""
        return self.apply(f"Reduce{reduction}", [1])

    def argmax(self, keepdims: bool = False) -> "Value":
        return self.apply("ArgMax", axis=1, keepdims=int(keepdims))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _COMPOSED:
            return _COMPOSED[ufunc](*inputs)
        if ufunc not in _OPERATORS:
            raise NotExportable(f'The function "{ufunc.__name__}"')
        return self.graph.node(_OPERATORS[ufunc], *map(_in_double, inputs))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _COMPOSED[function](*inputs)


def where(condition: Any, chosen: Any, otherwise: Any) -> Value:
    graph: Graph = condition.graph
    return graph.node("Where", condition, _in_double(chosen), _in_double(otherwise))


def side_by_side(parts: Sequence[Value]) -> Value:
    return parts[0].apply("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


def _type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _in_double(operand: Any) -> Any:
    return operand if isinstance(operand, Value) else np.asarray(operand, np.float64)


def _rounded(x: Any, decimals: int) -> Any:
    return np.rint(x * 10**decimals) / 10**decimals


def _remainder(x: Value, period: float) -> Value:
    rest = x.apply("Mod", float(period), fmod=1)
    return where(rest < 0, rest + period, rest)


def _arcsinh(x: Any) -> Any:
    size = abs(x)
    far, near = np.log(size) + np.log(2), np.log(size + np.sqrt(x * x + 1))
    return np.sign(x) * where(size > _HUGE, far, near)


def _log1p(x: Any) -> Value:
    """Goldberg's correction for the digits that 1 + x loses."""
    whole = x + 1
    return where(whole == 1, x, np.log(whole) * (x / (whole - 1)))


_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.matmul: "MatMul",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sign: "Sign",
    np.floor: "Floor",
    np.rint: "Round",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
    np.cos: "Cos",
    np.tanh: "Tanh",
    np.minimum: "Min",
    np.maximum: "Max",
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.less: "Less",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_or: "Or",
}
# ONNX lacks these, or onnxruntime has them only in single precision.
_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.where: where,
    np.round: _rounded,
    np.remainder: _remainder,
    np.arcsinh: _arcsinh,
    np.log1p: _log1p,
    np.log2: lambda x: np.log(x) / np.log(2),
    np.log10: lambda x: np.log(x) / np.log(10),
    np.cbrt: lambda x: np.sign(x) * abs(x) ** (1 / 3),
    np.isfinite: lambda x: abs(x) < np.inf,
    np.heaviside: lambda x, at_zero: where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
}
