"""The input transform of a fused layer. Its adjoint is the output transform of a linear one."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from ..transform import analyse_reference
from .stencil import Stencil


class Windows(NamedTuple):
    """A stencil sliding over an image that is zero beyond its edges.

    The first window starts ``padding`` pixels above and left of the image. A 1x1 ``spectrum``
    first maps each pixel's components, once for all the windows that cover it. The kernels then
    apply a stencil of one component to each of them, and list features by stencil row first.
    """

    stencil: Stencil
    stride: int = 1
    padding: int = 0
    spectrum: Stencil | None = None
    #: The filter's size determines the output's. It is needed where the stencil's size differs.
    kernel: int = 0

    def reference(self, x: Tensor) -> Tensor:
        """Returns the features of every window."""
        x = x if self.spectrum is None else analyse_reference(x, self.spectrum.basis)
        return analyse_reference(F.pad(x, [self.padding] * 4), self.stencil.basis, self.stride)

    def arguments(self) -> tuple[list[Tensor], list[int]]:
        """Returns the tables and sizes that ``Windows`` in csrc/fused/windows.h takes."""
        spectrum = () if self.spectrum is None else self.spectrum.tables
        size = self.stencil.basis.shape[2]
        sizes = [size, self.stride, self.padding, int(bool(spectrum)), self.kernel or size]
        return [*self.stencil.tables, *spectrum], sizes
