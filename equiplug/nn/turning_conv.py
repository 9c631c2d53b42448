"""What the convolutions whose filters turn have in common."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor, match_weight
from ..ops.memo import Memo
from ..ops.mix import arranged
from .grid import centre_on_grid

MAX_KERNEL_SIZE = 31


class TurningConv(nn.Module):
    """Square windows that stay centred on the image, whatever its size and the stride."""

    weight: Tensor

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

    def prepare(self, x: Tensor, components: int | None) -> tuple[Tensor, int]:
        """``x`` checked and centred, and the padding that it still needs.

        Scalars, which have no ``components``, get a third axis of one.
        """
        check_tensor(x, "x", "N", self.in_channels, *filter(None, [components]), "H", "W")
        check_covers(x, [self.kernel_size] * 2, [self.padding] * 2)
        x = match_weight(x if components else x.unsqueeze(2), self.weight)
        return centre_on_grid(x, self.kernel_size, self.stride, self.padding)

    def blocks(self, x: Tensor, build: Callable[..., list[Tensor]], *settings: Any) -> list[Tensor]:
        """``build(weight, *settings)`` in the dtype of ``x``, kept while no gradient is needed."""

        def made(weight: Tensor) -> list[Tensor]:
            return [arranged(block) for block in build(weight.to(x.dtype), *settings)]

        return self._memo.get(made, (x.dtype, *settings), self.weight)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"padding={self.padding}, stride={self.stride}"
        )
