import pytest
import torch
from helpers import randn, relative_error

from equiplug import nn


def test_a_third_of_a_hue_turn_takes_red_to_green():
    red = torch.tensor([255, 0, 0], dtype=torch.uint8).view(3, 1, 1)
    assert nn.turn_hue(red).flatten().tolist() == [0, 255, 0]
    assert nn.turn_hue(red, 4, rotations=6).flatten().tolist() == [0, 0, 255]


def test_hue_turns_compose_and_keep_grey():
    x = randn(2, 3, 4, 5)
    assert relative_error(nn.turn_hue(nn.turn_hue(x, 1, 12), 1, 4), nn.turn_hue(x)) < 1e-14
    grey = x[:, :1].expand_as(x)
    assert relative_error(nn.turn_hue(grey, 2, 7), grey) < 1e-14


def test_integer_pixels_turn_only_by_thirds():
    with pytest.raises(TypeError, match="only by thirds"):
        nn.turn_hue(torch.zeros(3, 1, 1, dtype=torch.uint8), 1, 4)


def test_a_quarter_turn_is_clockwise_on_screen():
    field = torch.zeros(1, 1, 2, 2, 3)
    field[0, 0, 0, 0, 0] = 1  # at the top left, pointing right
    expected = torch.zeros(1, 1, 2, 3, 2)
    expected[0, 0, 1, 0, 1] = 1  # at the top right, pointing down
    assert torch.equal(nn.turn_field(field), expected)
    assert torch.equal(nn.turn_field(expected, -1), field)
