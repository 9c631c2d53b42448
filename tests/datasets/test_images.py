"""Image files as sensors, phones and GIS tools save them."""

import cv2
import numpy as np
import pytest
import tifffile
from mmengine.dataset import Compose
from PIL import Image, ImageOps

from equiplug.datasets.formats.bit_depth import to_uint8
from equiplug.datasets.formats.images import from_pillow, image_size, read_image
from equiplug.datasets.transforms.loading import with_image_reader
from equiplug.errors import InputError

#: Smooth, and with every level from 0 to 255.
RGB = cv2.normalize(
    cv2.resize(np.random.default_rng(0).random((5, 7, 3)), (67, 48)), None, 0, 255, cv2.NORM_MINMAX
).astype(np.uint8)
BGR = RGB[..., ::-1]
FOURTH = np.full((48, 67, 1), 40, np.uint8)
DEPTHS = {
    "10 bits": RGB.astype(np.uint16) * 4,
    "12 bits": RGB.astype(np.uint16) * 16,
    "14 bits on a pedestal": RGB.astype(np.uint16) * 3 + 7000,
    "centikelvin": RGB.astype(np.uint16) * 10 + 28500,
    "signed": RGB.astype(np.int16) * 20 - 2010,
    "celsius": RGB.astype(np.float32) / 8 - 5.01,
    "reflectance": RGB.astype(np.float32) / 255,
}


def gap(found, expected):
    assert found.shape == expected.shape
    return np.abs(found.astype(int) - expected).max()


def assert_same_scene(found):
    """Black and white may move a little, but nothing is clipped or crushed."""
    slope, offset = np.polyfit(BGR.ravel(), found.ravel(), 1)
    assert 0.8 < slope < 1.02
    assert gap(found, slope * BGR + offset) < 1.5


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_images_look_like_their_8_bit_rendering(depth, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEPTHS[depth], photometric="rgb", compression="lzw")
    assert_same_scene(read_image(tmp_path / "a.tif"))
    if DEPTHS[depth].dtype == np.uint16:
        cv2.imwrite(str(tmp_path / "a.png"), DEPTHS[depth][..., ::-1])
        assert gap(read_image(tmp_path / "a.png"), read_image(tmp_path / "a.tif")) == 0


def test_8_bits_that_were_saved_as_16_come_back():
    assert gap(to_uint8((RGB // 4).astype(np.uint16) * 257), RGB // 4) == 0


@pytest.mark.parametrize(
    ("depth", "fill", "rows", "declared"),
    [
        ("centikelvin", 60000, 1, None),  # A row of hot pixels.
        ("centikelvin", 0, 90, None),
        ("centikelvin", 65535, 90, None),
        ("centikelvin", 1234, 90, "1234"),
        ("celsius", np.nan, 90, None),
        ("celsius", -9999, 90, None),
        ("celsius", np.finfo(np.float32).min, 90, None),
    ],
)
def test_hot_pixels_and_no_data_leave_the_range_alone(depth, fill, rows, declared, tmp_path):
    scene = np.tile(DEPTHS[depth], (2, 1, 1))
    marred = np.concatenate([scene, np.full((rows, 67, 3), fill, scene.dtype)])
    tags = [("GDAL_NODATA", "s", 0, declared)] if declared else []
    tifffile.imwrite(tmp_path / "a.tif", marred, photometric="rgb", extratags=tags)
    assert_same_scene(read_image(tmp_path / "a.tif")[:48])


def test_the_rendering_commutes_with_rotations_and_rolls():
    # This is large enough for the range to be chosen on a sample.
    deep = np.random.default_rng(0).normal([900, 1000, 1200], 50, (701, 1022, 3))
    for act in (np.rot90, np.fliplr, lambda x: np.roll(x, 1, axis=2)):
        assert gap(to_uint8(act(deep)), act(to_uint8(deep))) == 0
    assert to_uint8(deep).std() > 25


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_image_stays_blank(value):
    assert np.ptp(to_uint8(np.full((5, 5), value, np.float32))) == 0


@pytest.mark.parametrize("fourth", ["unassalpha", "unspecified"])
@pytest.mark.parametrize("planar", [False, True])
def test_a_fourth_band_darkens_nothing(fourth, planar, tmp_path):
    bands = np.dstack([RGB, FOURTH])
    layout = dict(planarconfig="separate" if planar else "contig", extrasamples=[fourth])
    bands = bands.transpose(2, 0, 1) if planar else bands
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb", **layout)
    assert gap(read_image(tmp_path / "a.tif"), BGR) == 0


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        *((mode, "a.tif", {}) for mode in ("1", "L", "LA", "P", "RGBA", "CMYK")),
        ("1", "a.tif", dict(compression="group4")),
        ("YCbCr", "a.tif", dict(compression="jpeg", quality=100)),
        *((mode, "a.png", {}) for mode in ("1", "LA", "P", "RGBA")),
        ("RGB", "png-in-disguise.tif", dict(format="png")),
        ("RGB", "a.jpg", dict(exif=b"Exif\0\0damaged")),
    ],
)
def test_valid_files_are_read_as_pillow_shows_them(mode, name, options, tmp_path):
    # A TIFF's palette cannot hold transparency.
    bands = RGB if (mode, name) == ("P", "a.tif") else np.dstack([RGB, FOURTH])
    Image.fromarray(bands).convert(mode).save(tmp_path / name, **options)
    with Image.open(tmp_path / name) as image:
        shown = np.asarray(image.convert("RGB"))[..., ::-1]
        assert gap(read_image(tmp_path / name), shown) <= 1
        assert gap(from_pillow(image), shown) == 0
    assert read_image(tmp_path / name, grey=True).shape == (48, 67)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_size_and_pixels_follow_exif(suffix, orientation, tmp_path):
    path, image = tmp_path / f"a.{suffix}", Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    options = dict(quality=100, subsampling=0) if suffix == "jpg" else dict(lossless=True)
    image.save(path, exif=image.getexif(), **options)
    shown = ImageOps.exif_transpose(image)
    assert image_size(path) == shown.size
    assert gap(read_image(path), np.asarray(shown)[..., ::-1]) <= 4
    with Image.open(path) as opened:
        assert gap(from_pillow(opened), read_image(path)) <= 1


def test_further_bands_and_pages_are_named_but_overviews_are_not_pages(tmp_path):
    path = tmp_path / "a.tif"
    bands = np.dstack([RGB, FOURTH])
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")
    with pytest.raises(InputError, match=r"a\.tif has 4 bands\. Which"):
        read_image(path)
    tifffile.imwrite(path, RGB)
    tifffile.imwrite(path, RGB[::2, ::2], append=True, subfiletype=1)
    assert gap(read_image(path), BGR) == 0
    tifffile.imwrite(path, RGB, append=True)
    with pytest.raises(InputError, match=r"a\.tif has 2 pages"):
        image_size(path)
    Image.fromarray(RGB).save(tmp_path / "a.webp", append_images=[Image.fromarray(BGR)])
    with pytest.raises(InputError, match=r"a\.webp has several frames"):
        read_image(tmp_path / "a.webp")


@pytest.mark.parametrize("color_type", ["color", "grayscale"])
def test_pipelines_get_the_reader_and_the_same_8_bit_pixels(color_type, tmp_path):
    steps = [dict(type="LoadImageFromFile", color_type=color_type)]

    def load(steps, name):
        return Compose(steps)(dict(img_path=str(tmp_path / name)))["img"]

    for name in ("a.jpg", "a.png"):
        cv2.imwrite(str(tmp_path / name), BGR)
        assert gap(load(with_image_reader(steps), name), load(steps, name)) == 0
    tifffile.imwrite(tmp_path / "deep.tif", DEPTHS["12 bits"], photometric="rgb")
    assert gap(load(with_image_reader(steps), "deep.tif"), load(steps, "a.png")) <= 2
    assert gap(load(steps, "deep.tif"), load(steps, "a.png")) > 100
