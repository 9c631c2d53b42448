"""Helpers for the tests that need the mm* packages."""

import torch
from mmdet.structures import DetDataSample
from mmengine import Config, init_default_scope
from mmengine.registry import MODELS
from mmengine.structures import InstanceData

from equiplug.apis.detector import Detections
from equiplug.structures.boxes import to_quads
from equiplug.symmetry.symmetries import HueShift


def build(config, changes=None, init=True):
    cfg = config if isinstance(config, Config) else Config.fromfile(config)
    cfg.merge_from_dict({f"model.{key}": value for key, value in (changes or {}).items()})
    init_default_scope(cfg.get("default_scope", "mmengine"))
    detector = MODELS.build(cfg.model)
    if init:
        detector.init_weights()
    return detector


def batch_of(images):
    """Each image with one box of class 0."""
    shape = tuple(images.shape[2:])
    meta = dict(img_shape=shape, ori_shape=shape, scale_factor=(1, 1))
    box = dict(bboxes=torch.tensor([[8.0, 6, 40, 44]]), labels=torch.tensor([0]))
    samples = [DetDataSample(metainfo=meta, gt_instances=InstanceData(**box)) for _ in images]
    return dict(inputs=list(images), data_samples=samples)


def oriented_batch(images, boxes, corners=True):
    from mmrotate.structures import QuadriBoxes, RotatedBoxes

    samples = []
    for image in images:
        rows = (
            QuadriBoxes(to_quads(boxes).reshape(-1, 8), torch.float32)
            if corners
            else RotatedBoxes(boxes, torch.float32)
        )
        truth = InstanceData(bboxes=rows, labels=torch.zeros(len(boxes), dtype=torch.long))
        shape = tuple(image.shape[1:])
        meta = dict(img_shape=shape, ori_shape=shape, scale_factor=(1, 1))
        samples.append(DetDataSample(metainfo=meta, gt_instances=truth))
    return dict(inputs=list(images), data_samples=samples)


def detections(samples):
    found = (sample.pred_instances for sample in samples)
    return [Detections(x.bboxes.numpy(), x.scores.numpy(), x.labels.numpy()) for x in found]


@torch.no_grad()
def roll_agreement(detector, images):
    """The kept and the total detections on (N, 3, H, W) images, when their channels are rolled."""

    def detect(arrays):
        inputs = torch.stack([torch.from_numpy(x).movedim(2, 0) for x in arrays])
        return detections(detector.eval().test_step(batch_of(inputs)))

    return HueShift().count_kept(detect, images.movedim(1, 3).numpy())
