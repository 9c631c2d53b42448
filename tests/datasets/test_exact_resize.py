import cv2
import numpy as np
import pytest

from equiplug.datasets.transforms.geometric import ExactResize


def resized(image, **options):
    return ExactResize(**options)(dict(img=np.ascontiguousarray(image)))["img"]


@pytest.mark.parametrize("shape", [(301, 457), (64, 48), (3, 900), (1, 1), (37, 20)])
@pytest.mark.parametrize("size", [dict(factor=0.37), dict(longest_side=41), dict(factor=0.95)])
def test_antialiasing_commutes_with_rotations_and_channel_rolls(shape, size):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)
    small = resized(image, antialias=True, **size)
    for move in (np.rot90, lambda x: np.roll(x, 1, axis=2), lambda x: x[..., 0]):
        assert np.array_equal(resized(move(image), antialias=True, **size), move(small))
    if small.size < image.size:
        expected = cv2.resize(image, small.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert np.abs(small.astype(int) - expected).max() <= 1


def test_antialiasing_averages_fine_stripes_away():
    stripes = np.tile(np.uint8([0, 0, 255]), (60, 333))
    assert np.ptp(resized(stripes, longest_side=50, antialias=True)) < 20
    assert np.ptp(resized(stripes, longest_side=50)) > 200


def test_longest_side_sets_the_scale_of_each_image():
    results = ExactResize(longest_side=100)(dict(img=np.zeros((50, 25, 3), np.uint8)))
    assert (results["img_shape"], results["scale_factor"]) == ((100, 50), (2, 2))
    for options in ({}, dict(factor=1, longest_side=9), dict(longest_side=0)):
        with pytest.raises(ValueError, match="longest_side"):
            ExactResize(**options)
