"""Classifies small images, and predicts the angle by which they are rotated."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.checks import check_int
from .angles import AngleOffsets, angle_loss
from .heads import HeadOutput


@MODELS.register_module()
class PatchClassifier(BaseModel):
    """A backbone, any necks and a head, on the batches of ``PatchDataset``.

    It predicts a dict for each image: ``label``, ``score``, and ``angle`` if the head has vectors.

    Args:
        angle_weight: The weight of the angle's loss. With 0 angles are unsupervised, and each
            class gets the constant offset that fits the training set.
        test_rotations: Evaluation averages over this many rotations of each image, spread over a
            quarter turn. That cancels what the network has learned of the pixel grid's axes.
    """

    def __init__(
        self,
        backbone: dict,
        head: dict,
        neck: dict | list[dict] | None = None,
        angle_weight: float = 0,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
        test_rotations: int = 1,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck) if neck else nn.Sequential()
        self.head = MODELS.build(head)
        if angle_weight and not getattr(self.head, "angle_has_gradient", False):
            raise ValueError(
                f"angle_weight is {angle_weight}, but the head has no angle that can be trained. "
                "Use equiplug.VectorHead, and with op='mp' set sine_cosine=True"
            )
        if not angle_weight and getattr(self.head, "branch", None):
            raise ValueError("the head's sine_cosine branch learns nothing with angle_weight=0")
        if not angle_weight and getattr(self.head, "classifier", None):
            raise ValueError("with logits='linear' and angle_weight=0 nothing trains the angles")
        check_int(test_rotations, "test_rotations")
        self.angle_weight, self.test_rotations = angle_weight, test_rotations
        self.angles = AngleOffsets(self.head.num_classes)

    def forward(self, inputs: Tensor, mode: str = "tensor", **targets: Tensor) -> Any:
        output = self._averaged(inputs, 1 if self.training else self.test_rotations)
        if mode == "loss":
            return self._losses(output, **targets)
        return self._predictions(output) if mode == "predict" else output

    def _averaged(self, inputs: Tensor, rotations: int) -> HeadOutput:
        logits, vectors = self.head(self.neck(self.backbone(inputs)))
        for step in range(1, rotations):
            angle = step * math.pi / 2 / rotations
            cos, sin = math.cos(angle), math.sin(angle)
            back = inputs.new_tensor([[cos, sin], [-sin, cos]])
            view = self.head(self.neck(self.backbone(_rotated(inputs, back))))
            logits = logits + view.logits
            if vectors is not None:
                vectors = vectors + view.vectors @ back.T
        return HeadOutput(logits / rotations, None if vectors is None else vectors / rotations)

    def _losses(self, output: HeadOutput, label: Tensor, angle: Tensor, period: Tensor) -> dict:
        losses = dict(loss_class=F.cross_entropy(output.logits, label))
        if output.vectors is not None:
            vectors = _of_class(output.vectors, label)
            if self.angle_weight:
                losses["loss_angle"] = self.angle_weight * angle_loss(vectors, angle, period)
            else:
                self.angles.update(vectors, label, angle, period)
        return losses

    def _predictions(self, output: HeadOutput) -> list[dict]:
        score, label = output.logits.softmax(dim=1).max(dim=1)
        columns = dict(label=label, score=score)
        if output.vectors is not None:
            columns["angle"] = self.angles(_of_class(output.vectors, label), label)
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]


def _of_class(vectors: Tensor, labels: Tensor) -> Tensor:
    return vectors[torch.arange(len(labels), device=labels.device), labels]


def _rotated(images: Tensor, back: Tensor) -> Tensor:
    """Rotates each image about its centre. ``back`` is the matrix of the inverse rotation."""
    sides = back.new_tensor([images.shape[3], images.shape[2]])
    affine = F.pad(back * sides / sides[:, None], (0, 1)).expand(len(images), 2, 3)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, "bicubic", "border", align_corners=False)
