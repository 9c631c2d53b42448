import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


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


@pytest.fixture(params=[(1, 1), (5, 3)], ids=["one_window", "three_workers"])
def small_tiles(request, monkeypatch):
    """So that small images have seams."""
    monkeypatch.setattr("equiplug.ops.fused.plan.TILE_SIZES", request.param)
