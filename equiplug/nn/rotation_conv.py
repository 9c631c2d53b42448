"""The base class of the rotation-equivariant convolutions."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor, match_weight
from ..ops.compiled import compiled_conv, compiles_kernels, register_planner
from ..ops.filter_cache import FilterCache
from ..ops.fused.gemm import cached_gemm
from ..ops.fused.plan import Plan
from ..ops.library import has_kernels, is_gpu
from ..ops.torch_internals import constant_result
from .grid import centre_on_grid, centring_box
from .rotation_forms import rotation_forms
from .rotation_parts import Grid, Layer, Parts

MAX_KERNEL_SIZE = 31
#: Larger strides centre the image in a separate step, since a stride of s needs s x s stencils.
_MAX_FUSED_BOX = 4


@functools.lru_cache(maxsize=512)
def _plan(layer: Layer, grid: Grid, dtype: torch.dtype, device: torch.device) -> Plan:
    build, basis, args = layer
    like = torch.empty(0, dtype=dtype, device=device)
    windows, epilogue, settings = build(like, basis, grid, *args)
    gemm = cached_gemm(type(basis).filter_transform, (basis, *settings), dtype, device)
    return Plan(windows, gemm, epilogue, like, functools.partial(layer.reference, grid))


def _plan_for(layer: Layer, window: tuple[int, int, int], x: Tensor, *_: object) -> Plan:
    return _plan(layer, Grid(*window, centring_box(x, *window)), x.dtype, x.device)


@constant_result
def _planner(
    build: Callable, basis: Any, args: tuple, window: tuple[int, int, int]
) -> tuple[int, int]:
    """For a compiled graph: the number of the planner, and the size of the epilogue's state."""
    epilogue = build(torch.empty(0, device="cpu"), basis, Grid(*window), *args).epilogue
    number = register_planner(_plan_for, Layer(build, basis, args), window)
    return number, getattr(epilogue, "state_size", 0)


class RotationConv(nn.Module):
    """A convolution whose square windows stay centred on the image, at any size and stride."""

    weight: Tensor
    #: A named tuple. Its ``matrices`` are the GEMM's blocks, which ``filter_transform`` tabulates.
    basis: Any

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, padding: int, stride: int
    ) -> None:
        super().__init__()
        check_int(in_channels, "in_channels")
        check_int(out_channels, "out_channels")
        check_int(kernel_size, "kernel_size")
        check_int(padding, "padding", minimum=0)
        check_int(stride, "stride")
        if kernel_size > MAX_KERNEL_SIZE:
            raise ValueError(f"kernel_size must be at most {MAX_KERNEL_SIZE}, not {kernel_size}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.padding, self.stride = kernel_size, padding, stride
        self._filter_cache = FilterCache()

    def taps(self, weight: Tensor) -> Tensor:
        """Returns the weight as (C', C, taps)."""
        return weight.flatten(2)

    def checked(self, x: Tensor, *components: int) -> Tensor:
        """Checks that ``x`` is (N, C, *components, H, W), and returns it with five axes."""
        check_tensor(x, "x", "N", self.in_channels, *components, "H", "W")
        check_covers(x, (self.kernel_size,) * 2, (self.padding,) * 2)
        return match_weight(x if components else x.unsqueeze(2), self.weight)

    def convolve(
        self, x: Tensor, build: Callable[..., Parts], *args: Any, bias: Tensor | None = None
    ) -> Tensor:
        """Convolves by the parts that ``build(like, basis, grid, *args)`` returns."""
        weight, size, stride, padding = self.weight, self.kernel_size, self.stride, self.padding
        layer = Layer(build, self.basis, args)
        if stride <= _MAX_FUSED_BOX and compiles_kernels(x):
            window = size, stride, padding
            planner, state = _planner(build, self.basis, args, window)
            components = 2 if state else self.basis.orientations
            return compiled_conv(
                planner, x, weight, self.taps(weight), bias, window, components, state
            )
        if not has_kernels(x):
            return layer.reference(Grid(size, stride, padding), x, self.taps(weight), bias)
        if stride > _MAX_FUSED_BOX:
            x, padding = centre_on_grid(x, size, stride, padding)
        grid = Grid(size, stride, padding, centring_box(x, size, stride, padding))
        if is_gpu(x):
            if forms := rotation_forms(layer, grid, self.in_channels % 8, x.dtype, x.device):
                return forms(x, self.taps(weight), bias, self._filter_cache)
            return layer.reference(grid, x, self.taps(weight), bias)
        plan = _plan(layer, grid, x.dtype, x.device)
        filters = self._filter_cache.get(
            lambda w: plan.gemm.filters(self.taps(w)), plan.gemm, weight
        )
        return plan(x, *filters, None if bias is None else bias.to(x.dtype))

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"padding={self.padding}, stride={self.stride}"
        )
