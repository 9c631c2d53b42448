"""Georgiou's convolution, in whichever form is fastest.

Training, and a GPU, multiply every window by every turned filter. Inference on a CPU multiplies
by the two filters that measure the angle, and then by the one turned filter that it selects.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .clifford_step import CliffordStep
from .finish import needs_gradient
from .fused_conv import columns, fused_conv, new_mixed, new_output, output_tiles
from .layout import PIXEL_MAJOR, same_sites
from .library import kernels
from .tiles import Windows

# Where the forms break even on a CPU with AVX2.
_SAMPLED_WINDOWS = 1024
_SAMPLED_FEATURES = 192  # of one product


def clifford_conv(
    x: Tensor, windows: Windows, blocks: Sequence[Tensor], step: CliffordStep
) -> Tensor:
    rows, width = windows.grid(x)
    if (
        x.is_cpu
        and x.element_size() >= 4
        and not (step.taylor or needs_gradient(x, *blocks))  # those need the neighbouring bins
        and windows.layout == PIXEL_MAJOR
        and len(x) * rows * width >= _SAMPLED_WINDOWS
        and blocks[0].shape[1] >= _SAMPLED_FEATURES
    ):
        return _sampled(x, windows, blocks, step)
    return fused_conv(x, windows, blocks, step)


def _sampled(x: Tensor, windows: Windows, blocks: Sequence[Tensor], step: CliffordStep) -> Tensor:
    out = new_output(x, windows, blocks, step)
    channels = out.shape[1]
    probing = 2 * channels
    probes = [block[:probing].T.contiguous() for block in blocks]
    others = [block[probing:].contiguous().unflatten(0, (-1, channels)) for block in blocks]
    for tile in output_tiles(out, blocks):
        features = columns(windows.analyse(x, tile), blocks, 1)
        mixed = new_mixed(out, step, tile)
        products = columns(mixed, blocks, 0)
        for part, probe, result in zip(features, probes, products, strict=True):
            torch.mm(part, probe, out=result[:, :probing])
        # The bins depend on the probes alone. The lengths are not right yet.
        state = same_sites(tile.of(out), step.state_size)
        step.forward(mixed, tile.of(out), state)
        chosen = state[:, :, 0].movedim(1, 3).flatten(0, 2).int() % (step.bins // 4) - 1
        for part, filters, result in zip(features, others, products, strict=True):
            rest = result[:, probing:].unflatten(1, (-1, channels))
            kernels().sample_products(part, filters, chosen, rest)
        step.forward(mixed, tile.of(out), None)
    return out
