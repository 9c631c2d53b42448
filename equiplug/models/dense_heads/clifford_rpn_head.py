"""An anchor-free head for oriented boxes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..features import Consumer, Features, Kind, require_equal
from ..instances import BatchedDetections, GroundTruth
from ..losses import DenseQualityFocalLoss, EuclideanLoss, build_logit_loss, weighted_sum
from ..point_pyramid import PointPyramid
from ..postprocessing import check_keys, check_test_cfg, postprocess, top_candidates
from ..rotated_boxes import on_device, take_rows
from ..task_modules import GaussianPointAssigner, PointVectorCoder
from ..task_modules.builder import build_task_module
from .head_convs import PlainHeadConvs, SteerableHeadConvs


def _by_cell(levels: Sequence[Tensor]) -> Tensor:
    """Joins (N, C, H, W) maps into (N, cells, C)."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in levels], dim=1)


@MODELS.register_module()
class CliffordRPNHead(BaseModule, Consumer):
    """Proposes oriented boxes, or with classes is the head of a one-stage detector.

    Scores and sizes come from invariants. Centres and angles are read from vectors, so on vector
    fields the boxes follow a rotation of the image by 90°. By default each point that outscores its
    four neighbours gives a box.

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
        test_cfg: ``score_thr``, ``nms_pre`` (for each level), ``min_bbox_size``, ``nms``,
            ``max_per_img``, and ``peaks_only=False`` to take a box from every point.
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
        check_test_cfg(test_cfg, "CliffordRPNHead's test_cfg", "peaks_only")
        assigner = (train_cfg or {}).get("assigner")
        self.assigner = build_task_module(assigner, GaussianPointAssigner, needs="assign_points")
        self.bbox_coder = build_task_module(bbox_coder, PointVectorCoder, needs="encodes_points")
        focal = dict(type=DenseQualityFocalLoss, loss_weight=2)
        self.loss_cls = build_logit_loss(loss_cls or focal)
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
        return self.tower(maps, self.joint_norm)

    def loss(self, maps: Sequence[Tensor], samples: Sequence) -> dict[str, Tensor]:
        return self._losses(self(maps), samples)

    def loss_and_predict(
        self, maps: Sequence[Tensor], samples: Sequence, proposal_cfg: Any = None
    ) -> tuple[dict[str, Tensor], BatchedDetections]:
        check_test_cfg(proposal_cfg, "train_cfg.rpn_proposal")
        levels, labelled = self(maps), samples[0].gt_instances.bboxes
        proposals = self._predict(levels, samples, proposal_cfg or self.test_cfg, rescale=False)
        if hasattr(labelled, "regularize_boxes"):  # Stock samplers want boxes of the labels' type.
            proposals = replace(proposals, box_type=type(labelled))
        return self._losses(levels, samples), proposals

    def predict(
        self, maps: Sequence[Tensor], samples: Sequence, rescale: bool = False
    ) -> BatchedDetections:
        return self._predict(self(maps), samples, self.test_cfg, rescale)

    def candidates(
        self, levels: Sequence[Tensor], image_shape: Sequence[int], cfg: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The (N, n) boxes, scores and labels before NMS, from the outputs of ``forward``."""
        found, start = [], 0
        for level in levels:
            logits = level[:, : self.num_classes]
            scores = logits.sigmoid()
            if cfg.get("peaks_only", True):
                rivals = (
                    F.max_pool2d(logits, (1 + 2 * i, 3 - 2 * i), 1, (i, 1 - i)) for i in (0, 1)
                )
                scores = scores * (logits >= torch.maximum(*rivals))
            rows, *ranked = top_candidates(scores.flatten(2).transpose(1, 2), cfg)
            found.append((start + rows, *ranked))
            start = start + level.shape[2] * level.shape[3]
        cells, scores, labels = (torch.cat(parts, dim=1) for parts in zip(*found, strict=True))
        points, strides = PointPyramid(levels, self.strides, image_shape).locate(cells)
        encoded = take_rows(_by_cell(levels)[..., self.num_classes :], cells)
        return self.bbox_coder.decode(points, encoded, strides, self.heading), scores, labels

    @torch.no_grad()
    def _predict(
        self, levels: Sequence[Tensor], samples: Sequence, cfg: Any, rescale: bool
    ) -> BatchedDetections:
        found = self.candidates(levels, samples[0].batch_input_shape, cfg)
        return postprocess(*found, cfg, self.heading, samples if rescale else ())

    def _losses(self, levels: Sequence[Tensor], samples: Sequence) -> dict[str, Tensor]:
        logits, encoded = _by_cell(levels).split([self.num_classes, 8], dim=2)
        truth = GroundTruth.of(samples, self.heading, logits.dtype)
        pyramid = PointPyramid(levels, self.strides, samples[0].batch_input_shape)
        cells, heat, points, strides = self.assigner.assign_points(pyramid, truth, logits.shape[1])
        heat_map, counts = self._heat_map(cells, heat, truth.labels, logits)
        target = self.bbox_coder.encode(points, truth.boxes[:, :, None], strides, self.heading)
        pred = take_rows(encoded, cells.flatten(1)).view_as(target)
        heat = heat * (truth.labels >= 0)[..., None]
        # The pairs are size, offset, heading and axis. The heading has a loss of its own.
        pair_weights = heat[..., None] * on_device([1, 0.5, 0, 0.5], heat)
        sums = dict(
            loss_cls=weighted_sum(self.loss_cls, logits[..., None], heat_map[..., None], counts),
            loss_bbox=weighted_sum(self.loss_bbox, pred, target, pair_weights),
        )
        if self.heading:
            fronts = pred[..., 2, :], target[..., 2, :]
            sums["loss_heading"] = weighted_sum(self.loss_heading, *fronts, heat)
        total = heat.sum().clamp(min=1)
        return {name: loss / total for name, loss in sums.items()}

    def _heat_map(
        self, cells: Tensor, heat: Tensor, labels: Tensor, logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The target of each logit, and whether it counts. On an ignored object it does not."""
        columns = self.num_classes + 1  # The first is for the ignored objects.
        index = cells * columns + (labels[..., None] + 1).clamp(min=0)
        table = heat.new_zeros(*logits.shape[:2], columns)
        table.flatten(1).scatter_reduce_(1, index.flatten(1), heat.flatten(1), "amax")
        ignored, heat_map = table.split([1, self.num_classes], dim=2)
        return heat_map, (ignored == 0) | (heat_map > 0)
