"""RoI extraction in the frame of an oriented box."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.constants import constant
from ...ops.layout import as_image
from ..features import Consumer, Features, Kind, require_equal
from ..point_pyramid import PointPyramid
from ..rotated_boxes import to_box_frame


def _steps(rows: int, columns: int) -> Tensor:
    along, across = ((torch.arange(n).double() + 0.5) / n - 0.5 for n in (columns, rows))
    return torch.stack(torch.meshgrid(along, across, indexing="xy"), dim=2).flatten(0, 1)


def _corners() -> Tensor:
    return torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], dtype=torch.float64)


def _sample_points(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Maps (..., 5) boxes to a (..., rows x columns, 2) grid on each, with w along the rows."""
    centres, (w, h), angles = boxes[..., :2], boxes[..., 2:4].unbind(-1), boxes[..., 4]
    cos, sin, steps = angles.cos(), angles.sin(), constant(_steps, *size, like=boxes)
    # With x and y as the outer axis, these broadcasts run along the many points.
    along = torch.stack([w * cos, w * sin], dim=-1)[..., None] * steps[:, 0]
    across = torch.stack([-h * sin, h * cos], dim=-1)[..., None] * steps[:, 1]
    return (centres[..., None] + along + across).transpose(-1, -2)


def crop_rotated(images: Tensor, boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Maps (N, C, H, W) images and (N, k, 5) boxes to (N x k, C, *size), with w along the rows."""
    x, y = _sample_points(boxes, size).unbind(-1)
    grid = torch.stack([x / (images.shape[3] / 2) - 1, y / (images.shape[2] / 2) - 1], dim=-1)
    samples = F.grid_sample(images.to(grid.dtype), grid, align_corners=False)
    return samples.permute(0, 2, 3, 1).reshape(-1, *size, images.shape[1]).permute(0, 3, 1, 2)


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
        self, maps: Sequence[Tensor], rois: Tensor, image_shape: Sequence[int] | None = None
    ) -> Tensor:
        """A stock head gives no ``image_shape``; the finest map's is right to half its stride."""
        strides, maps = self.featmap_strides, maps[: self.num_inputs]
        image_shape = image_shape or [side * strides[0] for side in maps[0].shape[-2:]]
        images = (as_image(x) if x.dim() == 5 else x for x in maps)
        table = torch.cat([x.flatten(2).transpose(1, 2) for x in images], dim=1)
        # This is bilinear sampling by hand, since grid_sample takes one level at a time, and its
        # gradient is not deterministic on a GPU. Beyond its points a map is zero.
        grid = PointPyramid(maps, strides, image_shape).grids_for(rois[:, None, None, 3:5])
        places = grid.places(_sample_points(rois[:, 1:], self.out_size)[:, :, None])
        corners = places.floor() + constant(_corners, like=rois)
        cells, inside = grid.cells(corners)
        across, down = (1 - (places - corners).abs()).unbind(-1)
        rows = rois[:, :1, None].long() * table.shape[1] + cells
        values = table.flatten(0, 1).index_select(0, rows.flatten())
        values = values.view(-1, *rows.shape[1:], self.out_channels)
        found = (values * (across * down * inside)[..., None]).sum(dim=2)
        if maps[0].dim() == 5:
            vectors = torch.stack(found.chunk(2, dim=2), dim=3)
            found = torch.cat(to_box_frame(vectors, rois[:, 5:, None]).unbind(3), dim=2)
        found = found.transpose(1, 2).reshape(-1, self.out_channels, *self.out_size)
        return found.to(maps[0].dtype).contiguous()
