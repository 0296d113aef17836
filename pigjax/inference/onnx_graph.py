"""Writes a traced model as an ONNX graph, one JAX primitive at a time.

It knows only the primitives that the models use, with the batch as the one free size. jax2onnx
is no substitute: it forces an older Orbax on its users, and refuses our kernels' layout.
"""

import string
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper, numpy_helper

from pigjax.errors import UserError

OPSET, IR_VERSION = 18, 8  # Old enough for runtimes from 2023 on.

_ALIKE = {
    "abs": "Abs",
    "add": "Add",
    "div": "Div",
    "erf": "Erf",
    "exp": "Exp",
    "log": "Log",
    "lt": "Less",
    "max": "Max",
    "mul": "Mul",
    "pow": "Pow",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "stop_gradient": "Identity",
}
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_sum": "ReduceSum"}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def to_onnx(function: Callable, views: jax.ShapeDtypeStruct) -> onnx.ModelProto:
    """A function from `views` to `probabilities`, with the arrays that it closes over."""
    model = helper.make_model(
        helper.make_graph([], "pigjax", [], []),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="pigjax",
    )
    traced = jax.make_jaxpr(function)(views)
    results = _Writer(model.graph).call(traced, ["views"])
    model.graph.node.append(helper.make_node("Identity", results, ["probabilities"]))
    model.graph.input.append(_declared("views", views))
    model.graph.output.append(_declared("probabilities", traced.out_avals[0]))
    return model


class _Writer:
    """Adds to a graph. Values are known by their names in it."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph

    def call(self, traced: core.ClosedJaxpr, inputs: Sequence[str]) -> list[str]:
        program = traced.jaxpr
        values = [*map(self._constant, traced.consts), *inputs]
        names = dict(zip([*program.constvars, *program.invars], values, strict=True))

        def name_of(atom: Any) -> str:
            is_number = isinstance(atom, core.Literal)
            return self._constant(np.array(atom.val, atom.aval.dtype)) if is_number else names[atom]

        for step in program.eqns:
            operands = [name_of(atom) for atom in step.invars]
            if inner := _CALLS.get(step.primitive.name):
                results = self.call(step.params[inner], operands)
            else:
                results = [self._primitive(step, operands)]
            names.update(zip(step.outvars, results, strict=True))
        return [name_of(atom) for atom in program.outvars]

    def _primitive(self, step: Any, operands: list[str]) -> str:
        node, options, x = self._node, step.params, next(iter(operands), "")
        match step.primitive.name:
            case name if name in _ALIKE:
                return node(_ALIKE[name], *operands)
            case name if name in _REDUCTIONS:
                return node(_REDUCTIONS[name], x, options["axes"], keepdims=0)
            case "rsqrt":
                return node("Reciprocal", node("Sqrt", x))
            case "integer_pow":
                return node("Pow", x, self._constant(np.float32(options["y"])))
            case "select_n":
                return node("Where", x, operands[2], operands[1])
            case "convert_element_type":
                return node("Cast", x, to=helper.np_dtype_to_tensor_dtype(options["new_dtype"]))
            case "reshape" | "squeeze":
                return node("Reshape", x, _fixed(step.outvars[0].aval.shape, -1))
            case "broadcast_in_dim":  # ONNX's arithmetic broadcasts by itself.
                new = set(range(len(options["shape"]))) - set(options["broadcast_dimensions"])
                return node("Unsqueeze", x, sorted(new)) if new else x
            case "transpose":
                return node("Transpose", x, perm=options["permutation"])
            case "concatenate":
                return node("Concat", *operands, axis=options["dimension"])
            case "stack":
                parts = (node("Unsqueeze", part, [options["axis"]]) for part in operands)
                return node("Concat", *parts, axis=options["axis"])
            case "slice":
                starts, stops = options["start_indices"], _fixed(options["limit_indices"], 2**62)
                steps = options["strides"] or [1] * len(starts)
                return node("Slice", x, starts, stops, range(len(starts)), steps)
            case "pad":
                before, after, _ = zip(*options["padding_config"], strict=True)
                return node("Pad", x, before + after, operands[1])
            case "dot_general":
                ranks = (atom.aval.ndim for atom in step.invars)
                equation = _equation(options["dimension_numbers"], *ranks)
                return node("Einsum", *operands, equation=equation)
            case "conv_general_dilated":
                return self._convolution(*operands, options=options)
        raise UserError(
            f"pigjax has no ONNX form of {step.primitive.name}, which jax {jax.__version__} uses "
            "in this model. Export it as stablehlo."
        )

    def _convolution(self, x: str, kernel: str, *, options: dict[str, Any]) -> str:
        """ONNX wants channels first. Runtimes turn the kernels once, as they load them."""
        orders = options["dimension_numbers"]
        before, after = zip(*options["padding"], strict=True)
        y = self._node(
            "Conv",
            self._node("Transpose", x, perm=orders.lhs_spec),
            self._node("Transpose", kernel, perm=orders.rhs_spec),
            pads=before + after,
            strides=options["window_strides"],
        )
        return self._node("Transpose", y, perm=np.argsort(orders.out_spec).tolist())

    def _node(self, kind: str, *inputs: str | Sequence[int], **attributes: Any) -> str:
        names = [
            given if isinstance(given, str) else self._constant(np.array(given, np.int64))
            for given in inputs
        ]
        result = f"{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _fixed(shape: Sequence[Any], free: Any) -> list[Any]:
    """The shape, with `free` where it follows the batch."""
    return [free if jax.export.is_symbolic_dim(size) else size for size in shape]


def _equation(axes: Any, left_rank: int, right_rank: int) -> str:
    """A `dot_general` in Einstein's notation."""
    (left_summed, right_summed), (left_batch, right_batch) = axes
    left = list(string.ascii_lowercase[:left_rank])
    right = list(string.ascii_lowercase[left_rank:][:right_rank])
    for own, other in zip((*left_summed, *left_batch), (*right_summed, *right_batch), strict=True):
        right[other] = left[own]
    kept = [left[axis] for axis in left_batch] + sorted(set(left) ^ set(right))
    return f"{''.join(left)},{''.join(right)}->{''.join(kept)}"


def _declared(name: str, array: Any) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(array.dtype))
    return helper.make_tensor_value_info(name, kind, _fixed(array.shape, "batch"))
