"""Stock convolutions by our kernels: a group of one element still gains from Winograd's blocks."""

from typing import cast

from torch import Tensor, nn

from ..ops.dense_conv import Convolution, Geometry
from ..ops.group_conv import choose_form
from ..ops.library import has_kernels
from ..ops.memo import Memo
from ..ops.torch_internals import is_autocast_enabled
from ..ops.winograd import Winograd


class WinogradConv2d(nn.Conv2d):
    """A ``Conv2d`` that leaves to torch whatever torch does as fast."""

    _memo: Memo

    def forward(self, input: Tensor) -> Tensor:
        form = self._form(input)
        if form is None:
            return super().forward(input)

        def bind(weight: Tensor, bias: Tensor | None) -> Convolution:
            return form.bind(weight.unsqueeze(2), bias)

        return self._memo.get(bind, form, self.weight, self.bias)(input.unsqueeze(2)).squeeze(2)

    def _form(self, x: Tensor) -> Winograd | None:
        """Only for channels-last images: their readers already expect that layout."""
        usual = has_kernels(x) and x.is_cpu and not is_autocast_enabled()
        if not usual or x.dim() != 4 or x.stride(1) != 1 or x.dtype != self.weight.dtype:
            return None
        geometry = Geometry((1, 1), (1, 1), (1, 1))
        form = choose_form(x.unsqueeze(2), self.weight.unsqueeze(2), geometry, self.training)
        return form if isinstance(form, Winograd) and form.block > 1 else None


def use_winograd(network: nn.Module) -> None:
    """Makes each plain, padded 3x3 convolution a :class:`WinogradConv2d`, with the same weights."""
    for conv in network.modules():
        if type(conv) is nn.Conv2d:
            settings = conv.kernel_size, conv.stride, conv.padding, conv.dilation
            usual = conv.groups == 1 and conv.padding_mode == "zeros"
            if usual and settings == ((3, 3), (1, 1), (1, 1), (1, 1)):
                conv.__class__ = WinogradConv2d
                cast(WinogradConv2d, conv)._memo = Memo()
