"""Traces torch code into ONNX, with loops whose length depends on the data."""

import inspect
import io
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import onnx
import onnxruntime
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn

OPSET = 17
_PLACEHOLDER = "equiplug"
#: The step and example inputs of each loop that the current trace has met.
_loops: ContextVar[list[tuple[Callable, list[Tensor], int]]] = ContextVar("loops")


class _Traced(nn.Module):
    """Owns the model, so that the tracer stores its weights as the graph's."""

    def __init__(self, model: nn.Module, function: Callable) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(*inputs))


@torch.no_grad()
def trace(
    model: nn.Module,
    function: Callable,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    axes: dict[str, dict[int, str]],
    prefix: str = "",
) -> onnx.ModelProto:
    """The graph of ``function``, which may use the weights of ``model`` and call :func:`loop`.

    Args:
        axes: For each input or output by name, the axes whose size may vary.
        prefix: Goes before every name in the graph.
    """
    options: dict = dict(input_names=list(inputs), output_names=list(outputs), dynamic_axes=axes)
    # Later versions of torch default to another exporter, which earlier ones lack.
    if "dynamo" in inspect.signature(torch.onnx.export).parameters:
        options["dynamo"] = False
    file: Any = io.BytesIO()
    loops: list = []
    _loops.set(loops)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they say that checks of shapes become constants
        traced = _Traced(model, function).eval()
        torch.onnx.export(traced, tuple(inputs.values()), file, opset_version=OPSET, **options)
    proto = onnx.load_from_string(file.getvalue())
    compose.add_prefix_graph(proto.graph, prefix, inplace=True)
    for node in proto.graph.node:
        if node.domain == _PLACEHOLDER:
            index = node.attribute[0].i
            step, examples, size = loops[index]
            node.CopyFrom(_loop_node(node, model, step, examples, size, f"{prefix}loop{index}/"))
    del proto.opset_import[:]
    proto.opset_import.append(helper.make_opsetid("", OPSET))
    return proto


def loop(
    step: Callable, count: Tensor, state: Sequence[Tensor], context: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Repeats ``go_on, *state = step(index, *state, *context)``, at most ``count`` times.

    It only records the loop for :func:`trace`, and runs nothing. The step may read no tensors but
    its arguments and the model's weights.
    """
    loops, size = _loops.get(), len(state)
    index = len(loops)

    class Placeholder(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, count: Tensor, *values: Tensor) -> tuple[Tensor, ...]:
            return tuple(x.clone() for x in values[:size])

        @staticmethod
        def symbolic(graph: Any, count: Any, *values: Any) -> Any:
            results = graph.op(f"{_PLACEHOLDER}::Loop", count, *values, loop_i=index, outputs=size)
            for result, x in zip(results if size > 1 else [results], state, strict=True):
                sizes = [None if i in _varying_axes(x) else int(n) for i, n in enumerate(x.shape)]
                result.setType(torch._C.TensorType.create_from_tensor(x).with_sizes(sizes))
            return results

    loops.append((step, [*state, *context], size))
    return Placeholder.apply(count, *state, *context)


def map_chunks(
    function: Callable, count: Tensor, size: int, empty: Sequence[Tensor], context: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Joins ``function(rows, *context)`` over ``count`` rows, taken ``size`` at a time.

    This bounds the memory, and spares the function inputs without rows: those give ``empty``.
    """

    def step(index: Tensor, *values: Tensor) -> tuple[Tensor, ...]:
        joined, (total, *rest) = values[: len(empty)], values[len(empty) :]
        parts = function(torch.arange(index * size, total.minimum((index + 1) * size)), *rest)  # type: ignore[call-overload]
        return index >= 0, *(torch.cat(pair) for pair in zip(joined, parts, strict=True))

    return loop(step, (count + size - 1) // size, empty, [count, *context])


def _varying_axes(x: Tensor) -> Sequence[int]:
    """A map varies in height and width, and a table in its number of rows."""
    return range(x.dim() - 2, x.dim()) if x.dim() >= 4 else range(min(x.dim(), 1))


def _loop_node(
    node: onnx.NodeProto,
    model: nn.Module,
    step: Callable,
    examples: list[Tensor],
    size: int,
    prefix: str,
) -> onnx.NodeProto:
    """ONNX's ``Loop`` for a placeholder whose first ``size`` values are the state."""
    values = {f"value{i}": x.clone() for i, x in enumerate(examples)}
    results = {f"result{i}": x for i, x in enumerate(examples[:size])}
    axes = {
        name: {axis: f"{prefix}{name}_{axis}" for axis in _varying_axes(x)}
        for name, x in (values | results).items()
    }
    inputs = dict(index=torch.tensor(0), **values)
    body = trace(model, step, inputs, ["go_on", *results], axes, prefix).graph
    # The state stays as the body's inputs. The context it reads from the graph around it.
    count, *outer = node.input
    names = [prefix + name for name in values]
    for name, source in zip(names[size:], outer[size:], strict=True):
        body.node.insert(0, helper.make_node("Identity", [source], [name]))
    declared = {value.name: value for value in body.input}
    arguments = [
        helper.make_tensor_value_info(f"{prefix}index", TensorProto.INT64, []),
        helper.make_tensor_value_info(f"{prefix}condition", TensorProto.BOOL, []),
        *(declared[name] for name in names[:size]),
    ]
    body = helper.make_graph(body.node, prefix, arguments, body.output, body.initializer)
    return helper.make_node("Loop", [count, "", *outer[:size]], node.output, body=body)


def session_of(graph: onnx.ModelProto) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
