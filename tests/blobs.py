"""A detector whose right answer is known, for testing all that happens around a network."""

import cv2
import numpy as np
import torch
from mmengine import Config
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from mmengine.structures import InstanceData

#: Like a trained network, it finds objects only at about the size that it knows.
SIDES = range(7, 15)


@MODELS.register_module()
class BlobDetector(BaseModel):
    """Finds bright squares. Like a stock RPN, it spends several proposals on each."""

    def __init__(self, test_cfg, oriented, with_masks=False):
        super().__init__(dict(type="mmdet.DetDataPreprocessor"))
        self.backbone, self.rpn_head = torch.nn.Conv2d(3, 1, 1), torch.nn.Identity()
        self.rpn_head.test_cfg, self.test_cfg, self.oriented = test_cfg.rpn, test_cfg, oriented
        if with_masks:
            self.mask_head = torch.nn.Identity()

    def extract_feat(self, images):
        return (self.backbone(images),)

    def forward(self, inputs, data_samples, mode):
        (image,), (sample,) = inputs, data_samples
        bright = (image.mean(dim=0) > 160).numpy().astype(np.uint8)
        rows = [row for row in cv2.connectedComponentsWithStats(bright)[2][1:] if row[2] in SIDES]
        proposals = self.rpn_head.test_cfg
        cap = min(
            proposals.nms_pre // 30, proposals.max_per_img // 8, self.test_cfg.rcnn.max_per_img
        )
        x, y, w, h, _ = torch.tensor(np.reshape(rows[:cap], (-1, 5))).T / sample.scale_factor[0]
        boxes = (x + w / 2, y + h / 2, w, h, 0 * x) if self.oriented else (x, y, x + w, y + h)
        sample.pred_instances = InstanceData(
            bboxes=torch.stack(boxes, dim=1).float(),
            scores=0.9 + 0 * x.float(),
            labels=0 * x.long(),
        )
        return data_samples


def blob_config(oriented=True, resize=None, metainfo=(), **model):
    nms = dict(iou_threshold=0.5)
    test_cfg = dict(
        rpn=dict(nms_pre=400, max_per_img=100, nms=nms),
        rcnn=dict(score_thr=0.05, max_per_img=10, nms=nms),
    )
    resize = dict(type="mmdet.Resize", **(resize or dict(scale_factor=1.0)), keep_ratio=True)
    pipeline = [dict(type="LoadImageFromFile"), resize, dict(type="mmdet.PackDetInputs")]
    dataset = dict(pipeline=pipeline, metainfo=dict(metainfo, classes=("small car",)))
    return Config(
        dict(
            default_scope="mmrotate" if oriented else "mmdet",
            model=dict(type="BlobDetector", test_cfg=test_cfg, oriented=oriented, **model),
            test_dataloader=dict(dataset=dataset),
        )
    )


def squares(rows, columns, side=10):
    """A grey BGR image with a grid of squares, and their centres."""
    cell = np.zeros((4 * side, 4 * side, 3), np.uint8) + np.linspace(20, 90, 4 * side)[
        :, None
    ].astype(np.uint8)
    cell[side : 2 * side, side : 2 * side] = 230
    centres = [(4 * x + 1.5, 4 * y + 1.5) for x in range(columns) for y in range(rows)]
    return np.tile(cell, (rows, columns, 1)), side * np.array(centres)
