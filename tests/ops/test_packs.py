"""Each kind of SIMD pack, which the number of channels and the CPU's instruction set select."""

import os
import subprocess
import sys

import pytest
import torch
from helpers import LAYOUTS, assert_same_function, randn
from torch.func import functional_call

from equiplug import nn
from equiplug.ops.library import definitions, simd_lanes

LAYERS = {
    "clifford": (lambda c: nn.CliffordConv2d(c, c, 3, 1), 2),
    "rotconv": (lambda c: nn.RotConv2d(c, c, 3, 1, bins=24), 2),
    "steerable": (lambda c: nn.SteerableCliffordConv2d(c, c, 3, 1), 2),
    "group": (lambda c: nn.SteerableGroupConv2d(c, 5 * c, 3, 1, 8), 8),
    "ceconv": (lambda c: nn.CEConv2d(3, 3, c, 5 * c, 3, False, padding=1), 3),
}


@pytest.mark.parametrize("channels", [1, 3, 4, 7, 8, 13, 16, 21])
@pytest.mark.parametrize("width", [3, 9])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_equal_their_references(name, width, channels):
    build, components = LAYERS[name]
    layer = build(channels)
    x = LAYOUTS["pixel_major"](randn(1, channels, components, 3, width, dtype=torch.float32))

    def run(x, weight):
        return functional_call(layer, dict(weight=weight), x)

    assert not torch.equal(run(x, layer.weight), definitions()(run)(x, layer.weight)), "no kernel"
    assert_same_function(run, definitions()(run), x, layer.weight)


@pytest.mark.skipif(simd_lanes() < 16, reason="the tests above have run without AVX-512")
def test_they_do_with_avx2_alone():
    env = os.environ | dict(ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "references"]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
