"""Standardised light and hue."""

import colorsys

import pytest
import torch
from helpers import relative_error

from equiplug import nn


def photographs():
    return (
        255
        * torch.rand(2, 3, 9, 7, dtype=torch.float64)
        * torch.tensor([[[0.9]], [[0.6]], [[0.4]]])
    )


def shift_hsv(images, degrees):
    def shift(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((hue + degrees / 360) % 1, saturation, value)

    pixels = images.movedim(1, 3)
    shifted = list(map(shift, pixels.reshape(-1, 3).tolist()))
    return torch.tensor(shifted, dtype=images.dtype).view(pixels.shape).movedim(3, 1)


def test_light_is_undone_in_each_image():
    images = photographs()
    relit = images * (0.2 + torch.rand(2, 3, 1, 1)) + 50 * torch.rand(2, 3, 1, 1)
    assert relative_error(relit, images) > 0.1
    assert relative_error(nn.standardise_light(relit), nn.standardise_light(images)) < 1e-12


@pytest.mark.parametrize("degrees", [7, 60, 120, 199])
def test_any_hue_shift_is_undone(degrees):
    images = photographs()
    shifted = shift_hsv(images, degrees)
    assert relative_error(shifted, images) > 0.03
    assert relative_error(nn.standardise_hue(shifted), nn.standardise_hue(images)) < 1e-12


def test_the_differences_between_hues_stay():
    images = photographs()[:1]
    found = nn.standardise_hue(images)
    assert min(relative_error(shift_hsv(images, x), found) for x in range(-60, 60)) < 0.005


def test_hues_that_cancel_fade_to_grey_and_flat_images_stay_finite():
    primaries = 200 * torch.eye(3).view(1, 3, 1, 3)
    assert torch.allclose(nn.standardise_hue(primaries), torch.tensor(100.0), atol=0.01)
    flat = torch.full((1, 3, 4, 4), 77.7)
    assert torch.allclose(
        nn.standardise_hue(nn.standardise_light(flat)), torch.tensor(114.0), atol=0.01
    )
