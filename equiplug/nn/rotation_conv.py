"""The base class of the rotation-equivariant convolutions."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor, match_weight
from ..ops.filter_cache import FilterCache
from ..ops.fused.epilogue import Epilogue
from ..ops.fused.gemm import cached_gemm
from ..ops.fused.plan import Plan, fused_conv_reference
from ..ops.fused.stencil import Stencil, averaged, stencil
from ..ops.fused.windows import Windows
from ..ops.library import has_kernels
from .grid import centre_on_grid, centring_box

MAX_KERNEL_SIZE = 31
#: Larger strides centre the image in a separate step, since a stride of s needs s x s stencils.
_MAX_FUSED_BOX = 4


class Grid(NamedTuple):
    """Says where the windows lie. An average over a ``box`` of pixels centres them."""

    size: int
    stride: int
    padding: int
    box: tuple[int, int] = (1, 1)

    def windows(
        self, build: Callable, basis: Any, like: Tensor, spectrum: Stencil | None = None
    ) -> Windows:
        analysis = stencil(averaged, self.box, build, basis, like=like)
        return Windows(analysis, self.stride, self.padding, spectrum, self.size)


class Parts(NamedTuple):
    windows: Windows
    epilogue: Epilogue
    #: These are further arguments for the basis's ``matrices`` and ``filter_transform``.
    settings: tuple = ()


class _Layer(NamedTuple):
    """Describes a layer without its weights, as :meth:`RotationConv.convolve` is given it."""

    build: Callable[..., Parts]
    basis: Any
    args: tuple

    def reference(self, grid: Grid, x: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor:
        x, padding = centre_on_grid(x, grid.size, grid.stride, grid.padding)
        centred = Grid(grid.size, grid.stride, padding)
        windows, epilogue, settings = self.build(x, self.basis, centred, *self.args)
        blocks = self.basis.matrices(taps.to(x.dtype), *settings)
        return fused_conv_reference(x, windows, blocks, epilogue, bias)


@functools.lru_cache(maxsize=512)
def _plan(layer: _Layer, grid: Grid, dtype: torch.dtype, device: torch.device) -> Plan:
    build, basis, args = layer
    like = torch.empty(0, dtype=dtype, device=device)
    windows, epilogue, settings = build(like, basis, grid, *args)
    gemm = cached_gemm(type(basis).filter_transform, (basis, *settings), dtype, device)
    return Plan(windows, gemm, epilogue, like, functools.partial(layer.reference, grid))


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
        layer = _Layer(build, self.basis, args)
        if not has_kernels(x):
            return layer.reference(Grid(size, stride, padding), x, self.taps(weight), bias)
        if stride > _MAX_FUSED_BOX:
            x, padding = centre_on_grid(x, size, stride, padding)
        grid = Grid(size, stride, padding, centring_box(x, size, stride, padding))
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
