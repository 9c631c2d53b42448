"""Describes a rotation-equivariant convolution without its weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from ..ops.fused.epilogue import Epilogue
from ..ops.fused.plan import fused_conv_reference
from ..ops.fused.stencil import Stencil, averaged, stencil
from ..ops.fused.windows import Windows
from .grid import centre_on_grid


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


class Layer(NamedTuple):
    """``build(like, basis, grid, *args)`` returns the parts, for features like ``like``."""

    build: Callable[..., Parts]
    basis: Any
    args: tuple

    def reference(self, grid: Grid, x: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor:
        x, padding = centre_on_grid(x, grid.size, grid.stride, grid.padding)
        centred = Grid(grid.size, grid.stride, padding)
        windows, epilogue, settings = self.build(x, self.basis, centred, *self.args)
        blocks = self.basis.matrices(taps.to(x.dtype), *settings)
        return fused_conv_reference(x, windows, blocks, epilogue, bias)
