"""Memory layouts of (N, C, G, H, W) features. Shapes stay logical; only strides differ."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Axes from outermost to innermost.
Layout = tuple[int, ...]
#: What layers put out: a pixel's G x C values lie together, as in a channels-last image.
PIXEL_MAJOR: Layout = (0, 3, 4, 2, 1)
CONTIGUOUS: Layout = (0, 1, 2, 3, 4)


def empty(
    like: Tensor,
    shape: Sequence[int],
    layout: Layout = PIXEL_MAJOR,
    dtype: torch.dtype | None = None,
) -> Tensor:
    return torch.empty_permuted(shape, layout, dtype=dtype or like.dtype, device=like.device)


def same_sites(x: Tensor, components: int, dtype: torch.dtype | None = None) -> Tensor:
    """An empty tensor with another G, whose innermost axis is that of ``x``."""
    n, c, _, h, w = x.shape
    return empty(x, (n, c, components, h, w), _layout_of(x), dtype)


def laid_out_like(tensor: Tensor, x: Tensor) -> Tensor:
    """``tensor`` with the innermost axis of ``x``, so that one SIMD loop can walk both."""
    if tensor.stride(_layout_of(x)[-1]) == 1:
        return tensor
    return empty(tensor, tensor.shape, _layout_of(x)).copy_(tensor)


def split_axis(x: Tensor, dim: int, outer: int, inner: int) -> Tensor:
    """``unflatten``, whose ONNX form would fix the size of the image."""
    return x.view(*x.shape[:dim], outer, inner, *x.shape[dim + 1 :])


def as_image(x: Tensor) -> Tensor:
    """(N, C, G, H, W) as a channels-last (N, G x C, H, W); a view if ``x`` is pixel-major."""
    return x.permute(PIXEL_MAJOR).contiguous().flatten(3).permute(0, 3, 1, 2)


def from_image(image: Tensor, components: int) -> Tensor:
    """The inverse of :func:`as_image`."""
    return split_axis(image, 1, components, image.shape[1] // components).transpose(1, 2)


def as_rows(x: Tensor) -> Tensor:
    """(N, C, G, H, W) as (pixels, G x C); a view if ``x`` is pixel-major."""
    return x.permute(PIXEL_MAJOR).flatten(3).flatten(0, 2)


def _layout_of(x: Tensor) -> Layout:
    return PIXEL_MAJOR if x.stride(1) == 1 else CONTIGUOUS
