"""Backbone, neck and dense head as an ONNX graph of standard operators, for any image size."""

import inspect
import io
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..ops.library import definitions
from ..staging import write_bytes

TOLERANCE = 1e-4
OPSET = 17


class _Trunk(nn.Module):
    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.detector = detector
        self.head = "rpn_head" if hasattr(detector, "rpn_head") else "bbox_head"

    def named(self, images: Tensor) -> dict[str, Tensor]:
        maps = tuple(self.detector.extract_feat(images))
        head = getattr(self.detector, self.head)(maps)
        return dict([*_flatten("features", maps), *_flatten("head", head)])

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.named(images).values())


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    else:
        for index, part in enumerate(value):
            yield from _flatten(f"{name}_{index}", part)


@torch.no_grad()
def export(
    detector: nn.Module, batches: Sequence[Tensor], out: Path
) -> tuple[list[str], list[float]]:
    """Traces the first batch, and writes ``out`` only if onnxruntime agrees on them all.

    Returns the outputs' names, and each batch's largest relative error.
    """
    trunk, file = _Trunk(detector).eval(), io.BytesIO()
    with definitions():  # builds the fixed tables, which must not be traced
        outputs = trunk.named(batches[0])
    axes = {
        name: {0: "batch", x.dim() - 2: f"{name}_height", x.dim() - 1: f"{name}_width"}
        for name, x in dict(images=batches[0], **outputs).items()
    }
    # Later versions of torch default to another exporter, which earlier ones lack.
    tracing = (
        dict(dynamo=False) if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    )
    options: dict = dict(input_names=["images"], output_names=list(outputs), dynamic_axes=axes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that checks of shapes become constants
        torch.onnx.export(trunk, (batches[0],), file, opset_version=OPSET, **options, **tracing)  # type: ignore[arg-type]

    session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
    errors = []
    for batch in batches:
        found = map(torch.from_numpy, session.run(None, dict(images=batch.numpy())))
        pairs = zip(found, trunk(batch), strict=True)
        errors.append(max(float((a - b).norm() / b.norm().clamp(min=1e-20)) for a, b in pairs))
    if not all(error <= TOLERANCE for error in errors):
        raise InputError(
            f"onnxruntime differs by {errors}, over {TOLERANCE}; {out} was not written"
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(out, file.getvalue())
    return list(outputs), errors
