"""The heads of each kind of detector, from feature maps to final boxes, in a form that traces.

Each function takes the model, its input batch of one, the image's size in that batch, the scale
factor, and the score thresholds of the first and last stage. No count of boxes is capped.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmdet.models import FasterRCNN, SingleRoIExtractor, StandardRoIHead
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import DeltaXYWHBBoxCoder, delta2bbox
from torch import Tensor
from torchvision.ops import nms, roi_align  # type: ignore[import-untyped]

from ...models import CliffordRoIHead, CliffordRPNHead, ColorRPNHead
from ...models.detectors.clifford_rcnn import Pyramid
from ...models.postprocessing import large_enough, nms_groups
from ...models.roi_heads.clifford_roi_head import CHUNK
from ...models.rotated_boxes import regularise
from .nms import traced_nms_rotated
from .tracing import loop, map_chunks

Found = Sequence[Tensor]  # boxes, scores and labels


def heads_of(model: Any) -> list[Any]:
    """The dense head, and the RoI head if there is one."""
    names = ("rpn_head", "roi_head") if hasattr(model, "rpn_head") else ("bbox_head",)
    return [getattr(model, name) for name in names if hasattr(model, name)]


def stages_of(model: Any) -> Callable | None:
    """The function that traces this model's heads, if there is one."""
    heads = heads_of(model)
    # Without a threshold only a cap bounds a stage's boxes, and a cap would drop objects.
    if not all("score_thr" in (getattr(head, "test_cfg", None) or {}) for head in heads):
        return None
    kinds = [type(head) for head in heads]
    if kinds in ([CliffordRPNHead], [CliffordRPNHead, CliffordRoIHead]):
        return _oriented
    if type(model) is not FasterRCNN or kinds != [ColorRPNHead, StandardRoIHead]:
        return None
    rpn, roi = heads
    is_plain = (
        type(roi.bbox_roi_extractor) is SingleRoIExtractor
        and not (roi.with_shared_head or roi.with_mask)
        and {type(rpn.bbox_coder), type(roi.bbox_head.bbox_coder)} == {DeltaXYWHBBoxCoder}
        and {head.test_cfg.nms.get("type", "nms") for head in heads} == {"nms"}
    )
    return _upright if is_plain else None


def _take(found: Found, index: Tensor) -> list[Tensor]:
    rows = torch.nonzero(index)[:, 0] if index.dtype == torch.bool else index
    return [values[rows] for values in found]


def _as_rois(boxes: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(boxes[:, :1]), boxes], dim=1)


def _oriented_nms(head: Any, found: Found) -> list[Tensor]:
    boxes, scores, labels = found = _take(found, large_enough(found[0], head.test_cfg))
    groups, threshold = nms_groups(labels, head.test_cfg), head.test_cfg.nms.iou_threshold
    boxes, scores, labels = _take(found, traced_nms_rotated(boxes, scores, groups, threshold))
    return [regularise(boxes, head.heading), scores, labels]


def _over(scores: Tensor, threshold: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, values and columns of the scores that beat the threshold."""
    rows, labels = torch.nonzero(scores > threshold).unbind(dim=1)
    return rows, scores[rows, labels], labels


def _oriented(model: Any, batch: Tensor, _: Tensor, scale: Tensor, *thresholds: Tensor) -> Found:
    rpn, *rest = heads_of(model)
    maps = model.extract_feat(batch)
    settings = dict(rpn.test_cfg, score_thr=thresholds[0], nms_pre=-1)
    candidates = rpn.candidates(rpn(maps), batch.shape[2:], settings)
    found: Found = _oriented_nms(rpn, [values[0] for values in candidates])
    if not rest:
        return regularise(found[0], rpn.heading, scale), *found[1:]
    (head,) = rest

    def refine(rows: Tensor, boxes: Tensor, priors: Tensor, index: Tensor, *context: Tensor) -> Any:
        threshold, batch, *maps = context
        inputs = boxes[rows][None], priors[rows][None], batch.shape[2:], index
        scores, boxes = (x[0] for x in head.refine(Pyramid(maps, batch), *inputs))
        # Before the last pass, a box competes with its best score alone.
        is_best, is_last = scores == scores.amax(dim=1, keepdim=True), index == passes - 1
        rows, scores, labels = _over(scores * (is_best | is_last).float(), threshold)
        return boxes[rows], scores, labels * is_last.long()

    def one_pass(
        index: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor, *context: Any
    ) -> Any:
        empty, inputs = (boxes[:0], scores[:0], labels[:0]), [boxes, scores, index, *context]
        refined = map_chunks(refine, boxes.shape[0], CHUNK, empty, inputs)  # type: ignore[arg-type]
        return index >= 0, *_oriented_nms(head, refined)

    passes = head.test_cfg.get("passes", 1)
    found = loop(one_pass, torch.tensor(passes), found, [thresholds[1], batch, *maps])
    return regularise(found[0], rpn.heading, scale), *found[1:]


def _decode(coder: Any, priors: Tensor, deltas: Tensor, size: Tensor) -> Tensor:
    """The coder's own ``decode`` would fix the size of the image."""
    clamp = dict(add_ctr_clamp=coder.add_ctr_clamp, ctr_clamp=coder.ctr_clamp)
    boxes = delta2bbox(priors, deltas, coder.means, coder.stds, **clamp)
    return boxes.clamp(min=0).minimum(torch.cat([size, size])) if coder.clip_border else boxes


def _upright_nms(head: Any, found: Found, size: Tensor) -> list[Tensor]:
    boxes, scores, labels = found
    offsets = nms_groups(labels, head.test_cfg)[:, None].float() * (size.max() + 1)
    return _take(found, nms(boxes + offsets, scores, head.test_cfg.nms.iou_threshold))


def _proposals(rpn: Any, maps: Sequence[Tensor], size: Tensor, threshold: Tensor) -> Found:
    """As in MMDetection, NMS treats each level as a class."""
    logits, deltas = (
        [level[0].permute(1, 2, 0).reshape(-1, width) for level in levels]
        for levels, width in zip(rpn(maps), [rpn.cls_out_channels, 4], strict=True)
    )
    anchors = rpn.prior_generator.grid_priors([x.shape[-2:] for x in maps], device="cpu")
    boxes = _decode(rpn.bbox_coder, torch.cat(anchors), torch.cat(deltas), size)
    scores = torch.cat([x.sigmoid() if rpn.use_sigmoid_cls else x.softmax(1) for x in logits])[:, 0]
    levels = torch.cat([torch.zeros_like(x[:, 0]).long() + i for i, x in enumerate(logits)])
    sides = (boxes[:, 2:] - boxes[:, :2]).amin(dim=1)
    wanted = (scores > threshold) & (sides > rpn.test_cfg.get("min_bbox_size", -1))
    return _upright_nms(rpn, _take([boxes, scores, levels], wanted), size)


def _roi_features(extractor: Any, maps: Sequence[Tensor], rois: Tensor) -> Tensor:
    """The extractor's own ``forward`` would drop the levels that the example leaves unused."""
    level_of = extractor.map_roi_levels(rois, extractor.num_inputs)
    rows = [torch.nonzero(level_of == level)[:, 0] for level in range(extractor.num_inputs)]
    parts = [
        roi_align(x, rois[here], op.output_size, op.spatial_scale, op.sampling_ratio, op.aligned)
        for x, here, op in zip(maps, rows, extractor.roi_layers, strict=False)
    ]
    return torch.cat(parts)[torch.cat(rows).argsort()]


def _upright(model: Any, batch: Tensor, size: Tensor, scale: Tensor, *thresholds: Tensor) -> Found:
    rpn, roi = heads_of(model)
    head, maps = roi.bbox_head, model.extract_feat(batch)
    proposals = _proposals(rpn, maps, size, thresholds[0])
    per_roi = 1 if head.reg_class_agnostic else head.num_classes

    def refine(rows: Tensor, boxes: Tensor, size: Tensor, threshold: Tensor, *maps: Tensor) -> Any:
        logits, deltas = head(_roi_features(roi.bbox_roi_extractor, maps, _as_rois(boxes[rows])))
        priors = boxes[rows].repeat(1, per_roi).reshape(-1, 4)
        boxes = _decode(head.bbox_coder, priors, deltas.reshape(-1, 4), size)
        rows, scores, labels = _over(logits.softmax(dim=1)[:, :-1], threshold)
        return boxes[rows * per_roi + labels % per_roi], scores, labels

    empty, context = [x[:0] for x in proposals], [proposals[0], size, thresholds[1], *maps]
    found = map_chunks(refine, proposals[0].shape[0], CHUNK, empty, context)  # type: ignore[arg-type]
    boxes, scores, labels = _upright_nms(roi, found, size)
    return boxes / torch.cat([scale, scale]), scores, labels
