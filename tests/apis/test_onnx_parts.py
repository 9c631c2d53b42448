"""Each part of the ONNX graph that is written apart from torch's gives what torch's gives."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch

from equiplug.apis.export.nms import traced_nms_rotated
from equiplug.apis.export.pixels import exact_resize, to_grey
from equiplug.apis.export.tracing import session_of, trace
from equiplug.datasets.transforms.geometric import ExactResize
from equiplug.structures.nms import nms_across_tiles


def in_onnxruntime(function, *examples):
    inputs = {f"x{i}": torch.from_numpy(x) for i, x in enumerate(examples)}
    axes = {name: {0: f"{name}_0"} for name in (*inputs, "y")}
    if examples[0].ndim == 3:
        axes["x0"][1] = "width"
    session = session_of(trace(torch.nn.Module(), lambda *x: [function(*x)], inputs, ["y"], axes))
    return lambda *values: session.run(None, dict(zip(inputs, values, strict=True)))[0]


def noise(height, width):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def test_grey_is_opencvs_to_the_bit():
    image = noise(300, 401)
    found = in_onnxruntime(to_grey, noise(4, 5))(image)
    assert np.array_equal(found[..., 0], cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("size", [dict(factor=0.5), dict(factor=0.37), dict(longest_side=90)])
def test_resizing_is_the_pipelines_to_the_bit(size, antialias):
    step = ExactResize(**size, antialias=antialias)
    resize = in_onnxruntime(partial(exact_resize, step), noise(40, 50))
    for shape in [(1, 1), (3, 700), (64, 48), (37, 21), (90, 55), (333, 517), (1001, 75)]:
        assert np.array_equal(resize(noise(*shape)), step(dict(img=noise(*shape)))["img"]), shape


def random_boxes(count, side):
    rng = np.random.default_rng(count)
    boxes = rng.uniform((0, 0, 5, 5, -4), (side, side, 40, 40, 4), (count, 5))
    return np.float32(boxes), rng.random(count, np.float32), rng.integers(2, size=count)


def test_nms_keeps_the_same_boxes():
    nms = in_onnxruntime(partial(traced_nms_rotated, threshold=0.2), *random_boxes(9, 50))
    # Each box of a chain is kept only if the one before it is not.
    chain = np.float32([[4 * i, 0, 10, 10, 0] for i in range(41)])
    cases = [(chain, np.linspace(1, 0, 41, dtype=np.float32), np.zeros(41, np.int64))]
    for case in cases + [random_boxes(count, 300) for count in (0, 1, 128, 700)]:
        assert nms(*case).tolist() == nms_across_tiles(*case, np.arange(len(case[0])), 0.2).tolist()
    assert len(nms(*cases[0])) == 21
