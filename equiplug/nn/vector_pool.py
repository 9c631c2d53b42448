"""Spatial pooling of (N, C, 2, H, W) vector fields, which commutes with a rotation by 90°."""

from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor
from ..ops.vectors import vector_max_pool
from .grid import average, centred_window


class _VectorPool(nn.Module):
    def __init__(self, kernel_size: int, stride: int | None = None) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        check_int(self.kernel_size, "kernel_size")
        check_int(self.stride, "stride")

    def _window(self, x: Tensor) -> tuple[int, int]:
        check_tensor(x, "x", "N", "C", 2, "H", "W")
        check_covers(x, [self.kernel_size] * 2)
        return centred_window(x, self.kernel_size, self.stride)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}"


class VectorAvgPool2d(_VectorPool):
    """Takes the mean vector of each window. Windows grow by what the stride leaves out."""

    def forward(self, x: Tensor) -> Tensor:
        return average(x, self._window(x), self.stride)


class VectorMaxPool2d(_VectorPool):
    """Takes the longest vector of each window. Windows grow by what the stride leaves out.

    Vectors within 1% of the longest are blended, because choosing among ties, as on a
    symmetric patch, would favour one direction.
    """

    def forward(self, x: Tensor) -> Tensor:
        return vector_max_pool(x, self._window(x), self.stride)
