"""The middle step of every fast layer: one matrix product for each block of features.

A block is a (C' x coefficients, C x features) matrix, or a stack of such matrices. Features are
pixel-major (N, C, F, H, W), and each block takes the next of them.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .layout import PIXEL_MAJOR, as_rows, from_image
from .library import has_kernels, kernels


def block_sizes(blocks: Sequence[Tensor]) -> tuple[list[int], list[int]]:
    """How many values of a pixel each block reads, and how many it writes."""
    shapes = [(math.prod(block.shape[:-2]), *block.shape[-2:]) for block in blocks]
    return [n * inputs for n, _, inputs in shapes], [n * outputs for n, outputs, _ in shapes]


def mix_definition(features: Tensor, blocks: Sequence[Tensor], coefficients: int) -> Tensor:
    """For blocks that are single matrices."""
    parts = features.permute(PIXEL_MAJOR).flatten(3).split([b.shape[1] for b in blocks], dim=3)
    mixed = torch.cat([F.linear(*pair) for pair in zip(parts, blocks, strict=True)], dim=3)
    return from_image(mixed.permute(0, 3, 1, 2), coefficients)


def mix(source: Tensor, blocks: Sequence[Tensor], target: Tensor, adjoint: bool = False) -> Tensor:
    kernels().mix(as_rows(source), blocks if adjoint else [b.mT for b in blocks], as_rows(target))
    return target


def add_block_gradients(totals: Sequence[Tensor], features: Tensor, grad_mixed: Tensor) -> None:
    kernels().mix_backward(as_rows(features), as_rows(grad_mixed), [t.mT for t in totals])


def arranged(block: Tensor) -> Tensor:
    """Laid out for the forward pass if it will be kept, which on a CPU repays the copy."""
    kept = has_kernels(block) and block.is_cpu and not block.requires_grad
    return block.mT.contiguous().mT if kept else block
