"""Memory for a tile's intermediate results, kept between calls.

The CPU allocator hands blocks of this size back to the system, and faulting their pages in
again can take as long as the arithmetic. A GPU's allocator keeps them by itself.
"""

import threading
from collections.abc import Sequence
from enum import Enum, auto

import torch
from torch import Tensor

from .layout import empty

_MAX_BYTES = 64 << 20
_CACHE_LINE = 64


class Slot(Enum):
    """Each holds one tensor at a time in each thread."""

    PATCH = auto()
    FEATURES = auto()
    MIXED = auto()


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.slots: dict[tuple[Slot, torch.dtype], Tensor] = {}


_buffers = _Buffers()


def scratch(slot: Slot, like: Tensor, shape: Sequence[int], zero: bool = False) -> Tensor:
    """A pixel-major (N, C, G, H, W) tensor, valid only until this slot is next asked for."""
    images, channels, components, height, width = shape
    pixel, line = channels * components, _CACHE_LINE // like.element_size()
    if pixel % (4 * line) == 0:  # such pixels would compete for a few sets of the cache
        pixel += line
    size = images * height * width * pixel
    if not like.is_cpu or size * like.element_size() > _MAX_BYTES:
        return empty(like, shape).zero_() if zero else empty(like, shape)
    memory = _buffers.slots.get((slot, like.dtype))
    if memory is None or len(memory) < size:
        with torch.inference_mode(False):  # an inference tensor could not serve training
            memory = torch.empty(size, dtype=like.dtype, device="cpu")
        _buffers.slots[slot, like.dtype] = memory
    if zero:  # in one run, which is faster than pixel by pixel
        memory[:size].zero_()
    return memory.as_strided(shape, (height * width * pixel, 1, channels, width * pixel, pixel))


def release() -> None:
    """Frees this thread's memory."""
    _buffers.slots.clear()
