import gpu_on_host
import pytest
import torch
from hypothesis import settings

from equiplug.ops import library

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--gpu-on-host",
        action="store_true",
        help="run the tests that take a device on the CUDA backend, compiled for the host",
    )


def pytest_configure(config):
    if config.getoption("--gpu-on-host"):
        gpu_on_host.install()


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu-on-host"):
        items[:] = [x for x in items if {"device", "gpu"} & set(x.fixturenames)]
    # These take minutes. If they started last, the other process would have nothing left to do.
    items.sort(key=lambda x: x.path.name not in ("test_build.py", "test_gpu_on_host.py"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    """CUDA tests run wherever there is a GPU."""
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("no GPU")
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return torch.device(request.param)


@pytest.fixture
def gpu(device):
    """A device that runs the CUDA backend: a GPU, or the CPU under --gpu-on-host."""
    if not library.is_gpu(torch.empty(0, device=device)):
        pytest.skip("not the CUDA backend")
    return device


@pytest.fixture(params=[(1, 1), (5, 3)], ids=["one_window", "three_workers"])
def small_tiles(request, monkeypatch):
    """So that small images have seams."""
    monkeypatch.setattr("equiplug.ops.fused.plan.TILE_SIZES", request.param)
