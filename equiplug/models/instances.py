"""The boxes of a batch of images, padded to one shape.

A shape that depends on values makes the host wait for a GPU, so the heads use masks instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..structures.boxes import from_labels, le90

#: The labels of a row that holds no box, and of one whose object is neither learned nor background.
PADDING, IGNORED = -1, -2
#: Padding gets these sides too, so that the masked terms of a loss stay finite.
SMALLEST_SIDE = 1e-3


def padded(rows: Sequence[Tensor], value: int = 0) -> Tensor:
    """There is at least one row for each image, so that a maximum over the rows exists."""
    spare = rows[0].new_full((1, *rows[0].shape[1:]), value)
    return pad_sequence([*rows, spare], batch_first=True, padding_value=value)[:-1]


class GroundTruth(NamedTuple):
    """(N, m, 5) boxes and (N, m) labels. Objects come first, then ignored ones, then padding."""

    boxes: Tensor
    labels: Tensor

    @classmethod
    def of(cls, samples: Sequence, heading: bool, dtype: torch.dtype) -> "GroundTruth":
        """With ``heading`` w lies along the heading, and otherwise it is the long side."""
        boxes = [get_box_tensor(sample.gt_instances.bboxes) for sample in samples]
        labels = [sample.gt_instances.labels for sample in samples]
        for i, sample in enumerate(samples):
            if count := len(sample.get("ignored_instances", ())):
                boxes[i] = torch.cat([boxes[i], get_box_tensor(sample.ignored_instances.bboxes)])
                labels[i] = torch.cat([labels[i], labels[i].new_full((count,), IGNORED)])
        rows = from_labels(padded(boxes).flatten(0, 1).to(dtype), heading, torch)
        rows = (rows if heading else le90(rows, torch)).view(len(samples), -1, 5)
        rows[..., 2:4].clamp_(min=SMALLEST_SIDE)
        return cls(rows, padded(labels, PADDING))


@dataclass(frozen=True)
class BatchedDetections(Sequence):
    """(N, k, 5) boxes with (N, k) scores and labels, best first and with any padding last.

    To MMDetection it is a list with an ``InstanceData`` for each image. That list is made when it
    is first read, which waits for the device.
    """

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    #: Wraps each image's boxes in that list.
    box_type: Callable | None = None

    @classmethod
    def of(cls, results: Sequence) -> "BatchedDetections":
        """Pads what a stock head gives."""
        if isinstance(results, cls):
            return results
        boxes = [get_box_tensor(found.bboxes) for found in results]
        labels = padded([x.new_zeros(len(x), dtype=torch.long) for x in boxes], PADDING)
        # Proposals that were made beforehand may have no scores.
        scores = [x.get("scores", b.new_ones(len(b))) for x, b in zip(results, boxes, strict=True)]
        return cls(padded(boxes, 1), padded(scores), labels)

    def trimmed(self) -> "BatchedDetections":
        """Drops the rows that are padding in every image. This waits for the device."""
        rows = slice(max(self._counts, default=0))
        boxes, scores, labels = (x[:, rows] for x in (self.boxes, self.scores, self.labels))
        return replace(self, boxes=boxes, scores=scores, labels=labels)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Any:
        return self._instances[index]

    @cached_property
    def _counts(self) -> list[int]:
        return (self.labels >= 0).sum(dim=1).tolist()

    @cached_property
    def _instances(self) -> list[InstanceData]:
        wrap = self.box_type or (lambda boxes: boxes)
        images = zip(self.boxes, self.scores, self.labels, self._counts, strict=True)
        return [
            InstanceData(bboxes=wrap(boxes[:n]), scores=scores[:n], labels=labels[:n])
            for boxes, scores, labels, n in images
        ]
