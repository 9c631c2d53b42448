"""Georeferenced rasters: read by windows, and their detections written as GeoJSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.formats import tiff
from ..datasets.formats.bit_depth import display_range, sample_grid, stretch
from ..datasets.formats.images import reading, with_channels
from ..errors import InputError
from ..structures.boxes import to_quads
from .predictor import Result

#: Marks a GeoJSON file as one that a later run may replace.
GEOJSON_GENERATOR = "equiplug predict"
MAX_RASTER_SIDE = 500_000
#: GDAL's default is a share of the machine's memory. This holds the strips under a row of tiles.
_CACHE_BYTES = 256 << 20
_PICTURE_SIDE = 6144
_SCAN_PIXELS = 16 << 20


def is_georeferenced(path: Path) -> bool:
    with reading(path):
        if not tiff.is_tiff(path):
            return False
        with tiff.open_page(path) as page:
            has_grid = "ModelPixelScaleTag" in page.tags or "ModelTransformationTag" in page.tags
            return page.is_geotiff and has_grid


@contextmanager
def open_raster(path: Path, grey: bool) -> Iterator["Raster"]:
    import rasterio

    with (
        tiff.open_page(path) as page,
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
        rasterio.open(path.resolve(), driver="GTiff") as dataset,
    ):
        yield Raster(path, page, dataset, grey)


class Raster:
    """Is sliced like the array that ``read_image`` would give, but reads only that window."""

    def __init__(self, path: Path, page: Any, dataset: Any, grey: bool) -> None:
        self._path, self._page, self._dataset, self._grey = path, page, dataset, grey
        self.shape = height, width = dataset.shape
        if max(self.shape) > MAX_RASTER_SIDE:
            raise InputError(
                f"{path} has {width} x {height} pixels, and the limit is {MAX_RASTER_SIDE:,} a side"
            )
        is_deep = self._read(window=((0, 1), (0, 1))).dtype != np.uint8
        self._range = display_range(self._sample(), tiff.no_data(page)) if is_deep else None

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        bounds = tuple((part.start, part.stop) for part in window)
        return with_channels(self._render(self._read(window=bounds)), self._grey)

    def picture(self) -> tuple[np.ndarray, float]:
        """The whole raster in BGR, reduced if it is large, and its scale."""
        scale = min(_PICTURE_SIDE / max(self.shape), 1)
        shape = tuple(max(round(side * scale), 1) for side in self.shape)
        return with_channels(self._render(self._read(out_shape=shape)), grey=False), scale

    def geojson(self, result: Result) -> dict:
        """A polygon for each object, in longitude and latitude as RFC 7946 asks."""
        from rasterio.warp import transform

        crs = self._dataset.crs
        if not crs or not (crs.is_projected or crs.is_geographic):
            raise InputError(f"{self._path} names no coordinate system on the Earth for GeoJSON")
        corners = to_quads(result.boxes).reshape(-1, 2)
        matrix = np.reshape(self._dataset.transform[:6], (2, 3))
        on_map = corners @ matrix[:, :2].T + matrix[:, 2]
        quads = np.transpose(transform(crs, "EPSG:4326", *on_map.T)).reshape(-1, 4, 2)
        rows = zip(quads, result.names, result.scores.tolist(), strict=True)
        features = [_feature(*row, result.heading) for row in rows]
        return dict(type="FeatureCollection", generator=GEOJSON_GENERATOR, features=features)

    def _read(self, **where: Any) -> np.ndarray:
        with reading(self._path):
            return tiff.colour_bands(self._page, self._dataset.read(**where).transpose(1, 2, 0))

    def _render(self, bands: np.ndarray) -> np.ndarray:
        return stretch(bands, *self._range) if self._range else bands

    def _sample(self) -> np.ndarray:
        """The pixels on which the range of the whole raster is chosen, in one pass over it."""
        height, width = self.shape
        rows, columns = sample_grid(height, width)
        step, parts = max(_SCAN_PIXELS // width, 1), []
        for top in range(0, height, step):
            strip = self._read(window=((top, min(top + step, height)), (0, width)))
            parts.append(strip[np.ix_(rows[rows // step == top // step] - top, columns)])
        return np.concatenate(parts)


def _feature(quad: np.ndarray, name: str, score: float, heading: bool) -> dict:
    """``quad`` is in degrees, and its first edge is the front."""
    properties = dict(label=name, score=score)
    # These are the corners in the plane that touches the Earth there: east plus i times north.
    plane = (quad - quad[0]) @ np.array([np.cos(np.radians(quad[0, 1])), 1j])
    ahead, across = plane[1] + plane[0] - plane[2] - plane[3], plane[1] - plane[0]
    if heading:
        properties["bearing"] = float((90 - np.angle(ahead, deg=True)) % 360)
    anticlockwise = [0, 1, 2, 3, 0] if (ahead.conjugate() * across).imag > 0 else [1, 0, 3, 2, 1]
    geometry = dict(type="Polygon", coordinates=[quad[anticlockwise].tolist()])
    return dict(type="Feature", geometry=geometry, properties=properties)
