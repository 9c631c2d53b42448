"""The second stage of Clifford R-CNN."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.losses.gfocal_loss import quality_focal_loss_tensor_target
from mmdet.structures.bbox import bbox2roi
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...nn.plain import use_winograd
from ...structures.iou import paired_iou
from ..oriented import array, detections, half_turn
from ..task_modules.bbox_coder import PARITY, decode, encode
from ..task_modules.sampler import choose
from .framed_extractor import sample_in_frames

#: Inference reads this many boxes at a time, which bounds its memory.
_CHUNK = 128


@MODELS.register_module()
class CliffordRoIHead(BaseModule):
    """Scores and refines oriented boxes from what it sees in their own frames.

    That view is the same at every angle of the object, so plain layers keep the symmetry. A box
    has two ends, though: inference looks from both, and keeps the even part of score, size and
    turn and the odd part of the centre's step. A score estimates the refined box's IoU.

    Args:
        bbox_roi_extractor: A ``CliffordRoIExtractor``.
        pixel_net: A stock backbone, pretrained or not, that also reads each box's pixels. It needs
            the detector ``CliffordRCNN``.
        pixel_size: The samples that it gets across a box, and along it.
        context: How much longer and wider than a box its view is.
        heading: Whether labels tell front from back, so that angles span a whole turn.
        train_cfg: ``assigner.pos_iou_thr``, ``sampler.num`` and ``sampler.pos_fraction``.
        test_cfg: ``score_thr``, ``nms.iou_threshold``, ``max_per_img`` and ``passes``. Each pass
            after the first views and refines the detections of the one before.
    """

    with_bbox = True

    def __init__(
        self,
        num_classes: int,
        bbox_roi_extractor: dict,
        pixel_net: dict | None = None,
        pixel_size: Sequence[int] = (32, 56),
        context: Sequence[float] = (1.5, 2.0),
        hidden: int = 256,
        heading: bool = False,
        train_cfg: Any = None,
        test_cfg: Any = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_classes, self.heading = num_classes, heading
        self.pixel_size, self.context = tuple(pixel_size), tuple(context)
        self.train_cfg, self.test_cfg = train_cfg, test_cfg
        self.bbox_roi_extractor = extractor = MODELS.build(bbox_roi_extractor)
        self.pixel_net = pixel_net and MODELS.build(pixel_net)
        inputs = extractor.out_channels * math.prod(extractor.out_size)
        if self.pixel_net:
            use_winograd(self.pixel_net)
            self.pixel_net.eval()
            inputs += self.pixel_net(torch.zeros(1, 3, *pixel_size))[-1].numel()
            self.pixel_net.train()
        self.layers = nn.Sequential(
            *(nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.ReLU()),
            *(nn.Linear(hidden, hidden), nn.ReLU()),
            nn.Linear(hidden, num_classes + len(PARITY) + 1),
        )

    def _read(self, maps: Any, rois: Tensor, shape: Sequence[int]) -> Tensor:
        """For each RoI the class logits, the box's change, and whether it faces forwards."""
        rois = rois * rois.new_tensor([1, 1, 1, *self.context, 1])
        features = [self.bbox_roi_extractor(maps, rois, shape)]
        if self.pixel_net:
            if not hasattr(maps, "images"):
                raise ValueError("pixel_net needs the detector type='equiplug.CliffordRCNN'")
            patches = sample_in_frames(maps.images, rois, self.pixel_size, 1, shape)
            patches = patches.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
            features.append(self.pixel_net(patches)[-1])
        return self.layers(torch.cat([x.flatten(1) for x in features], dim=1)).to(rois.dtype)

    def _split(self, read: Tensor) -> Sequence[Tensor]:
        return read.split([self.num_classes, len(PARITY), 1], dim=1)

    def loss(self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence) -> dict:
        chosen = [
            choose(*pair, self.train_cfg, self.heading)
            for pair in zip(proposals, samples, strict=True)
        ]
        rois = bbox2roi([examples.boxes for examples in chosen])
        logits, change, front = self._split(self._read(maps, rois, samples[0].batch_input_shape))
        boxes, targets, labels = (torch.cat(parts) for parts in zip(*chosen, strict=True))
        on = labels >= 0
        boxes, targets, change = boxes[on], targets[on], change[on]
        quality = torch.zeros_like(logits)
        ious = paired_iou(array(decode(boxes, change)), array(targets))
        quality[on, labels[on]] = quality.new_tensor(ious)
        sums = dict(
            loss_cls=4 * quality_focal_loss_tensor_target(logits, quality, reduction="sum"),
            loss_bbox=F.smooth_l1_loss(change, encode(boxes, targets), reduction="sum", beta=0.1)
            / 2,
        )
        if self.heading:
            ahead = ((targets[:, 4:] - boxes[:, 4:]).cos() > 0).to(front.dtype)
            sums["loss_heading"] = F.binary_cross_entropy_with_logits(
                front[on], ahead, reduction="sum"
            )
        return {name: total / max(len(boxes), 1) for name, total in sums.items()}

    def forward(
        self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence
    ) -> tuple[Tensor, Tensor]:
        """The class logits and the refined box of every proposal."""
        rois = bbox2roi([found.bboxes for found in proposals])
        parity = rois.new_tensor([*[1] * self.num_classes, *PARITY, -1])
        parts = []
        for chunk in rois.split(_CHUNK):
            both = torch.cat([chunk, chunk + chunk.new_tensor([0, 0, 0, 0, 0, math.pi])])
            read = self._read(maps, both, samples[0].batch_input_shape)
            parts.append((read[: len(chunk)] + parity * read[len(chunk) :]) / 2)
        logits, change, front = self._split(torch.cat(parts))
        boxes = decode(rois[:, 1:], change)
        return logits, half_turn(boxes, front[:, 0] < 0) if self.heading else boxes

    def predict(
        self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence, rescale: bool = False
    ) -> list[InstanceData]:
        for _ in range(self.test_cfg.get("passes", 1) - 1):
            # Scores and overlaps do not depend on the image's rotation, so neither does this.
            survivors = self._detect(maps, proposals, samples, rescale=False)
            proposals = [InstanceData(bboxes=found.bboxes.unique(dim=0)) for found in survivors]
        return self._detect(maps, proposals, samples, rescale)

    def _detect(
        self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence, rescale: bool
    ) -> list[InstanceData]:
        counts, results = [len(found) for found in proposals], []
        by_image = (values.split(counts) for values in self(maps, proposals, samples))
        for sample, logits, boxes in zip(samples, *by_image, strict=True):
            labels = torch.arange(self.num_classes, device=boxes.device).repeat(len(boxes))
            found = (
                boxes.repeat_interleave(self.num_classes, dim=0),
                logits.sigmoid().flatten(),
                labels,
            )
            scale = sample.scale_factor if rescale else None
            results.append(detections(found, self.test_cfg, self.heading, scale))
        return results
