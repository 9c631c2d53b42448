"""Backbone, neck and dense head as an ONNX graph, for the detectors whose heads do not trace."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor

from ...errors import InputError
from .stages import heads_of
from .tracing import session_of, trace

TOLERANCE = 1e-4


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    else:
        for index, part in enumerate(value):
            yield from _flatten(f"{name}_{index}", part)


@torch.no_grad()
def export_trunk(model: Any, batches: Sequence[Tensor]) -> tuple[onnx.ModelProto, list[float]]:
    """The graph, and its largest relative error on each batch. It refuses a large error."""

    def named(images: Tensor) -> dict[str, Tensor]:
        maps = tuple(model.extract_feat(images))
        return dict([*_flatten("features", maps), *_flatten("head", heads_of(model)[0](maps))])

    outputs = named(batches[0])
    axes = {
        name: {0: "batch", x.dim() - 2: f"{name}_height", x.dim() - 1: f"{name}_width"}
        for name, x in dict(images=batches[0], **outputs).items()
    }
    graph = trace(model, lambda x: named(x).values(), dict(images=batches[0]), list(outputs), axes)

    session, errors = session_of(graph), []
    for batch in batches:
        found = map(torch.from_numpy, session.run(None, dict(images=batch.numpy())))
        pairs = zip(found, named(batch).values(), strict=True)
        errors.append(max(float((a - b).norm() / b.norm().clamp(min=1e-20)) for a, b in pairs))
    if not all(error <= TOLERANCE for error in errors):
        raise InputError(f"onnxruntime differs from torch by {errors}, which is over {TOLERANCE}")
    return graph, errors
