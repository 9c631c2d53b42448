"""Memory layouts of (N, C, G, H, W) features. Shapes stay logical; only strides differ."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .library import has_kernels

#: A layout lists the axes from outermost to innermost.
Layout = tuple[int, ...]
#: Layers return this layout. A pixel's G x C values lie together, as in a channels-last image.
PIXEL_MAJOR: Layout = (0, 3, 4, 2, 1)
CONTIGUOUS: Layout = (0, 1, 2, 3, 4)


def empty(
    like: Tensor,
    shape: Sequence[int],
    layout: Layout = PIXEL_MAJOR,
    dtype: torch.dtype | None = None,
) -> Tensor:
    return torch.empty_permuted(shape, layout, dtype=dtype or like.dtype, device=like.device)


def empty_sites_like(
    x: Tensor, components: int, dtype: torch.dtype | None = None, size: Sequence[int] | None = None
) -> Tensor:
    """Returns an empty tensor laid out like ``x``, with another G and optionally another size."""
    n, c, _, *sides = x.shape
    return empty(x, (n, c, components, *(size or sides)), _layout_of(x), dtype)


def with_layout_of(tensor: Tensor, x: Tensor) -> Tensor:
    """Gives ``tensor`` the innermost axis of ``x``, so that one SIMD loop can walk both."""
    if tensor is x or tensor.stride(_layout_of(x)[-1]) == 1:
        return tensor
    return empty(tensor, tensor.shape, _layout_of(x)).copy_(tensor)


def channels_last(x: Tensor) -> Tensor:
    """Returns ``x`` with its channels innermost, copying it only if it must."""
    return x if x.stride(1) == 1 or x.shape[1] == 1 else empty(x, x.shape).copy_(x)


def split_axis(x: Tensor, dim: int, outer: int, inner: int) -> Tensor:
    """Does what ``unflatten`` does, but without fixing the size of the image in an ONNX graph."""
    return x.view(*x.shape[:dim], outer, inner, *x.shape[dim + 1 :])


def _may_restride(x: Tensor) -> bool:
    """One ``as_strided`` is quicker than several views, unless it is differentiated or traced."""
    return has_kernels(x) and not x.requires_grad


def as_image(x: Tensor) -> Tensor:
    """Maps (N, C, G, H, W) to a channels-last (N, G x C, H, W), by a view where it can."""
    if _may_restride(x):
        n, c, g, h, w = x.shape
        if x.stride() == (h * w * g * c, 1, c, w * g * c, g * c):
            return x.as_strided((n, g * c, h, w), (h * w * g * c, 1, w * g * c, g * c))
    return x.permute(PIXEL_MAJOR).contiguous().flatten(3).permute(0, 3, 1, 2)


def from_image(image: Tensor, components: int) -> Tensor:
    """Inverts :func:`as_image`."""
    if _may_restride(image):
        (n, c, h, w), (batch, step, row, pixel) = image.shape, image.stride()
        c //= components
        return image.as_strided((n, c, components, h, w), (batch, step, c * step, row, pixel))
    # Without the first permute, torch takes the gradient of a batch of one for channels-first.
    pixels = split_axis(image.permute(0, 2, 3, 1), 3, components, image.shape[1] // components)
    return pixels.permute(0, 4, 3, 1, 2)


def to_batch(x: Tensor) -> Tensor:
    """Maps (N, C, G, H, W) to a channels-last (N x G, C, H, W)."""
    return x.permute(0, 2, 3, 4, 1).contiguous().flatten(0, 1).permute(0, 3, 1, 2)


def from_batch(x: Tensor, rotations: int) -> Tensor:
    """Inverts :func:`to_batch`."""
    return split_axis(x, 0, x.shape[0] // rotations, rotations).transpose(1, 2)


def _layout_of(x: Tensor) -> Layout:
    return PIXEL_MAJOR if x.stride(1) == 1 else CONTIGUOUS
