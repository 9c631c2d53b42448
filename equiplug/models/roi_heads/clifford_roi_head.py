"""The second stage of Clifford R-CNN."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import CrossEntropyLoss, QualityFocalLoss, SmoothL1Loss
from mmdet.structures.bbox import bbox2roi, get_box_tensor
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...nn.plain import use_winograd
from ...ops.checks import check_int
from ...structures.iou import paired_iou
from ..losses import build_logit_loss
from ..postprocessing import check_keys, check_test_cfg, postprocess, top_candidates
from ..rotated_boxes import gt_boxes, reverse_heading, to_numpy
from ..task_modules import BoxFrameCoder, HardNegativeSampler, RotatedIoUAssigner
from ..task_modules.builder import build_task_module
from .clifford_roi_extractor import roi_align_rotated

#: Inference refines this many boxes at a time, which bounds its memory.
CHUNK = 128


@MODELS.register_module()
class CliffordRoIHead(BaseModule):
    """Scores and refines oriented boxes from what it sees in their own frames.

    That view is the same at every angle of the object, so plain layers keep the symmetry. A box
    has two ends, though: inference looks from both, and averages the two predictions, each with
    the sign that the coder's ``parity`` gives it. A score estimates the refined box's IoU.

    Args:
        bbox_roi_extractor: A ``CliffordRoIExtractor``.
        pixel_net: A stock backbone, pretrained or not, that also reads each box's pixels. It needs
            the detector ``CliffordRCNN``.
        pixel_size: The samples that it gets across a box, and along it.
        context: How much longer and wider than a box its view is.
        heading: Whether labels tell front from back, so that angles span 360°.
        reg_decoded_bbox: Whether ``loss_bbox`` compares boxes, as IoU-like losses do, or deltas.
        train_cfg: ``assigner`` and ``sampler``.
        test_cfg: ``score_thr``, ``nms_pre``, ``min_bbox_size``, ``nms``, ``max_per_img`` and
            ``passes``. Each pass after the first refines the detections of the one before.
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
        bbox_coder: dict | None = None,
        loss_cls: dict | None = None,
        loss_bbox: dict | None = None,
        loss_heading: dict | None = None,
        reg_decoded_bbox: bool = False,
        train_cfg: Any = None,
        test_cfg: Any = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_classes, self.heading = num_classes, heading
        self.pixel_size, self.context = tuple(pixel_size), tuple(context)
        self.reg_decoded_bbox, self.test_cfg = reg_decoded_bbox, test_cfg
        check_test_cfg(test_cfg, "CliffordRoIHead's test_cfg", "passes")
        check_int((test_cfg or {}).get("passes", 1), "passes", minimum=1)
        if train_cfg:
            # Stock configs name two more settings, at values that have no effect.
            stock = dict(pos_weight=-1, debug=False).items()
            keys = [item[0] for item in train_cfg.items() if item not in stock]
            check_keys(keys, "CliffordRoIHead's train_cfg", "assigner", "sampler")
            self.assigner = build_task_module(train_cfg["assigner"], RotatedIoUAssigner, "assign")
            self.sampler = build_task_module(train_cfg["sampler"], HardNegativeSampler, "sample")
        self.bbox_coder = build_task_module(bbox_coder, BoxFrameCoder, needs="parity")
        self.loss_cls = build_logit_loss(loss_cls or dict(type=QualityFocalLoss, loss_weight=4))
        smooth_l1 = dict(type=SmoothL1Loss, beta=0.1, loss_weight=0.5)
        self.loss_bbox = MODELS.build(loss_bbox or smooth_l1)
        cross_entropy = dict(type=CrossEntropyLoss, use_sigmoid=True)
        self.loss_heading = build_logit_loss(loss_heading or cross_entropy)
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
            nn.Linear(hidden, num_classes + len(self.bbox_coder.parity) + 1),
        )

    def _bbox_forward(self, maps: Any, rois: Tensor, image_shape: Sequence[int]) -> Tensor:
        """For each RoI a row of class logits, box deltas, and the logit that it faces forwards."""
        rois = rois * rois.new_tensor([1, 1, 1, *self.context, 1])
        features = [self.bbox_roi_extractor(maps, rois, image_shape)]
        if self.pixel_net:
            if not hasattr(maps, "images"):
                raise ValueError("pixel_net needs the detector type='equiplug.CliffordRCNN'")
            patches = roi_align_rotated(maps.images, rois, self.pixel_size, 1, image_shape)
            patches = patches.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
            features.append(self.pixel_net(patches)[-1])
        return self.layers(torch.cat([x.flatten(1) for x in features], dim=1)).to(rois.dtype)

    def _split(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.split([self.num_classes, len(self.bbox_coder.parity), 1], dim=1)

    def _sample(self, proposals: InstanceData, sample: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Training boxes, each seen from a random end, their targets, and labels (-1 if none)."""
        boxes = get_box_tensor(proposals.bboxes)
        truth = gt_boxes(sample.gt_instances, self.heading).to(boxes.dtype)
        gt = InstanceData(bboxes=truth, labels=sample.gt_instances.labels)
        ignored = sample.get("ignored_instances", ())
        ignored = InstanceData(bboxes=gt_boxes(ignored, False) if len(ignored) else truth[:0])
        # A jittered copy of each label joins the proposals, so training need not wait for the RPN.
        jittered = self.bbox_coder.decode(truth, torch.randn_like(truth))
        priors = InstanceData(priors=torch.cat([boxes, jittered]))
        drawn = self.sampler.sample(self.assigner.assign(priors, gt, ignored), priors, gt)
        boxes = torch.cat([drawn.pos_priors, drawn.neg_priors])
        return (
            reverse_heading(boxes, torch.rand_like(boxes[:, 0]) < 0.5),
            torch.cat([truth[drawn.pos_assigned_gt_inds], drawn.neg_priors]),
            torch.cat([drawn.pos_gt_labels, torch.full_like(drawn.neg_inds, -1)]),
        )

    def loss(self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence) -> dict:
        drawn = [self._sample(*pair) for pair in zip(proposals, samples, strict=True)]
        rois = bbox2roi([boxes for boxes, _, _ in drawn])
        rows = self._bbox_forward(maps, rois, samples[0].batch_input_shape)
        logits, deltas, front = self._split(rows)
        boxes, targets, labels = (torch.cat(parts) for parts in zip(*drawn, strict=True))
        positive = labels >= 0
        boxes, targets, deltas = boxes[positive], targets[positive], deltas[positive]
        refined, count = self.bbox_coder.decode(boxes, deltas), max(len(boxes), 1)
        ious = paired_iou(to_numpy(refined), to_numpy(targets))
        quality = torch.zeros_like(logits)
        quality[positive, labels[positive]] = quality.new_tensor(ious)
        encoded = deltas, self.bbox_coder.encode(boxes, targets)
        compared = (refined, targets) if self.reg_decoded_bbox else encoded
        losses = dict(
            loss_cls=self.loss_cls(logits, quality, avg_factor=count),
            loss_bbox=self.loss_bbox(*compared, avg_factor=count),
        )
        if self.heading:
            forwards = ((targets[:, 4:] - boxes[:, 4:]).cos() > 0).to(front.dtype)
            losses["loss_heading"] = self.loss_heading(front[positive], forwards, avg_factor=count)
        return losses

    def refine(self, maps: Any, rois: Tensor, image_shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The class logits and the refined box of each (n, 6) RoI, from both of its ends."""
        both = torch.cat([rois, rois + rois.new_tensor([0, 0, 0, 0, 0, math.pi])])
        rows, count = self._bbox_forward(maps, both, image_shape), rois.shape[0]
        parity = rois.new_tensor([*[1] * self.num_classes, *self.bbox_coder.parity, -1])
        logits, deltas, front = self._split((rows[:count] + parity * rows[count:]) / 2)
        boxes = self.bbox_coder.decode(rois[:, 1:], deltas)
        return logits, reverse_heading(boxes, front[:, 0] < 0) if self.heading else boxes

    def forward(
        self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence
    ) -> tuple[Tensor, ...]:
        """The class logits and the refined box of every proposal."""
        chunks = bbox2roi([found.bboxes for found in proposals]).split(CHUNK)
        refined = (self.refine(maps, rois, samples[0].batch_input_shape) for rois in chunks)
        return tuple(torch.cat(parts) for parts in zip(*refined, strict=True))

    def predict(
        self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence, rescale: bool = False
    ) -> list[InstanceData]:
        for _ in range(self.test_cfg.get("passes", 1) - 1):
            # Scores and overlaps do not depend on the image's rotation, so neither does this.
            survivors = self._predict_once(maps, proposals, samples, rescale=False)
            proposals = [InstanceData(bboxes=found.bboxes.unique(dim=0)) for found in survivors]
        return self._predict_once(maps, proposals, samples, rescale)

    def _predict_once(
        self, maps: Any, proposals: Sequence[InstanceData], samples: Sequence, rescale: bool
    ) -> list[InstanceData]:
        counts, results = [len(found) for found in proposals], []
        by_image = (values.split(counts) for values in self(maps, proposals, samples))
        for sample, logits, boxes in zip(samples, *by_image, strict=True):
            scores, scale_factor = logits.sigmoid(), sample.scale_factor if rescale else None
            rows, labels = top_candidates(scores, self.test_cfg)
            found = boxes[rows], scores[rows, labels], labels
            results.append(postprocess(*found, self.test_cfg, self.heading, scale_factor))
        return results
