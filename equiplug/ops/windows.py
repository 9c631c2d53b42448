"""Where a fused layer reads its input, and where a linear one writes its output."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from .stencil import Stencil
from .transform import analyse_definition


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
    #: The size of the filter, which sets that of the output, if the stencil's is another.
    kernel: int = 0

    def definition(self, x: Tensor) -> Tensor:
        """The features of every window."""
        x = x if self.spectrum is None else analyse_definition(x, self.spectrum.basis)
        return analyse_definition(F.pad(x, [self.padding] * 4), self.stencil.basis, self.stride)

    def arguments(self) -> tuple[list[Tensor], list[int]]:
        """As ``Windows`` in csrc/windows.h takes them."""
        spectrum = () if self.spectrum is None else self.spectrum.tables
        size = self.stencil.basis.shape[2]
        sizes = [size, self.stride, self.padding, int(bool(spectrum)), self.kernel or size]
        return [*self.stencil.tables, *spectrum], sizes
