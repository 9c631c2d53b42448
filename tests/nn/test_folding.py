import copy

import pytest
import torch
from helpers import relative_error
from torch.nn import BatchNorm2d, Conv2d, Sequential
from torchvision.models.resnet import BasicBlock

from equiplug import nn


def trained(*layers):
    network = Sequential(*layers).double().eval()
    for part in network.modules():
        if hasattr(part, "running_var"):
            for tensor in (*part.parameters(), *part.buffers()):
                tensor.data = 0.5 + torch.rand(tensor.shape, dtype=torch.float64)
    return network


def norms_left(network, shape, *blocks):
    x, folded = torch.randn(2, *shape, 9, 8, dtype=torch.float64), copy.deepcopy(network)
    nn.fold_norms(folded, blocks)
    with torch.no_grad():
        assert relative_error(folded(x), network(x)) < 1e-10
    return sum(hasattr(part, "running_var") for part in folded.modules())


@pytest.mark.parametrize(
    ("conv", "norm", "shape", "left"),
    [
        (Conv2d(3, 4, 3), BatchNorm2d, (3,), 0),
        (nn.CEConv2d(1, 3, 3, 4, 3), nn.GroupBatchNorm2d, (3,), 0),
        (nn.CEConv2d(3, 3, 5, 4, 3, bias=False), nn.GroupBatchNorm2d, (5, 3), 0),
        (nn.SteerableLiftingConv2d(1, 4, 3, orientations=8), nn.GroupBatchNorm2d, (1,), 0),
        (nn.SteerableGroupConv2d(9, 4, 3, 1, 8, bias=False), nn.GroupBatchNorm2d, (9, 8), 0),
        (nn.SteerableCliffordConv2d(3, 4, 3), nn.VectorBatchNorm2d, (3, 2), 0),
        (nn.RotConv2d(3, 4, 3), nn.VectorBatchNorm2d, (3, 2), 0),
        (nn.CliffordOrientationPool(3, 4, 8), nn.VectorBatchNorm2d, (3, 8), 0),
        (nn.CliffordConv2d(3, 4, 3), nn.VectorBatchNorm2d, (3, 2), 1),
        (nn.RotConv2d(3, 4, 3), nn.MagnitudeBatchNorm2d, (3, 2), 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_function_stays(conv, norm, shape, left):
    assert norms_left(trained(conv, norm(4)), shape) == left


def test_blocks_fold_only_if_they_are_named():
    network = trained(BasicBlock(4, 4))
    assert (norms_left(network, [4]), norms_left(network, [4], BasicBlock)) == (2, 0)


def test_what_cannot_fold_stays():
    shared = Conv2d(4, 4, 1)
    assert norms_left(trained(shared, BatchNorm2d(4), shared, BatchNorm2d(4)), [4]) == 2
    assert norms_left(Sequential(Conv2d(4, 4, 1), BatchNorm2d(4)).double(), [4]) == 1
    hooked = trained(Conv2d(4, 4, 1), BatchNorm2d(4))
    hooked[1].register_forward_hook(lambda _, __, out: out.relu())
    assert norms_left(hooked, [4]) == 1
    reversing = trained(nn.RotConv2d(3, 4, 3), nn.VectorBatchNorm2d(4))
    reversing[1].weight.data[0] = -1
    assert norms_left(reversing, (3, 2)) == 1
