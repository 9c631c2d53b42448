"""An anchor-free head for oriented boxes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import QualityFocalLoss
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops.constants import table_dtype
from ..features import Consumer, Features, Kind, require_equal
from ..losses import EuclideanLoss, build_logit_loss
from ..postprocessing import check_keys, check_test_cfg, postprocess, top_candidates
from ..rotated_boxes import gt_boxes, nearest_level
from ..task_modules import GaussianPointAssigner, PointVectorCoder
from ..task_modules.assigners import PointGrid
from ..task_modules.builder import build_task_module
from .head_convs import PlainHeadConvs, SteerableHeadConvs


@MODELS.register_module()
class CliffordRPNHead(BaseModule, Consumer):
    """Proposes oriented boxes, or with classes is the head of a one-stage detector.

    Scores and sizes come from invariants. Centres and angles are read from vectors, so on vector
    fields the boxes follow a rotation of the image by 90°. Each point that outscores its four
    neighbours gives a box.

    Args:
        strides: Of the input maps.
        channels: The width of the convolutions that all levels share.
        depth: Their number of 3x3 layers.
        orientations: Their number of orientations, a multiple of 4 from 8 up. ``None`` makes them
            plain, for stock features.
        heading: Whether labels tell front from back, so that angles span 360°.
        joint_norm: Whether training takes its batch norm statistics over all levels together, as
            inference does. Otherwise each level is normalised by its own in training.
        loss_bbox: Compares the coder's pairs of numbers, as ``loss_heading`` does.
        train_cfg: ``assigner``. There is no sampler, because every point counts.
        test_cfg: ``score_thr``, ``nms_pre`` (for each level), ``min_bbox_size``, ``nms`` and
            ``max_per_img``.
    """

    def __init__(
        self,
        in_channels: int,
        strides: Sequence[int],
        num_classes: int = 1,
        channels: int = 16,
        depth: int = 2,
        orientations: int | None = 8,
        heading: bool = False,
        joint_norm: bool = False,
        bbox_coder: dict | None = None,
        loss_cls: dict | None = None,
        loss_bbox: dict | None = None,
        loss_heading: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels, self.strides, self.num_classes = in_channels, tuple(strides), num_classes
        self.orientations, self.heading, self.test_cfg = orientations, heading, test_cfg
        self.joint_norm = joint_norm
        check_keys(train_cfg, "CliffordRPNHead's train_cfg", "assigner")
        check_test_cfg(test_cfg, "CliffordRPNHead's test_cfg")
        assigner = (train_cfg or {}).get("assigner")
        self.assigner = build_task_module(assigner, GaussianPointAssigner, needs="assign_points")
        self.bbox_coder = build_task_module(bbox_coder, PointVectorCoder, needs="encodes_points")
        self.loss_cls = build_logit_loss(loss_cls or dict(type=QualityFocalLoss, loss_weight=2))
        self.loss_bbox = MODELS.build(loss_bbox or dict(type=EuclideanLoss))
        self.loss_heading = MODELS.build(loss_heading or dict(type=EuclideanLoss, loss_weight=0.5))
        shape = in_channels, channels, depth, num_classes + 2
        if orientations is None:
            self.tower: Any = PlainHeadConvs(*shape)
        elif orientations % 4 or orientations < 8:
            raise ValueError(f"orientations must be a multiple of 4 from 8 up, not {orientations}")
        else:
            self.tower = SteerableHeadConvs(*shape, orientations)
        nn.init.constant_(self.tower.scalars.bias[:num_classes], -4)  # objects are rare

    def accept(self, features: Features) -> Features:
        if features.kind is Kind.SCALARS and self.orientations is not None:
            raise ValueError("CliffordRPNHead takes vectors; for scalars set orientations=None")
        features.require(self, Kind.SCALARS if self.orientations is None else Kind.VECTORS)
        if features.channels:  # a stock neck declares none
            require_equal(self, "strides", self.strides, features.strides)
            for channels in features.channels:
                require_equal(self, "in_channels", self.in_channels, channels)
        return Features()

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """(N, classes + 8, H, W) for each level, in float32 at least."""
        if len(maps) != len(self.strides):
            raise ValueError(
                f"strides {self.strides} must have one entry for each of {len(maps)} maps"
            )
        levels = self.tower(maps, self.joint_norm)
        return [level.to(table_dtype(level.dtype)) for level in levels]

    def loss(self, maps: Sequence[Tensor], samples: Sequence) -> dict[str, Tensor]:
        return self._losses(self(maps), samples)

    def loss_and_predict(
        self, maps: Sequence[Tensor], samples: Sequence, proposal_cfg: Any = None
    ) -> tuple[dict[str, Tensor], list[InstanceData]]:
        check_test_cfg(proposal_cfg, "train_cfg.rpn_proposal")
        levels = self(maps)
        proposals = self._predict(levels, samples, proposal_cfg or self.test_cfg, rescale=False)
        for found, sample in zip(proposals, samples, strict=True):
            if hasattr(sample.gt_instances.bboxes, "regularize_boxes"):
                found.bboxes = type(sample.gt_instances.bboxes)(found.bboxes)  # for stock samplers
        return self._losses(levels, samples), proposals

    def predict(
        self, maps: Sequence[Tensor], samples: Sequence, rescale: bool = False
    ) -> list[InstanceData]:
        return self._predict(self(maps), samples, self.test_cfg, rescale)

    def candidates(
        self, levels: Sequence[Tensor], image_shape: tuple[int, int], cfg: Any
    ) -> list[Tensor]:
        """Boxes, scores and labels before NMS, from one image's (classes + 8, H, W) outputs."""
        found = []
        for level, grid in zip(levels, self._grids(levels, image_shape), strict=True):
            logits, encoded = level[None, : self.num_classes], level[self.num_classes :].flatten(1)
            rivals = (F.max_pool2d(logits, (1 + 2 * i, 3 - 2 * i), 1, (i, 1 - i)) for i in (0, 1))
            scores = (logits.sigmoid() * (logits >= torch.maximum(*rivals)))[0].flatten(1).T
            cells, labels = top_candidates(scores, cfg)
            points = grid.points(cells)
            boxes = self.bbox_coder.decode(points, encoded.T[cells], grid.stride, self.heading)
            found.append((boxes, scores[cells, labels], labels))
        return [torch.cat(parts) for parts in zip(*found, strict=True)]

    @torch.no_grad()
    def _predict(
        self, levels: Sequence[Tensor], samples: Sequence, cfg: Any, rescale: bool
    ) -> list[InstanceData]:
        results = []
        for sample, *outputs in zip(samples, *levels, strict=True):
            boxes, scores, labels = self.candidates(outputs, sample.batch_input_shape, cfg)
            scale_factor = sample.scale_factor if rescale else None
            results.append(postprocess(boxes, scores, labels, cfg, self.heading, scale_factor))
        return results

    def _grids(self, levels: Sequence[Tensor], image_shape: tuple[int, int]) -> list[PointGrid]:
        return [
            PointGrid((level.shape[-2], level.shape[-1]), stride, image_shape)
            for level, stride in zip(levels, self.strides, strict=True)
        ]

    def _losses(self, levels: Sequence[Tensor], samples: Sequence) -> dict[str, Tensor]:
        grids = self._grids(levels, samples[0].batch_input_shape)
        outputs = torch.cat([level.flatten(2) for level in levels], dim=2).mT
        logits = outputs[..., : self.num_classes]
        heat_map, ignored = torch.zeros_like(logits), torch.zeros_like(logits, dtype=torch.bool)
        positives = []
        for image, sample in enumerate(samples):
            boxes = gt_boxes(sample.gt_instances, self.heading).to(outputs.dtype)
            for cells, gt_inds, heat, targets in self._targets(grids, boxes):
                heat_map[image, cells, sample.gt_instances.labels[gt_inds]] = heat
                positives.append((outputs[image, cells, self.num_classes :], targets, heat))
            if len(sample.get("ignored_instances", ())):
                for cells, *_ in self._targets(grids, gt_boxes(sample.ignored_instances, False)):
                    ignored[image, cells] = True
        pred, target, heat = (torch.cat(parts) for parts in zip(*positives, strict=True))
        pred, target = pred.unflatten(1, (4, 2)), target.unflatten(1, (4, 2))
        # The pairs are size, offset, heading and axis. The heading has a loss of its own.
        bbox_weight = heat[:, None, None] * heat.new_tensor([[1], [0.5], [0], [0.5]])
        total, valid = heat.sum().clamp(min=1), ~ignored | (heat_map > 0)
        losses = dict(
            loss_cls=self.loss_cls(logits[valid][:, None], heat_map[valid][:, None], None, total),
            loss_bbox=self.loss_bbox(pred, target, bbox_weight, total),
        )
        if self.heading:
            front = pred[:, 2], target[:, 2], heat[:, None]
            losses["loss_heading"] = self.loss_heading(*front, total)
        return losses

    def _targets(self, grids: Sequence[PointGrid], boxes: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """For each level: its positives among all levels' cells, their boxes, heat and targets."""
        level_of, start = nearest_level(boxes[:, 2:4].clamp(min=1), self.strides), 0
        for level, grid in enumerate(grids):
            (here,) = torch.nonzero(level_of == level, as_tuple=True)
            cells, gt_inds, heat = self.assigner.assign_points(grid, boxes[here])
            gt_inds, points = here[gt_inds], grid.points(cells)
            targets = self.bbox_coder.encode(points, boxes[gt_inds], grid.stride, self.heading)
            yield start + cells, gt_inds, heat, targets
            start += math.prod(grid.shape)
