"""A detector from pixels to final boxes as one ONNX graph."""

import json
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from onnx import helper, numpy_helper
from torch import Tensor

from ... import __version__
from ...datasets.formats.images import with_channels
from ...datasets.transforms.geometric import ExactResize
from ...models import ColorPreprocessor, GreyArrayPreprocessor
from ..detector import Detector
from ..predictor import GREY, NARROW, TOO_NARROW
from .check import THRESHOLDS, check_graph
from .pixels import exact_resize, factor_of, sides_of, to_grey
from .stages import heads_of, stages_of
from .tracing import session_of, trace

_OUTPUTS = ("boxes", "scores", "labels")
_PREPROCESSORS = (DetDataPreprocessor, GreyArrayPreprocessor, ColorPreprocessor)
#: A made-up image has about this many pixels in the network.
_CHECK_PIXELS = 12_000


def obstacle(detector: Detector) -> str | None:
    """Why this detector cannot have a whole graph, if it cannot."""
    steps = [_step_name(step) for step in detector.steps]
    if stages_of(detector.model) is None:
        return "its heads are not those of `equiplug fit`, each with a score_thr"
    if steps not in (["PackDetInputs"], ["ExactResize", "PackDetInputs"]):
        return f"its test pipeline has {', '.join(steps[:-1])}, where the graph has one ExactResize"
    if type(detector.model.data_preprocessor) not in _PREPROCESSORS:
        return "its data preprocessor is not a DetDataPreprocessor"
    return None


def _step_name(step: dict) -> str:
    return getattr(step["type"], "__name__", str(step["type"])).rpartition(".")[2]


def _resize_of(detector: Detector) -> ExactResize:
    settings = {key: value for key, value in detector.steps[0].items() if key != "type"}
    return ExactResize(**settings) if len(detector.steps) > 1 else ExactResize(factor=1)


def _pixels_to_boxes(detector: Detector, image: Tensor, *thresholds: Tensor) -> Sequence[Tensor]:
    resize = _resize_of(detector)
    image = to_grey(image) if detector.grey else image
    # Flat and narrow images are treated as ``Predictor`` treats them.
    factor, sides = factor_of(resize, image), sides_of(image)
    is_void = ((sides * factor.clamp(max=1)).min() < TOO_NARROW) | (image.min() == image.max())
    margins = ((torch.full_like(sides, NARROW) / factor - sides) / 2).ceil().clamp(min=0).long()
    rows, columns = margins[0], margins[1]
    image = F.pad(image, [0, 0, columns, columns, rows, rows], value=GREY)  # type: ignore[list-item]

    resized = exact_resize(resize, image)
    size, scale = (
        x.flip(0).float() for x in (sides_of(resized), sides_of(resized) / sides_of(image))
    )
    batch = _normalised(detector.model.data_preprocessor, resized)
    limits = (torch.where(is_void, math.inf, threshold) for threshold in thresholds[:2])
    boxes, scores, labels = stages_of(detector.model)(detector.model, batch, size, scale, *limits)  # type: ignore[misc]
    shift = margins.flip(0).float()
    rest = torch.zeros(3) if _is_oriented(detector) else shift
    kept = torch.nonzero(scores >= thresholds[2])[:, 0]
    return boxes[kept] - torch.cat([shift, rest]), scores[kept], labels[kept]


def _normalised(preprocessor: Any, image: Tensor) -> Tensor:
    """The preprocessor's batch of one. Its own ``forward`` would fix the size of the image."""
    batch = image.permute(2, 0, 1)[None].float()
    if isinstance(preprocessor, ColorPreprocessor):
        batch = preprocessor.standardise(batch)
    if preprocessor._channel_conversion:
        batch = batch.flip(1)
    if hasattr(preprocessor, "mean"):
        batch = (batch - preprocessor.mean) / preprocessor.std
    if preprocessor.pad_size_divisor == 1:
        return batch
    bottom, right = (-side % preprocessor.pad_size_divisor for side in batch.shape[2:])
    return F.pad(batch, [0, right, 0, bottom], value=preprocessor.pad_value)


def _is_oriented(detector: Detector) -> bool:
    return hasattr(heads_of(detector.model)[0], "heading")


def _made_up_images(detector: Detector) -> list[np.ndarray]:
    """A wide image and a tall one, which stay small after the pipeline's resizing."""
    resize = _resize_of(detector)
    length = resize.longest_side or 128
    sides, factor = np.array([max(_CHECK_PIXELS / length, 32), length]), resize.factor or 0.7
    shapes = (sides / factor, 0.83 * sides[::-1] / factor)
    return [detector.sample_image(*shape.astype(int).tolist()) for shape in shapes]


def _metadata(detector: Detector, score_thr: float) -> dict[str, str]:
    if not _is_oriented(detector):
        boxes = "x1, y1, x2, y2"
    else:
        boxes = "cx, cy, w, h, angle. The angle is in radians, clockwise from the x axis; "
        boxes += (
            "it points along w to the front, from -pi to pi"
            if detector.heading
            else "it lies along w, the longer side, from -pi/2 to pi/2"
        )
    return dict(
        classes=json.dumps(detector.classes, ensure_ascii=False),
        image="uint8 (height, width, 3) in BGR order",
        boxes=boxes,
        coordinates="the image's pixels, with x to the right and y down from its top left corner",
        heading=json.dumps(detector.heading),
        score_thr=str(score_thr),
        equiplug=__version__,
    )


@torch.no_grad()
def export_whole(
    detector: Detector, score_thr: float, images: Sequence[np.ndarray] = ()
) -> tuple[onnx.ModelProto, int, int]:
    """The graph, how many boxes it and torch agree on, and of how many. It refuses too few."""
    model, heads = detector.model, heads_of(detector.model)
    thresholds = heads[0].test_cfg.score_thr, heads[-1].test_cfg.score_thr
    made_up = _made_up_images(detector)
    inputs = dict(image=torch.from_numpy(with_channels(made_up[0], False)))
    inputs |= {name: torch.tensor(0.0) for name in THRESHOLDS}
    axes = dict(image={0: "height", 1: "width"}) | {name: {0: "objects"} for name in _OUTPUTS}
    graph = trace(model, partial(_pixels_to_boxes, detector), inputs, _OUTPUTS, axes)

    agreed, total = check_graph(detector, session_of(graph), made_up, images, thresholds)

    # The thresholds were inputs only for the check.
    del graph.graph.input[1:]
    for name, value in zip(THRESHOLDS, [*thresholds, score_thr], strict=True):
        constant = numpy_helper.from_array(np.array(value, np.float32))
        graph.graph.node.insert(0, helper.make_node("Constant", [], [name], value=constant))
    helper.set_model_props(graph, _metadata(detector, score_thr))
    onnx.checker.check_model(graph)
    return graph, agreed, total
