"""The second stage of Clifford R-CNN."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import CrossEntropyLoss, SmoothL1Loss
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn.plain import use_winograd
from ...ops.checks import check_int
from ...ops.rotated_iou import paired_iou_rotated
from ..instances import BatchedDetections, GroundTruth
from ..losses import DenseQualityFocalLoss, build_logit_loss, weighted_sum
from ..postprocessing import check_keys, check_test_cfg, postprocess, top_candidates
from ..rotated_boxes import on_device, reverse_heading, take_rows
from ..task_modules import BoxFrameCoder, HardNegativeSampler, RotatedIoUAssigner
from ..task_modules.builder import build_task_module
from .clifford_roi_extractor import crop_rotated

#: Inference refines this many boxes at a time, which bounds its memory.
CHUNK, _GPU_CHUNK = 128, 1024


@MODELS.register_module()
class CliffordRoIHead(BaseModule):
    """Scores and refines oriented boxes from what it sees in their own frames.

    That view is the same at every angle of the object, so plain layers keep the symmetry. A box
    has two ends, though: inference looks from both, and averages the two predictions, each with
    the sign that the coder's ``parity`` gives it. Or it looks from one end that rotates with the
    image. A score estimates the refined box's IoU.

    Args:
        bbox_roi_extractor: A ``CliffordRoIExtractor``.
        pixel_net: A stock backbone, pretrained or not, that also reads each box's pixels. It needs
            the detector ``CliffordRCNN``.
        pixel_size: The samples that it gets across a box, and along it.
        context: How much longer and wider than a box its view is.
        heading: Whether labels tell front from back, so that angles span 360°.
        batch_norm: Whether there is one hidden layer with a batch norm, which learns faster, or two
            with a layer norm.
        reg_decoded_bbox: Whether ``loss_bbox`` compares boxes, as IoU-like losses do, or deltas.
        train_cfg: ``assigner`` and ``sampler``.
        test_cfg: ``score_thr``, ``nms_pre``, ``min_bbox_size``, ``nms``, ``max_per_img``,
            ``passes``, ``both_ends`` and ``prior_weight``. Each pass after the first refines the
            detections of the one before, and ``prior_weight`` is the weight of a box's earlier
            score in a geometric mean with its new one.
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
        batch_norm: bool = False,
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
        more = "passes", "both_ends", "prior_weight"
        check_test_cfg(test_cfg, "CliffordRoIHead's test_cfg", *more)
        if not 0 <= (weight := (test_cfg or {}).get("prior_weight", 0)) < 1:
            raise ValueError(f"prior_weight must be at least 0 and under 1, not {weight}")
        check_int((test_cfg or {}).get("passes", 1), "passes", minimum=1)
        if train_cfg:
            # Stock configs name two more settings, at values that have no effect.
            stock = dict(pos_weight=-1, debug=False).items()
            keys = [item[0] for item in train_cfg.items() if item not in stock]
            check_keys(keys, "CliffordRoIHead's train_cfg", "assigner", "sampler")
            assigner, sampler = train_cfg["assigner"], train_cfg["sampler"]
            self.assigner = build_task_module(assigner, RotatedIoUAssigner, "assign_batch")
            self.sampler = build_task_module(sampler, HardNegativeSampler, "sample_batch")
            self.jittered = round(sampler["num"] * sampler["pos_fraction"])
        self.bbox_coder = build_task_module(bbox_coder, BoxFrameCoder, needs="parity")
        focal = dict(type=DenseQualityFocalLoss, loss_weight=4)
        self.loss_cls = build_logit_loss(loss_cls or focal)
        smooth_l1 = dict(type=SmoothL1Loss, beta=0.1, loss_weight=0.5)
        self.loss_bbox = MODELS.build(loss_bbox or smooth_l1)
        cross_entropy = dict(type=CrossEntropyLoss, use_sigmoid=True)
        self.loss_heading = build_logit_loss(loss_heading or cross_entropy)
        self.bbox_roi_extractor = extractor = MODELS.build(bbox_roi_extractor)
        self.pixel_net = pixel_net and MODELS.build(pixel_net)
        inputs = extractor.out_channels * math.prod(extractor.out_size)
        self._pixel_channels = (pixel_net or {}).get("in_channels", 3)
        if self.pixel_net:
            use_winograd(self.pixel_net)
            self.pixel_net.eval()
            inputs += self.pixel_net(torch.zeros(1, self._pixel_channels, *pixel_size))[-1].numel()
            self.pixel_net.train()
        self.layers = nn.Sequential(nn.Linear(inputs, hidden))
        if batch_norm:
            self.layers += nn.Sequential(nn.BatchNorm1d(hidden), nn.ReLU())
        else:
            self.layers += nn.Sequential(nn.LayerNorm(hidden), nn.ReLU())
            self.layers += nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU())
        self.layers.append(nn.Linear(hidden, num_classes + len(self.bbox_coder.parity) + 1))

    def _bbox_forward(
        self, maps: Any, boxes: Tensor, image_shape: Sequence[int], wanted: Tensor | None = None
    ) -> Tensor:
        """For each of the (N, k) boxes, its class logits, deltas, and logit of facing forwards.

        The layers skip the boxes that are not ``wanted``, whose rows are zero.
        """
        views = boxes * on_device([1, 1, *self.context, 1], boxes)
        images = torch.arange(boxes.shape[0], dtype=boxes.dtype, device=boxes.device)
        rois = torch.cat([images[:, None, None].expand_as(views[..., :1]), views], dim=2)
        rois, rows = rois.flatten(0, 1), slice(None) if wanted is None else wanted.flatten()
        features = [self.bbox_roi_extractor(maps, rois[rows], image_shape)]
        if self.pixel_net:
            if not hasattr(maps, "images"):
                raise ValueError("pixel_net needs the detector type='equiplug.CliffordRCNN'")
            patches = crop_rotated(maps.images, views, self.pixel_size)[rows]
            patches = patches.expand(-1, self._pixel_channels, -1, -1).to(maps.images.dtype)
            # With one channel, `contiguous` would keep strides that a convolution takes for planar.
            patches = patches.clone(memory_format=torch.channels_last)
            features.append(self.pixel_net(patches)[-1])
        out = self.layers(torch.cat([x.flatten(1) for x in features], dim=1)).to(boxes.dtype)
        if wanted is not None:
            out = out.new_zeros(len(rois), out.shape[1]).index_put_((rows,), out)
        return out.view(*boxes.shape[:2], self.layers[-1].out_features)

    def _split(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.split([self.num_classes, len(self.bbox_coder.parity), 1], dim=-1)

    def _sample(self, proposals: BatchedDetections, truth: GroundTruth) -> tuple[Tensor, Tensor]:
        """The training boxes, each seen from a random end, and their ``gt_inds``."""
        # Jittered copies of the labels join the proposals, so training need not wait for the RPN.
        counts = (truth.labels >= 0).sum(dim=1, keepdim=True)
        turns = torch.arange(self.jittered, device=counts.device) + torch.randint_like(
            counts, 1 << 20
        )
        copies = take_rows(truth.boxes, turns % counts.clamp(min=1))
        copies = self.bbox_coder.decode(copies, torch.randn_like(copies))
        priors = torch.cat([proposals.boxes, copies], dim=1)
        is_real = torch.cat([proposals.labels >= 0, (counts > 0).expand_as(turns)], dim=1)
        assigned = self.assigner.assign_batch(priors, is_real, truth)
        boxes, gt_inds = self.sampler.sample_batch(priors, assigned, truth)
        return reverse_heading(boxes, torch.rand_like(boxes[..., 0]) < 0.5), gt_inds

    def loss(self, maps: Any, proposals: Sequence, samples: Sequence) -> dict[str, Tensor]:
        proposals = BatchedDetections.of(proposals)
        truth = GroundTruth.of(samples, self.heading, proposals.boxes.dtype)
        boxes, gt_inds = self._sample(proposals, truth)
        rows = self._bbox_forward(maps, boxes, samples[0].batch_input_shape)
        (logits, deltas, front), positive = self._split(rows), gt_inds > 0
        match = (gt_inds - 1).clamp(min=0)
        targets = torch.where(positive[..., None], take_rows(truth.boxes, match), boxes)
        refined = self.bbox_coder.decode(
            boxes, deltas if self.reg_decoded_bbox else deltas.detach()
        )
        labels = truth.labels.gather(1, match).clamp(min=0)[..., None]
        ious = (paired_iou_rotated(refined, targets) * positive)[..., None]
        quality = torch.zeros_like(logits).scatter_(2, labels, ious)
        encoded = deltas, self.bbox_coder.encode(boxes, targets)
        pred, target = (refined, targets) if self.reg_decoded_bbox else encoded
        sums = dict(
            loss_cls=weighted_sum(self.loss_cls, logits, quality, gt_inds >= 0),
            loss_bbox=weighted_sum(self.loss_bbox, pred, target, positive),
        )
        if self.heading:
            forwards = ((targets[..., 4:] - boxes[..., 4:]).cos() > 0).to(front.dtype)
            sums["loss_heading"] = weighted_sum(self.loss_heading, front, forwards, positive)
        count = positive.sum().clamp(min=1)
        return {name: loss / count for name, loss in sums.items()}

    def _look(
        self, maps: Any, boxes: Tensor, shape: Sequence[int], index: Any, wanted: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The boxes as they were viewed, and their rows, in a way that favours no direction."""
        if not self.test_cfg.get("both_ends", True):
            # Which end points away from the image's centre does not change when the image rotates.
            # Passes take the ends in turn, so that their errors partly cancel.
            x, y, angles = boxes[..., 0] - shape[1] / 2, boxes[..., 1] - shape[0] / 2, boxes[..., 4]
            outward = x * angles.cos() + y * angles.sin()
            boxes = reverse_heading(boxes, outward * (1 - 2 * (index % 2)) < 0)
            return boxes, self._bbox_forward(maps, boxes, shape, wanted)
        both = torch.cat([boxes, boxes + on_device([0, 0, 0, 0, math.pi], boxes)], dim=1)
        wanted = None if wanted is None else wanted.repeat(1, 2)
        rows = self._bbox_forward(maps, both, shape, wanted)
        parity = on_device([*[1] * self.num_classes, *self.bbox_coder.parity, -1], boxes)
        return boxes, (rows[:, : boxes.shape[1]] + parity * rows[:, boxes.shape[1] :]) / 2

    def refine(
        self,
        maps: Any,
        boxes: Tensor,
        priors: Tensor,
        image_shape: Sequence[int],
        index: Any,
        wanted: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Pass ``index`` over (N, k) boxes with these prior scores: class scores, and new boxes."""
        boxes, rows = self._look(maps, boxes, image_shape, index, wanted)
        logits, deltas, front = self._split(rows)
        scores, boxes = logits.sigmoid(), self.bbox_coder.decode(boxes, deltas)
        if weight := self.test_cfg.get("prior_weight"):
            best = scores.amax(dim=2, keepdim=True).clamp(min=1e-12)
            scores = scores * (priors[..., None] / best) ** weight
        return scores, reverse_heading(boxes, front[..., 0] < 0) if self.heading else boxes

    def forward(
        self, maps: Any, proposals: Sequence, samples: Sequence, index: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The (N, k, classes) scores, which are -1 for padding, and the refined boxes."""
        found, shape = BatchedDetections.of(proposals), samples[0].batch_input_shape
        boxes, is_real = found.boxes, found.labels >= 0
        if not boxes.shape[1]:
            return boxes.new_zeros(len(boxes), 0, self.num_classes), boxes
        # Skipping the padding would make a GPU wait.
        skips = boxes.is_cpu and not is_real.all()
        size = max((CHUNK if boxes.is_cpu else _GPU_CHUNK) // len(boxes), 1)
        chunks = zip(*(x.split(size, dim=1) for x in (boxes, found.scores, is_real)), strict=True)
        parts = [
            self.refine(maps, chunk, priors, shape, index, wanted if skips else None)
            for chunk, priors, wanted in chunks
        ]
        scores, boxes = (torch.cat(values, dim=1) for values in zip(*parts, strict=True))
        return torch.where(is_real[..., None], scores, -1), boxes

    def predict(
        self, maps: Any, proposals: Sequence, samples: Sequence, rescale: bool = False
    ) -> BatchedDetections:
        found, last = BatchedDetections.of(proposals).trimmed(), self.test_cfg.get("passes", 1) - 1
        for index in range(last):
            # Scores and overlaps do not depend on the image's rotation, so neither does this.
            scores, boxes = self(maps, found, samples, index)
            found = self._select(scores.amax(dim=2, keepdim=True), boxes)
            found = found.trimmed() if boxes.is_cpu else found
        scores, boxes = self(maps, found, samples, last)
        return self._select(scores, boxes, samples if rescale else ())

    def _select(self, scores: Tensor, boxes: Tensor, samples: Sequence = ()) -> BatchedDetections:
        rows, scores, labels = top_candidates(scores, self.test_cfg)
        boxes = take_rows(boxes, rows)
        return postprocess(boxes, scores, labels, self.test_cfg, self.heading, samples)
