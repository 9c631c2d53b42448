"""Folds batch norms into the convolutions before them, for inference."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import nn

from .ceconv import CEConv2d
from .clifford import RotConv2d
from .group import GroupBatchNorm2d
from .plain import WinogradConv2d
from .steerable import SteerableCliffordConv2d
from .steerable_group import CliffordOrientationPool, SteerableGroupConv2d
from .vector import VectorBatchNorm2d

#: A positive factor on these layers' filters is one on their vectors. ``CliffordConv2d`` has a
#: threshold, which the factor would move.
_HOMOGENEOUS = (SteerableCliffordConv2d, CliffordOrientationPool, RotConv2d)


@torch.no_grad()
def fold_norms(network: nn.Module, blocks: Sequence[type[nn.Module]] = ()) -> None:
    """Changes a network in ``eval()`` so that it computes the same with fewer norms.

    Afterwards it suits inference alone, and its state dict no longer fits the original. A norm goes
    where it follows a convolution in a ``Sequential``.

    Args:
        blocks: Classes in which ``bn1`` follows ``conv1``, and so on, as in a ResNet's blocks.
    """
    uses = Counter(part for _, part in network.named_modules(remove_duplicate=False))
    for parent in list(network.modules()):
        for conv, name in _neighbours(parent, blocks):
            norm = getattr(parent, name)
            is_watched = conv._forward_hooks or norm._forward_pre_hooks or norm._forward_hooks
            if uses[conv] == 1 and not (norm.training or is_watched) and _fold(conv, norm):
                setattr(parent, name, nn.Identity().eval())


def _neighbours(parent: nn.Module, blocks: Sequence[type[nn.Module]]) -> Iterator[tuple[Any, str]]:
    """Each part whose output goes to one other, with the name of that other."""
    parts = dict(parent._modules)
    if type(parent).forward is nn.Sequential.forward:
        yield from ((parts[first], second) for first, second in itertools.pairwise(parts))
    elif any(type(parent).forward is block.forward for block in blocks):
        yield from ((parts[f"conv{i}"], f"bn{i}") for i in (1, 2, 3) if f"bn{i}" in parts)


def _fold(conv: Any, norm: Any) -> bool:
    norm = norm.bn if type(norm) is GroupBatchNorm2d else norm
    kind = type(norm)
    is_plain = type(conv) in (nn.Conv2d, WinogradConv2d)
    is_linear = is_plain or isinstance(conv, CEConv2d | SteerableGroupConv2d)
    shifts = is_linear and kind is nn.BatchNorm2d and norm.affine and norm.track_running_stats
    # A negative factor reverses a vector, which no filter does.
    scales = isinstance(conv, _HOMOGENEOUS) and kind is VectorBatchNorm2d and norm.weight.min() > 0
    if not (shifts or scales):
        return False
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    conv.weight = nn.Parameter(conv.weight * scale.view(-1, *[1] * (conv.weight.dim() - 1)))
    if shifts:
        bias = 0 if conv.bias is None else conv.bias
        conv.bias = nn.Parameter(norm.bias + scale * (bias - norm.running_mean))
    return True
