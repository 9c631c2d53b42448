"""Where the points of a pyramid's maps lie in the image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

#: A pyramid level detects the objects whose mean side is about this many of its strides.
SIDE_IN_STRIDES = 4


class Grid(NamedTuple):
    """A level's grid for each of some boxes or cells. Pairs are (x, y)."""

    #: (..., 2): the first point, in the image's pixels.
    origin: Tensor
    #: (..., 1)
    stride: Tensor
    #: (..., 2): the numbers of columns and rows.
    size: Tensor
    #: (..., 1): the first point's cell.
    start: Tensor

    def points(self, places: Tensor) -> Tensor:
        """The image's (x, y) at these (..., 2) columns and rows."""
        return self.origin + self.stride * places

    def places(self, points: Tensor) -> Tensor:
        """Inverts :meth:`points`."""
        return (points - self.origin) / self.stride

    def cells(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """The cell at each whole-numbered place, and whether it is on the map. If not, it is 0."""
        inside = ((places >= 0) & (places < self.size)).all(dim=-1)
        column, row = places.long().unbind(-1)
        return (self.start[..., 0] + row * self.size[..., 0] + column) * inside, inside


class PointPyramid:
    """The points of each map are centred on the image, so a rotation by 90° maps them to points.

    A cell is an index into all the maps, flattened and joined. All levels are served at once, so no
    shape depends on which level a box has.
    """

    def __init__(
        self, maps: Sequence[Tensor], strides: Sequence[int], image_shape: Sequence[int]
    ) -> None:
        sides: Any = [side for x in maps for side in x.shape[:-3:-1]] + [*image_shape[::-1]]
        # In a traced graph the sides are tensors.
        sides = torch.stack(sides) if torch.jit.is_tracing() else torch.tensor(sides, device="cpu")
        sizes, image = sides[:-2].view(-1, 2), sides[-2:]
        counts, steps = sizes[:, :1] * sizes[:, 1:], torch.tensor(strides, device="cpu")[:, None]
        places = torch.cat([(image - steps * (sizes - 1)) / 2, steps.float()], dim=1)
        indices = torch.cat([sizes, counts.cumsum(0) - counts], dim=1)
        self._places, self._indices = (
            table.to(maps[0].device, non_blocking=True) for table in (places, indices)
        )

    def grids_for(self, sides: Tensor) -> Grid:
        """For each (..., 2) pair of w and h, the level whose stride suits it best."""
        ideal = (sides[..., :1] * sides[..., 1:]).sqrt() / SIDE_IN_STRIDES
        return self._grids((ideal / self._places[:, 2]).log().abs().argmin(dim=-1))

    def locate(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The (..., 2) point and the (..., 1) stride of each cell."""
        grid = self._grids((cells[..., None] >= self._indices[:, 2]).long().sum(dim=-1) - 1)
        index, columns = cells[..., None] - grid.start, grid.size[..., :1]
        return grid.points(torch.cat([index % columns, index // columns], dim=-1)), grid.stride

    def _grids(self, levels: Tensor) -> Grid:
        places, indices = (x[levels].split([2, 1], dim=-1) for x in (self._places, self._indices))
        return Grid(*places, *indices)
