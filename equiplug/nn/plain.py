"""Runs stock convolutions on our Winograd kernels, as convolutions over a trivial group."""

import contextlib
from typing import cast

from torch import Tensor, nn

from ..ops.dense_conv import Convolution, Geometry
from ..ops.filter_cache import FilterCache
from ..ops.fused.winograd import Winograd
from ..ops.group_conv import choose_form
from ..ops.library import has_kernels, is_gpu
from ..ops.torch_internals import is_autocast_enabled


class WinogradConv2d(nn.Conv2d):
    """A ``Conv2d`` that uses Winograd's algorithm where that is faster, and torch elsewhere."""

    _filter_cache: FilterCache

    def forward(self, input: Tensor) -> Tensor:
        form = self._form(input)
        if form is None:
            return super().forward(input)

        def bind(weight: Tensor, bias: Tensor | None) -> Convolution:
            return form.bind(weight.unsqueeze(2), bias)

        return self._filter_cache.get(bind, form, self.weight, self.bias)(
            input.unsqueeze(2)
        ).squeeze(2)

    def _form(self, x: Tensor) -> Winograd | None:
        """Accepts only channels-last input, since the kernels' output is always channels-last."""
        usual = has_kernels(x) and not is_gpu(x) and not is_autocast_enabled()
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
                # The swap keeps hooks and attributes. If Python refuses it, the stock layer stays.
                with contextlib.suppress(TypeError):
                    conv.__class__ = WinogradConv2d
                    cast(WinogradConv2d, conv)._filter_cache = FilterCache()
