"""Memory for a tile's intermediate results, kept between calls.

The CPU allocator hands blocks of this size back to the system, and faulting their pages in
again can take as long as the arithmetic. A GPU's allocator keeps them by itself.
"""

import math
import threading
from collections.abc import Sequence
from enum import Enum, auto

import torch
from torch import Tensor

from .layout import Layout, empty

_MAX_BYTES = 32 << 20


class Slot(Enum):
    """Each holds one tensor at a time in each thread."""

    PATCH = auto()
    PROJECTIONS = auto()
    FEATURES = auto()
    MIXED = auto()


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.slots: dict[Slot, Tensor] = {}


_buffers = _Buffers()


def scratch(slot: Slot, like: Tensor, shape: Sequence[int], layout: Layout) -> Tensor:
    """Like ``empty``, but valid only until this slot is next asked for."""
    size = math.prod(shape) * like.element_size()
    if not like.is_cpu or size > _MAX_BYTES:
        return empty(like, shape, layout)
    if slot not in _buffers.slots:
        # Pages count only once they are touched. An inference tensor could not serve training.
        with torch.inference_mode(False):
            _buffers.slots[slot] = torch.empty(_MAX_BYTES, dtype=torch.uint8, device="cpu")
    memory = _buffers.slots[slot][:size].view(like.dtype).view([shape[dim] for dim in layout])
    return memory.permute([layout.index(dim) for dim in range(len(layout))])
