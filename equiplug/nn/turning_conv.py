"""What the convolutions whose filters turn have in common."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor, match_weight
from ..ops.finish import Finish
from ..ops.fused_conv import Plan, fused_conv_definition
from ..ops.library import has_kernels
from ..ops.memo import Memo
from ..ops.mix import mixing
from ..ops.stencil import Stencil, averaged, stencil
from ..ops.windows import Windows
from .grid import centre_on_grid, centring_box

MAX_KERNEL_SIZE = 31
#: Each box has tables of its own, and a stride of s has s x s of them.
_MAX_FUSED_BOX = 4


class Grid(NamedTuple):
    """Where the windows lie. To centre them, the image may be averaged over a ``box`` first."""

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
    finish: Finish
    #: What the basis needs to make the blocks.
    settings: tuple = ()


def _definition(
    build: Callable[..., Parts],
    basis: Any,
    grid: Grid,
    args: tuple,
    x: Tensor,
    taps: Tensor,
    bias: Tensor | None,
) -> Tensor:
    x, padding = centre_on_grid(x, grid.size, grid.stride, grid.padding)
    windows, finish, settings = build(x, basis, Grid(grid.size, grid.stride, padding), *args)
    blocks = basis.matrices(taps.to(x.dtype), *settings)
    return fused_conv_definition(x, windows, blocks, finish, bias)


@functools.lru_cache(maxsize=512)
def _plan(
    build: Callable[..., Parts],
    basis: Any,
    grid: Grid,
    args: tuple,
    dtype: torch.dtype,
    device: torch.device,
) -> Plan:
    like = torch.empty(0, dtype=dtype, device=device)
    windows, finish, settings = build(like, basis, grid, *args)
    products = mixing(type(basis).entries, (basis, *settings), dtype, device)
    definition = functools.partial(_definition, build, basis, grid, args)
    return Plan(windows, products, finish, like, definition)


class TurningConv(nn.Module):
    """Square windows that stay centred on the image, whatever its size and the stride."""

    weight: Tensor
    #: A named tuple, whose ``matrices`` are the blocks, and whose ``entries`` tabulate them.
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
        self._memo = Memo()

    def taps(self, weight: Tensor) -> Tensor:
        """The weight as (C', C, taps)."""
        return weight.flatten(2)

    def checked(self, x: Tensor, *components: int) -> Tensor:
        """(N, C, *components, H, W) as :meth:`convolve` takes it: with five axes."""
        check_tensor(x, "x", "N", self.in_channels, *components, "H", "W")
        check_covers(x, (self.kernel_size,) * 2, (self.padding,) * 2)
        return match_weight(x if components else x.unsqueeze(2), self.weight)

    def convolve(
        self, x: Tensor, build: Callable[..., Parts], *args: Any, bias: Tensor | None = None
    ) -> Tensor:
        """By the cached ``build(like, basis, grid, *args)``."""
        weight, size, stride, padding = self.weight, self.kernel_size, self.stride, self.padding
        if not has_kernels(x):
            grid = Grid(size, stride, padding)
            return _definition(build, self.basis, grid, args, x, self.taps(weight), bias)
        if stride > _MAX_FUSED_BOX:
            x, padding = centre_on_grid(x, size, stride, padding)
        grid = Grid(size, stride, padding, centring_box(x, size, stride, padding))
        plan = _plan(build, self.basis, grid, args, x.dtype, x.device)
        filters = self._memo.get(lambda w: plan.mixing.filters(self.taps(w)), plan.mixing, weight)
        return plan.convolve(x, filters, bias)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"padding={self.padding}, stride={self.stride}"
        )
