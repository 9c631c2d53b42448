"""What only a GPU can show. The other files test values and gradients there too."""

import pytest
import torch
from helpers import relative_error

from equiplug import nn
from equiplug.nn.grid import BlurPool2d, upsample

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


class Upsample(torch.nn.Module):
    def forward(self, x):
        return upsample(x, (47, 48))


LAYERS = {
    "ceconv": (lambda: nn.CEConv2d(3, 3, 256, 256, 3, padding=1), (256, 3)),
    "coset": (nn.GroupCosetMaxPool, (16, 3)),
    "clifford": (lambda: nn.CliffordConv2d(16, 16, 5), (16, 2)),
    "rotconv": (lambda: nn.RotConv2d(16, 16, 5), (16, 2)),
    "steerable": (lambda: nn.SteerableCliffordConv2d(16, 16, 5, 2), (16, 2)),
    "group": (lambda: nn.SteerableGroupConv2d(16, 16, 3, 1, 8), (16, 8)),
    "strided": (lambda: nn.SteerableGroupConv2d(3, 5, 3, 1, 8, stride=2), (3, 8)),
    "pool": (lambda: nn.CliffordOrientationPool(16, 16, 8), (16, 8)),
    "norm": (lambda: nn.VectorBatchNorm2d(16), (16, 2)),
    "group_norm": (lambda: nn.GroupBatchNorm2d(16), (16, 8)),
    "blur": (BlurPool2d, (16, 8)),
    "upsample": (Upsample, (16, 2)),
}


@pytest.fixture(params=LAYERS)
def step(request):
    """Forward and backward on the last GPU, which need not be the current one."""
    build, shape = LAYERS[request.param]
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    layer, x = build().to(device), torch.randn(4, *shape, 24, 24, device=device, requires_grad=True)

    def run():
        out = layer(x)
        return out.detach(), *torch.autograd.grad(out, [x, *layer.parameters()], out.detach())

    return run


def test_repeats_exactly(step, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        assert all(map(torch.equal, step(), step()))
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("autocast", [False, True])
def test_never_waits_for_the_device_after_the_first_call(step, autocast):
    """That call runs every form, so the GPU's report runs this under compute-sanitizer too."""
    with torch.autocast("cuda", enabled=autocast):
        step()
        torch.cuda.set_sync_debug_mode("error")
        try:
            results = step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert results[0].isfinite().all()


def test_is_captured_in_a_graph_on_another_stream(step):
    """Capture fails on any wait for the host, and misses what runs on another stream."""
    with torch.cuda.device(torch.cuda.device_count() - 1):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            expected = step()
        with torch.cuda.graph(graph, stream=stream):
            found = step()
        for tensor in found:
            tensor.zero_()
        graph.replay()
        assert all(relative_error(*pair) < 1e-3 for pair in zip(found, expected, strict=True))


@pytest.mark.parametrize("name", ["coset", "steerable"])
def test_more_elements_than_32_bits_count(name):
    if torch.cuda.mem_get_info()[0] < 60 << 30:
        pytest.skip("needs 60 GiB")
    build, shape = LAYERS[name]
    layer = build().to("cuda", torch.bfloat16)
    count = 2**31 // (shape[0] * shape[1] * 512**2) + 2
    x = torch.randn(
        count, *shape, 512, 512, device="cuda", dtype=torch.bfloat16, requires_grad=True
    )
    results = []
    for images in (x, x[-1:].detach().requires_grad_()):
        out = layer(images)
        results.append((out[-1], torch.autograd.grad(out, images, out.detach())[0][-1]))
    assert x.numel() > 2**31
    assert all(relative_error(*pair) < 0.05 for pair in zip(*results, strict=True))
