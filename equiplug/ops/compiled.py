"""The fused convolution as a registered operator, which ``torch.compile`` keeps in its graphs.

A graph cannot hold a plan, which depends on the input's size. It holds the number of a function
that makes the plan, and the operator calls that function when it runs.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .constants import table_dtype
from .filter_cache import FilterCache
from .fused.plan import Plan
from .layout import PIXEL_MAJOR, empty
from .library import needs_gradient, wants_kernels
from .torch_internals import compiles_for_this_process, constant_result

#: Each takes the input, the (C', C, taps) weight and whether it trains.
_planners: list[Callable[[Tensor, Tensor, bool], Plan]] = []
#: The kept filters of each layer, by the memory of its weight.
_caches: WeakKeyDictionary[Any, FilterCache] = WeakKeyDictionary()


def compiles_kernels(x: Tensor) -> bool:
    """Whether a graph is being compiled that may call :func:`compiled_conv` on ``x``."""
    return x.is_cpu and compiles_for_this_process() and _define_operators()


@constant_result
def register_planner(planner: Callable[..., Plan], *settings: Any) -> int:
    """Returns the number of ``planner(*settings, x, taps, training)``."""
    return _register(planner, *settings)


@functools.cache
def _register(planner: Callable[..., Plan], *settings: Any) -> int:
    _planners.append(functools.partial(planner, *settings))
    return len(_planners) - 1


def compiled_conv(
    planner: int,
    x: Tensor,
    weight: Tensor,
    taps: Tensor,
    bias: Tensor | None,
    window: tuple[int, int, int],
    components: int,
    state_size: int = 0,
) -> Tensor:
    """``taps`` come from the parameter ``weight``, and ``window`` is size, stride and padding."""
    size, stride, padding = window
    sides = [(side + 2 * padding - size) // stride + 1 for side in x.shape[3:]]
    bias = None if bias is None else bias.to(x.dtype)
    inputs = x, taps.to(table_dtype(x.dtype)), bias
    shape, training = [len(x), len(taps), components, *sides], needs_gradient(*inputs)
    settings = planner, shape, state_size * training, training
    return torch.ops.equiplug_graph.conv(*inputs, weight.detach(), *settings)[0]


def _conv(x: Tensor, taps: Tensor, bias: Tensor | None, weight: Tensor, *settings: Any) -> Any:
    planner, shape, _, training = settings
    plan = _planners[planner](x, taps, training)
    filters: Any = taps, None
    if not training:
        cache = _caches.setdefault(weight.untyped_storage(), FilterCache())
        filters = cache.get(plan.gemm.filters, plan.gemm, taps.detach())
    out, saved = plan.forward((x, *filters, bias), training)
    return out, saved[1] if saved else _state(x, shape, 0)


def _state(x: Tensor, shape: Sequence[int], size: int) -> Tensor:
    return empty(x, (*shape[:2], size, *shape[3:]), dtype=table_dtype(x.dtype))


def _conv_shapes(x: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    *_, shape, state_size, _ = arguments
    return empty(x, shape), _state(x, shape, state_size)


def _conv_backward(
    grad: Tensor, x: Tensor, taps: Tensor, saved: list[Tensor], planner: int, needed: list[bool]
) -> list[Tensor]:
    plan = _planners[planner](x, taps, True)
    grads: Any = plan.backward(grad, (x, taps, None, None, *saved), (*needed, False, False))
    wanted: Any = grads[0], grads[1] if grads[1] is None else grads[1].contiguous()
    return [value for value, need in zip(wanted, needed, strict=True) if need]


def _backward_shapes(grad: Tensor, x: Tensor, taps: Tensor, *arguments: Any) -> list[Tensor]:
    grads = empty(x, x.shape, PIXEL_MAJOR), taps.new_empty(taps.shape)
    return [value for value, need in zip(grads, arguments[-1], strict=True) if need]


def _save(ctx: Any, inputs: tuple, output: tuple) -> None:
    x, taps, _, _, ctx.planner, _, state_size, _ = inputs
    ctx.save_for_backward(x, taps, *(output if state_size else ()))
    ctx.mark_non_differentiable(output[1])


def _gradients(ctx: Any, grad: Tensor, _: Any) -> tuple:
    (x, taps, *saved), needed = ctx.saved_tensors, ctx.needs_input_grad
    found = torch.ops.equiplug_graph.conv_backward(grad, x, taps, saved, ctx.planner, needed[:2])
    grads = [found.pop(0) if need else None for need in needed[:2]]
    return *grads, grad.sum(dim=(0, 2, 3, 4)) if needed[2] else None, *[None] * 5


@constant_result
def _define_operators() -> bool:
    """Returns whether there are kernels. Only compiling needs the operators."""
    _library()
    return wants_kernels("cpu")


@functools.cache
def _library() -> torch.library.Library:
    library = torch.library.Library("equiplug_graph", "DEF")
    library.define(
        "conv(Tensor x, Tensor taps, Tensor? bias, Tensor weight, int planner, SymInt[] shape, "
        "int state_size, bool training) -> (Tensor, Tensor)"
    )
    library.define(
        "conv_backward(Tensor grad, Tensor x, Tensor taps, Tensor[] saved, int planner, "
        "bool[] needed) -> Tensor[]"
    )
    kernels: dict = dict(
        conv=(_conv, _conv_shapes), conv_backward=(_conv_backward, _backward_shapes)
    )
    for name, (kernel, shapes) in kernels.items():
        library.impl(name, kernel, "CPU")
        torch.library.register_fake(f"equiplug_graph::{name}", shapes, lib=library)
    torch.library.register_autograd(
        "equiplug_graph::conv", _gradients, setup_context=_save, lib=library
    )
    return library
