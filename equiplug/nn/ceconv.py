"""Colour-equivariant convolution."""

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor, match_weight
from ..ops.compiled import compiled_conv, compiles_kernels
from ..ops.constants import constant
from ..ops.dense_conv import Convolution, Geometry, dense_conv
from ..ops.expanded_conv import MAX_TABLE, Expansion
from ..ops.filter_cache import FilterCache
from ..ops.fused.stencil import MAX_SIZE
from ..ops.group_conv import choose_form, fused_planner
from ..ops.group_forms import at_each_tap, group_forms
from ..ops.library import has_kernels, is_gpu
from ..ops.precision import convolutions_round
from ..ops.timed_forms import TimedForms
from .actions import hue_matrix

Size = int | tuple[int, int]


def _hue_matrices(rotations: int) -> Tensor:
    return torch.stack([hue_matrix(step, rotations) for step in range(rotations)])


def _lifting(
    weight: Tensor, bias: Tensor | None, geometry: Geometry, rotations: int
) -> Convolution:
    shifts = constant(_hue_matrices, rotations, like=weight).to(weight.dtype)
    # A matrix product would be rounded by TF32 or autocast before the convolution.
    bank = (shifts[:, None, :, :, None, None] * weight.transpose(1, 2)).sum(dim=3).flatten(0, 1)
    return dense_conv(bank, bias, geometry, rotations)


@functools.lru_cache(maxsize=512)
def _lifting_forms(
    rotations: int,
    size: tuple[int, int],
    geometry: Geometry,
    dtype: torch.dtype,
    device: torch.device,
) -> TimedForms | None:
    def dense() -> Expansion:
        return Expansion(at_each_tap(_hue_matrices(rotations)[None], size), geometry)

    def definition(x: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor:
        weight, bias = (
            taps.to(dtype).view(-1, 3, 1, *size),
            bias if bias is None else bias.to(dtype),
        )
        return _lifting(weight, bias, geometry, rotations)(x.squeeze(1))

    if rotations * (3 * math.prod(size)) ** 2 > MAX_TABLE or rotations > MAX_SIZE:
        return None
    return TimedForms([dense], torch.empty(0, dtype=dtype, device=device), definition)


def _pair(value: Size, name: str, minimum: int = 1) -> tuple[int, int]:
    pair: Any = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"{name} must be an integer or a pair of them, not {value!r}")
    for side in pair:
        check_int(side, name, minimum)
    return pair


class CEConv2d(nn.Module):
    """CEConv (Lengyel et al., "Color Equivariant Convolutional Networks").

    Maps (N, C, G, H, W), or RGB (N, 3, H, W) if ``in_rotations`` is 1, to (N, C', G, H', W').
    Shifting the hue by ``1 / out_rotations`` of the circle rolls G by one.

    Parameters have the published names and shapes, so published state dicts load.

    Args:
        in_rotations: 1 for the lifting layer, else equal to ``out_rotations``.
        out_rotations: The size of G.
        separable: Whether a hidden layer's filter is a spatial filter times one factor for
            each group offset. A lifting layer has one offset, so nothing to separate.

    The other arguments are those of ``torch.nn.Conv2d``. There is one bias for each channel.
    """

    transformation_matrix: Tensor

    def __init__(
        self,
        in_rotations: int,
        out_rotations: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        separable: bool = True,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_int(in_rotations, "in_rotations")
        check_int(out_rotations, "out_rotations")
        check_int(in_channels, "in_channels")
        check_int(out_channels, "out_channels")
        if in_rotations not in (1, out_rotations):
            raise ValueError(
                f"in_rotations must be 1 (lifting) or out_rotations ({out_rotations}), "
                f"not {in_rotations}"
            )
        if in_rotations == 1 and in_channels != 3:
            raise ValueError(f"a lifting layer takes RGB: in_channels must be 3, not {in_channels}")
        self.in_rotations, self.out_rotations = in_rotations, out_rotations
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = _pair(kernel_size, "kernel_size")
        self.stride = _pair(stride, "stride")
        self.padding = _pair(padding, "padding", minimum=0)
        self.dilation = _pair(dilation, "dilation")
        self.lifting = in_rotations == 1
        self.separable = separable and not self.lifting

        channels = out_channels, in_channels
        offsets = 1 if self.separable else in_rotations
        self.weight = nn.Parameter(torch.empty(*channels, offsets, *self.kernel_size))
        if self.separable:
            self.pointwise_weight = nn.Parameter(torch.empty(*channels, in_rotations, 1, 1))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        if self.lifting:  # This buffer is for state dicts. The filters use the float64 matrix.
            matrix = hue_matrix(1, out_rotations).to(self.weight.dtype)
            self.register_buffer("transformation_matrix", matrix)
        self._filter_cache = FilterCache()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Gives the full filter the variance of ``torch.nn.Conv2d``'s."""
        bound = 1 / math.sqrt(self.in_channels * self.in_rotations * math.prod(self.kernel_size))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.separable:
            nn.init.normal_(self.pointwise_weight)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, x: Tensor) -> Tensor:
        group = () if self.lifting else (self.in_rotations,)
        check_tensor(x, "x", "N", self.in_channels, *group, "H", "W")
        weight: Tensor = self.weight
        (tall, wide), (down, across) = self.kernel_size, self.dilation
        check_covers(x, (down * (tall - 1) + 1, across * (wide - 1) + 1), self.padding)
        x = match_weight(x, weight)
        geometry = Geometry(self.stride, self.padding, self.dilation)
        pointwise = self.pointwise_weight if self.separable else None
        if is_gpu(x) and has_kernels(x) and (forms := self._gpu_forms(x, geometry)):
            if self.lifting:  # The colours are the components of a single channel.
                x, weight = x.unsqueeze(1), weight.transpose(1, 2)
            taps = (weight if pointwise is None else weight * pointwise).flatten(2)
            return forms(x, taps, self.bias, self._filter_cache)
        if not self.lifting and x.element_size() >= 4 and compiles_kernels(x):
            shape = self.out_channels, self.in_channels, self.in_rotations, tall, wide
            if (planner := fused_planner(shape, *geometry)) >= 0:
                taps = (weight if pointwise is None else weight * pointwise).flatten(2)
                window = tall, self.stride[0], self.padding[0]
                return compiled_conv(planner, x, weight, taps, self.bias, window, shape[2])
        form = None if self.lifting else choose_form(x, weight, geometry, self.training)

        def bind(weight: Tensor, pointwise: Tensor | None, bias: Tensor | None) -> Convolution:
            if form is None:
                return _lifting(weight, bias, geometry, self.out_rotations)
            return form.bind(weight if pointwise is None else weight * pointwise, bias)

        convolve = self._filter_cache.get(
            bind, (form or geometry, x.dtype), weight, pointwise, self.bias
        )
        if self.lifting:  # This is channels-last memory, in the one spelling that vmap accepts.
            x = x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
        return convolve(x)

    def _gpu_forms(self, x: Tensor, geometry: Geometry) -> TimedForms | None:
        layer, dtype = (self.out_rotations, self.kernel_size, geometry), x.dtype
        if self.lifting:
            return _lifting_forms(*layer, dtype, x.device)
        # Rounding the Fourier basis does not commute with a roll, so evaluation does without it.
        exact = not self.training and convolutions_round(dtype)
        return group_forms(*layer, exact, dtype, x.device)

    def extra_repr(self) -> str:
        return (
            f"{self.in_rotations}, {self.out_rotations}, {self.in_channels}, {self.out_channels}, "
            f"kernel_size={self.kernel_size}, separable={self.separable}, stride={self.stride}, "
            f"padding={self.padding}, dilation={self.dilation}, bias={self.bias is not None}"
        )

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        matrix = state_dict.get(f"{prefix}transformation_matrix")
        if self.lifting and matrix is not None and matrix.shape == (3, 3):
            expected = hue_matrix(1, self.out_rotations)
            # The tolerance is loose enough for a checkpoint stored in half precision.
            if not torch.allclose(matrix.cpu().double(), expected, atol=4e-3):
                raise ValueError(
                    f"{prefix}transformation_matrix is not a hue shift by 1/{self.out_rotations}: "
                    "the weights have another number of rotations, or a learned matrix"
                )
        super()._load_from_state_dict(state_dict, prefix, *args)
