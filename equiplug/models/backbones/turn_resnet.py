"""A ResNet lifted to rotations by 90 degrees, with any plain ResNet's weights."""

from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor

from ...nn import turn_image
from ...nn.plain import use_winograd
from ...ops.checks import check_tensor
from ..features import Kind, RotationBackbone
from .lifted_resnet import LiftedResNet


@MODELS.register_module()
class TurnResNet(LiftedResNet, RotationBackbone):
    """MMDetection's ``ResNet`` on all four rotations of the image, with its arguments and weights.

    (N, 3, H, W) or grey (N, 1, H, W) to (N, C, 4, H', W') maps. Slice g is the plain network on the
    image rotated by -g, rotated back. So rotating the image by 90 degrees rotates the grids and
    rolls G, at any image size. ``CliffordPoolNeck`` makes vectors of the maps.
    """

    def __init__(self, depth: int, **kwargs: Any) -> None:
        super().__init__(depth, **kwargs)
        use_winograd(self)
        self.in_channels = kwargs.get("in_channels", 3)
        self.produces = self.features(Kind.ORIENTATIONS, 4)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        check_tensor(images, "images", "N", "C", "H", "W")
        # A ResNet's grid starts on the first pixel. With sides of one or two more than a multiple
        # of the stride it ends on the last too, so the slices' grids agree to within a pixel.
        stride = self.produces.strides[-1]
        top, left = ((2 - side) % stride // 2 for side in images.shape[2:])
        images = F.pad(images, [left, left, top, top])
        if images.shape[1] == 1:
            images = images.expand(-1, self.in_channels, -1, -1)
        slices = {}
        for g in (0, 1):  # opposite rotations have one shape, and share a batch
            pair = torch.cat([turn_image(images, -g), turn_image(images, -g - 2)])
            maps = super().forward(pair.contiguous(memory_format=torch.channels_last))
            slices[g], slices[g + 2] = zip(*(x.chunk(2) for x in maps), strict=True)
        return tuple(
            torch.stack([turn_image(slices[g][i], g) for g in range(4)], dim=2)
            for i in range(len(slices[0]))
        )
