"""Samples features in the frame of an oriented box."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.layout import as_image
from ..features import Consumer, Features, Kind, require_equal
from ..oriented import nearest_level, to_frame


def sample_in_frames(
    x: Tensor, rois: Tensor, size: Sequence[int], stride: int, image_shape: Sequence[float]
) -> Tensor:
    """(N, C, H, W) and (n, 6) RoIs to (n, C, *size), with w along the rows.

    The map's points lie ``stride`` apart and are centred on the image; beyond them it is zero.
    """
    along, across = ((torch.arange(n).to(rois) + 0.5) / n - 0.5 for n in size[::-1])
    steps = torch.stack(torch.meshgrid(along, across, indexing="xy"), dim=2)
    boxes = rois[:, None, None, 1:]
    points = boxes[..., :2] + to_frame(steps * boxes[..., 2:4], -boxes[..., 4])
    centre, extent = (rois.new_tensor(sides[::-1]) / 2 for sides in (image_shape, x.shape[2:]))
    grid = (points - centre) / (stride * extent)
    # One pass over the images, with their RoIs stacked as rows.
    images, order = rois[:, 0].long().sort(stable=True)
    parts = [
        F.grid_sample(image.to(grid.dtype), rows.flatten(0, 1)[None], align_corners=False)[0]
        for image, rows in zip(
            x.split(1), grid[order].split(images.bincount(minlength=len(x)).tolist()), strict=True
        )
    ]
    stacked = torch.cat(parts, dim=1).unflatten(1, (len(rois), size[0])).transpose(0, 1)
    return stacked[order.argsort()].to(x.dtype)


@MODELS.register_module()
class CliffordRoIExtractor(nn.Module, Consumer):
    """Samples a pyramid in each oriented box's frame, and turns vectors by minus its angle.

    So the features do not change when image and box turn together. It takes stock scalars too.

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
        out = maps[0].new_empty(len(rois), self.out_channels, *self.out_size)
        for level, (x, stride) in enumerate(zip(maps, strides, strict=False)):
            here = rois[level_of == level]
            flat = as_image(x) if x.dim() == 5 else x
            found = sample_in_frames(flat, here, self.out_size, stride, image_shape)
            if x.dim() == 5:
                vectors = found.unflatten(1, (2, x.shape[1])).movedim(1, -1)
                found = to_frame(vectors, here[:, 5, None, None, None]).movedim(-1, 1).flatten(1, 2)
            out[level_of == level] = found.to(out.dtype)
        return out
