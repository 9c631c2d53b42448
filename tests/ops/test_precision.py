"""Either of torch's two ways to set TF32 works."""

import pytest
from torch.backends import cudnn

from equiplug.nn.self_test import TOLERANCE, kernel_errors
from equiplug.ops.precision import convolutions_use_tf32, without_tf32


@pytest.fixture(params=[True, False, "tf32", "ieee"])
def tf32(request):
    """Sets TF32 by the older or the newer interface, and says whether it is on."""
    if isinstance(request.param, bool):
        cudnn.allow_tf32 = request.param
    elif hasattr(cudnn, "conv"):
        cudnn.allow_tf32 = request.param != "tf32"  # The two then disagree, which torch refuses.
        cudnn.conv.fp32_precision = request.param
    else:
        pytest.skip("this torch has only allow_tf32")
    yield request.param in (True, "tf32")
    cudnn.allow_tf32 = True


def test_it_can_be_switched_off_for_a_while(tf32):
    with without_tf32():
        assert not convolutions_use_tf32()
    assert convolutions_use_tf32() == tf32


def test_the_self_test_runs(tf32):
    assert max(kernel_errors("cpu").values()) < TOLERANCE
