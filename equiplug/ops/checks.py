"""Argument checks whose messages say what was expected."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .torch_internals import is_autocast_enabled

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def check_tensor(tensor: Tensor, name: str, *shape: int | str) -> None:
    """Requires a floating-point tensor of this shape. A string in the shape matches any size."""
    if not isinstance(tensor, Tensor) or tensor.dtype not in _DTYPES:
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(
            f"{name} must be a float16, bfloat16, float32 or float64 tensor, not {found}"
        )
    fits = tensor.dim() == len(shape)
    for wanted, size in zip(shape, tensor.shape, strict=False):
        fits = fits and (type(wanted) is str or wanted == size)
    if not fits:
        expected = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have shape ({expected}), not {tuple(tensor.shape)}")


def check_device(tensor: Tensor, name: str, like: Tensor, like_name: str) -> None:
    if tensor.device != like.device:
        raise ValueError(f"{name} must be on {like.device}, like {like_name}, not {tensor.device}")


def check_int(value: object, name: str, minimum: int = 1) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def check_covers(x: Tensor, window: Sequence[int], padding: Sequence[int] = (0, 0)) -> None:
    """Requires the padded image to hold at least one window."""
    height, width = max(window[0] - 2 * padding[0], 1), max(window[1] - 2 * padding[1], 1)
    if x.size(-2) < height or x.size(-1) < width:
        raise ValueError(
            f"x must be at least {height}x{width} pixels to fill a window, "
            f"not {x.shape[-2]}x{x.shape[-1]}"
        )


def compute_dtype(x: Tensor) -> torch.dtype:
    """Returns the dtype of a matrix product of ``x``, which autocast may have changed."""
    if hasattr(torch, "get_autocast_dtype") and (x.is_cuda or x.is_cpu):  # This is quicker.
        device = "cuda" if x.is_cuda else "cpu"
        casts = x.dtype != torch.float64 and torch.is_autocast_enabled(device)
        return torch.get_autocast_dtype(device) if casts else x.dtype
    empty = x.new_empty(0, 0)
    return torch.mm(empty, empty).dtype


def match_weight(x: Tensor, weight: Tensor) -> Tensor:
    """Checks ``x`` against a layer's weight as a convolution would, and applies autocast."""
    if not (x.is_cpu and weight.is_cpu):
        check_device(x, "x", weight, "the layer's weight")
    if x.dtype == weight.dtype and not is_autocast_enabled():
        return x
    dtype = compute_dtype(x)
    if dtype != compute_dtype(weight):
        raise TypeError(f"x must be {weight.dtype}, like the layer's weight, not {x.dtype}")
    return x if x.dtype == dtype else x.to(dtype)
