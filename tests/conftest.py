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


@pytest.fixture
def small_tiles(monkeypatch):
    """Tiles of one row, so that small images have seams."""
    from equiplug.ops import tiles

    monkeypatch.setattr(tiles, "TILE_BYTES", {"cpu": 1, "cuda": 1})
    monkeypatch.setattr(tiles, "VALUES_PER_WEIGHT", 0)
