"""An anchor-free head for oriented boxes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.losses.gfocal_loss import quality_focal_loss_tensor_target
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops.constants import table_dtype
from ..features import Consumer, Features, Kind, require_equal
from ..oriented import (
    SIDE_IN_STRIDES,
    detections,
    half_turn,
    nearest_level,
    true_boxes,
    unit_vectors,
)
from ..task_modules.points import Grid
from .towers import PlainTower, TurningTower


class _Reading(NamedTuple):
    """What a point says of its object, each (n, 2)."""

    log_size: Tensor
    offset: Tensor  # to the centre, in strides
    front: Tensor
    axis: Tensor


@MODELS.register_module()
class CliffordRPNHead(BaseModule, Consumer):
    """Proposes oriented boxes, or with classes is the head of a one-stage detector.

    Scores and sizes come from invariants. Centres and angles are read from vectors, so on vector
    fields a quarter turn of the image turns the boxes. Points that outscore their four neighbours
    give a box each.

    Args:
        strides: Of the input maps.
        channels: The width of the tower that all levels share.
        depth: Its number of 3x3 layers.
        orientations: Its number of orientations, a multiple of 4 from 8 up. ``None`` makes it
            plain, for stock features.
        heading: Whether labels tell front from back, so that angles span a whole turn.
        train_cfg: Detectors pass one, but this head has no anchors to assign.
        test_cfg: ``nms_pre``, ``nms.iou_threshold``, ``max_per_img`` and ``score_thr``.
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
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels, self.strides, self.num_classes = in_channels, tuple(strides), num_classes
        self.orientations, self.heading, self.test_cfg = orientations, heading, test_cfg
        shape = in_channels, channels, depth, num_classes + 2
        if orientations is None:
            self.tower: Any = PlainTower(*shape)
        elif orientations % 4 or orientations < 8:
            raise ValueError(f"orientations must be a multiple of 4 from 8 up, not {orientations}")
        else:
            self.tower = TurningTower(*shape, orientations)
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
        levels = (self.tower(x) for x in maps)
        return [level.to(table_dtype(level.dtype)) for level in levels]

    def loss(self, maps: Sequence[Tensor], samples: Sequence) -> dict[str, Tensor]:
        return self._losses(self(maps), samples)

    def loss_and_predict(
        self, maps: Sequence[Tensor], samples: Sequence, proposal_cfg: Any = None
    ) -> tuple[dict[str, Tensor], list[InstanceData]]:
        levels = self(maps)
        proposals = self._boxes(levels, samples, proposal_cfg or self.test_cfg, rescale=False)
        for found, sample in zip(proposals, samples, strict=True):
            if hasattr(sample.gt_instances.bboxes, "regularize_boxes"):
                found.bboxes = type(sample.gt_instances.bboxes)(found.bboxes)  # for stock samplers
        return self._losses(levels, samples), proposals

    def predict(
        self, maps: Sequence[Tensor], samples: Sequence, rescale: bool = False
    ) -> list[InstanceData]:
        return self._boxes(self(maps), samples, self.test_cfg, rescale)

    def _grids(self, levels: Sequence[Tensor], sample: Any) -> list[Grid]:
        return [
            Grid((level.shape[2], level.shape[3]), stride, sample.batch_input_shape)
            for level, stride in zip(levels, self.strides, strict=True)
        ]

    def _losses(self, levels: Sequence[Tensor], samples: Sequence) -> dict[str, Tensor]:
        grids = self._grids(levels, samples[0])
        outputs = torch.cat([level.flatten(2) for level in levels], dim=2).mT
        heat_map = torch.zeros_like(outputs[..., : self.num_classes])
        counted = torch.ones_like(heat_map)
        read, wanted, weights = [], [], []
        for image, sample in enumerate(samples):
            boxes = true_boxes(sample.gt_instances, self.heading).to(outputs.dtype)
            for cells, owners, heat, targets in self._assign(grids, boxes):
                heat_map[image, cells, sample.gt_instances.labels[owners]] = heat
                read.append(outputs[image, cells, self.num_classes :])
                wanted.append(targets)
                weights.append(heat)
            if len(sample.get("ignored_instances", ())):
                for cells, *_ in self._assign(grids, true_boxes(sample.ignored_instances, False)):
                    counted[image, cells] = 0
        weight = torch.cat(weights)
        total = weight.sum().clamp(min=1)
        logits = outputs[..., : self.num_classes]
        focal = quality_focal_loss_tensor_target(
            logits.reshape(-1, 1), heat_map.reshape(-1, 1), reduction="none"
        )
        # Euclidean errors, which a turn leaves alone.
        errors = (torch.cat(read) - torch.cat(wanted)).unflatten(1, (4, 2))
        size, offset, front, axis = weight @ (errors.square().sum(dim=2) + 1e-3).sqrt() / total
        losses = dict(
            loss_cls=2 * focal @ counted.maximum(heat_map.sign()).flatten() / total,
            loss_bbox=size + offset / 2 + axis / 2,
        )
        return losses | (dict(loss_heading=front / 2) if self.heading else {})

    def _assign(self, grids: Sequence[Grid], boxes: Tensor) -> Sequence[tuple[Tensor, ...]]:
        """For each level: cells among those of all levels, their boxes, heat and targets."""
        sides = boxes[:, 2:4].clamp(min=1)
        level_of = nearest_level(sides, self.strides)
        found, start = [], 0
        for level, grid in enumerate(grids):
            (here,) = torch.nonzero(level_of == level, as_tuple=True)
            cells, owners, heat = grid.claims(boxes[here])
            owners = here[owners]
            angles = boxes[owners, 4]
            axis = unit_vectors(2 * angles)
            if not self.heading:  # the long side of a square box is a matter of chance
                axis *= (2 * (sides[owners, :1] / sides[owners, 1:]).log()).clamp(max=1)
            targets = _Reading(
                log_size=(sides[owners] / (SIDE_IN_STRIDES * grid.stride)).log(),
                offset=(boxes[owners, :2] - grid.points(cells, boxes)) / grid.stride,
                front=unit_vectors(angles),
                axis=axis,
            )
            found.append((start + cells, owners, heat, torch.cat(targets, dim=1)))
            start += math.prod(grid.shape)
        return found

    @torch.no_grad()
    def _boxes(
        self, levels: Sequence[Tensor], samples: Sequence, cfg: Any, rescale: bool
    ) -> list[InstanceData]:
        candidates = []
        for level, grid in zip(levels, self._grids(levels, samples[0]), strict=True):
            logits = level[:, : self.num_classes]
            rivals = (F.max_pool2d(logits, (1 + 2 * i, 3 - 2 * i), 1, (i, 1 - i)) for i in (0, 1))
            peaks = logits.masked_fill(logits < torch.maximum(*rivals), -math.inf).flatten(1)
            best, index = peaks.topk(min(cfg.nms_pre, peaks.shape[1]))
            labels, cells = index // math.prod(grid.shape), index % math.prod(grid.shape)
            readings = (
                level[:, self.num_classes :].flatten(2).mT.take_along_dim(cells[..., None], 1)
            )
            boxes = self._decode(readings.flatten(0, 1), cells.flatten(), grid)
            candidates.append((boxes.unflatten(0, cells.shape), best.sigmoid(), labels))
        merged = (torch.cat(parts, dim=1) for parts in zip(*candidates, strict=True))
        return [
            detections(found, cfg, self.heading, sample.scale_factor if rescale else None)
            for sample, found in zip(samples, zip(*merged, strict=True), strict=True)
        ]

    def _decode(self, readings: Tensor, cells: Tensor, grid: Grid) -> Tensor:
        reading = _Reading(*readings.split(2, dim=1))
        centres = grid.points(cells, readings) + grid.stride * reading.offset
        sizes = SIDE_IN_STRIDES * grid.stride * reading.log_size.clamp(-4, 4).exp()
        angles = torch.atan2(reading.axis[:, 1], reading.axis[:, 0]) / 2
        boxes = torch.cat([centres, sizes, angles[:, None]], dim=1)
        if not self.heading:
            return boxes
        return half_turn(boxes, (reading.front * unit_vectors(angles)).sum(dim=1) < 0)
