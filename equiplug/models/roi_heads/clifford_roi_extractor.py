"""RoI extraction in the frame of an oriented box."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.layout import as_image, split_axis
from ..features import Consumer, Features, Kind, require_equal
from ..rotated_boxes import nearest_level, to_box_frame


def roi_align_rotated(
    x: Tensor, rois: Tensor, size: Sequence[int], stride: int, image_shape: Sequence[float]
) -> Tensor:
    """(N, C, H, W) and (n, 6) RoIs to (n, C, *size), with w along the rows.

    The map's points lie ``stride`` apart and are centred on the image; beyond them it is zero.
    """
    along, across = ((torch.arange(n).to(rois) + 0.5) / n - 0.5 for n in size[::-1])
    steps = torch.stack(torch.meshgrid(along, across, indexing="xy"), dim=2).flatten(0, 1)
    boxes = rois[:, None, 1:]
    points = boxes[..., :2] + to_box_frame(steps * boxes[..., 2:4], -boxes[..., 4])
    grid_x = (points[..., 0] - image_shape[1] / 2) / (stride * x.shape[3] / 2)
    grid_y = (points[..., 1] - image_shape[0] / 2) / (stride * x.shape[2] / 2)
    grid = torch.stack([grid_x, grid_y], dim=2)
    # Each image is sampled once, with a row of the grid for each of its RoIs.
    rows = [torch.nonzero(rois[:, 0] == index)[:, 0] for index in range(len(x))]
    parts = [
        F.grid_sample(image.to(grid.dtype), grid[here][None], align_corners=False)[0]
        for image, here in zip(x.split(1), rows, strict=True)
    ]
    samples = torch.cat(parts, dim=1).transpose(0, 1)[torch.cat(rows).argsort()]
    return split_axis(samples, 2, *size).to(x.dtype)


@MODELS.register_module()
class CliffordRoIExtractor(nn.Module, Consumer):
    """Samples a pyramid in each oriented box's frame, and rotates vectors by minus its angle.

    So the features do not change when image and box rotate together. It takes stock scalars too.

    Args:
        out_channels: Twice the channels of vector fields, or the channels of scalars.
        featmap_strides: Of the maps that it reads. A box reads the one on which its mean side is
            nearest to four points.
        out_size: Samples across the box, and along it.
    """

    def __init__(
        self, out_channels: int, featmap_strides: Sequence[int], out_size: Sequence[int] = (7, 7)
    ) -> None:
        super().__init__()
        self.out_channels, self.featmap_strides = out_channels, tuple(featmap_strides)
        self.out_size, self.num_inputs = tuple(out_size), len(featmap_strides)

    def accept(self, features: Features) -> Features:
        features.require(self, Kind.VECTORS, Kind.SCALARS)
        for channels in features.channels[: self.num_inputs]:
            require_equal(self, "out_channels", self.out_channels, channels * features.components)
        if features.strides:
            incoming = features.strides[: self.num_inputs]
            require_equal(self, "featmap_strides", self.featmap_strides, incoming)
        return Features()

    def forward(
        self, maps: Sequence[Tensor], rois: Tensor, image_shape: Sequence[float] | None = None
    ) -> Tensor:
        """A stock head gives no ``image_shape``; the finest map's is right to half its stride."""
        strides = self.featmap_strides
        image_shape = image_shape or [side * strides[0] for side in maps[0].shape[-2:]]
        level_of = nearest_level(rois[:, 3:5], strides)
        rows = [torch.nonzero(level_of == level)[:, 0] for level in range(len(strides))]
        parts = []
        for x, stride, here in zip(maps, strides, rows, strict=False):
            flat = as_image(x) if x.dim() == 5 else x
            found = roi_align_rotated(flat, rois[here], self.out_size, stride, image_shape)
            if x.dim() == 5:
                vectors = torch.stack(found.split(self.out_channels // 2, dim=1), dim=4)
                rotated = to_box_frame(vectors, rois[here][:, 5, None, None, None])
                found = torch.cat(rotated.unbind(4), dim=1)
            parts.append(found.to(maps[0].dtype))
        return torch.cat(parts)[torch.cat(rows).argsort()]
