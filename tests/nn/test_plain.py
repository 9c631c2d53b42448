import copy

import pytest
import torch
from helpers import assert_same_function, relative_error
from torch.nn import Conv2d, Sequential

from equiplug.nn.plain import WinogradConv2d, use_winograd


def images(*shape):
    return torch.randn(*shape).contiguous(memory_format=torch.channels_last)


def with_winograd(stock):
    use_winograd(ours := copy.deepcopy(stock))
    return ours


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(2, 64, 25, 30), (3, 44, 32, 15), (40, 64, 4, 7)])
def test_is_the_stock_convolution(shape, bias):
    stock, x = Conv2d(shape[1], 52, 3, padding=1, bias=bias), images(*shape)
    ours = with_winograd(stock)
    assert ours.state_dict().keys() == stock.state_dict().keys()
    assert not torch.equal(ours(x), stock(x)), "this shape should not be left to torch"
    assert ours(x).is_contiguous(memory_format=torch.channels_last)
    assert_same_function(ours, stock, x)
    grads = (torch.autograd.grad(m(x).square().sum(), list(m.parameters())) for m in (ours, stock))
    assert all(relative_error(*pair) < 1e-5 for pair in zip(*grads, strict=True))


def test_other_inputs_are_left_to_torch():
    stock, x = Conv2d(64, 64, 3, padding=1), images(2, 64, 24, 24)
    ours = with_winograd(stock)
    for other in (x.contiguous(), x[0], x[:0]):
        assert torch.equal(ours(other), stock(other))
    with torch.autocast("cpu"):
        assert torch.equal(ours(x), stock(x))


def test_other_convolutions_are_left_alone():
    settings = [{}, dict(stride=2), dict(dilation=2), dict(groups=2), dict(padding_mode="reflect")]
    network = with_winograd(Sequential(*(Conv2d(4, 4, 3, padding=1, **s) for s in settings)))
    assert list(map(type, network)) == [WinogradConv2d, *[Conv2d] * 4]


def test_the_stock_layer_stays_if_its_class_cannot_be_swapped(monkeypatch):
    class OtherLayout(Conv2d):
        __slots__ = ("extra",)

    monkeypatch.setattr("equiplug.nn.plain.WinogradConv2d", OtherLayout)
    assert type(with_winograd(Conv2d(4, 4, 3, padding=1))) is Conv2d
