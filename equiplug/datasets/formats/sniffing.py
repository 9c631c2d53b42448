"""Tells from a file's name and contents whether it holds labels, and in which format."""

import re
from pathlib import Path

from .files import MAX_SET_BYTES, read_bytes

_AS_COCO = "export it as COCO or YOLO"
_FROM_MAP = "convert its shapes to pixels, and save them as DOTA"
#: Each format that is not read: its suffix, a pattern in its first bytes, and what to do.
_UNSUPPORTED = {
    "CVAT's own XML": (
        ".xml",
        rb"<annotations[\s>].*<(version|meta|image|track)[\s>]",
        "in CVAT, export it as COCO, PASCAL VOC or Ultralytics YOLO Oriented Bounding Boxes",
    ),
    "LabelMe's JSON": (".json", rb'"shapes"\s*:', "convert it to COCO, with labelme2coco"),
    "Label Studio's JSON": (".json", rb'"(from_name|rectanglelabels)"\s*:', _AS_COCO),
    "VIA's JSON": (".json", rb'"(shape_attributes|_via_settings)"\s*:', "export it as COCO"),
    "Create ML's JSON": (".json", rb'"coordinates"\s*:\s*\{', _AS_COCO),
    "Supervisely's JSON": (".json", rb'"classTitle"\s*:', _AS_COCO),
    "Datumaro's JSON": (".json", rb'"(dm_format_version|label_id)"\s*:', _AS_COCO),
    "GeoJSON": (".geojson", rb"", _FROM_MAP),
    "a shapefile": (".shp", rb"", _FROM_MAP),
    "TFRecord": (".tfrecord", rb"", _AS_COCO),
    "KITTI's text": (".txt", rb"\A[A-Za-z_]+( -?[\d.]+){14,15}\s*\n", _AS_COCO),
    "a ZIP archive": (".zip", rb"", "unpack it first"),
}


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 16).replace(b"\0", b"")  # so that UTF-16 is recognised too


def unsupported_format(path: Path) -> str | None:
    """A sentence that names the file's format and the export to choose, if it is a known one."""
    for name, (suffix, pattern, advice) in _UNSUPPORTED.items():
        if path.suffix.lower() == suffix and re.search(pattern, _head(path), re.DOTALL):
            return f"{path} is {name}, which equiplug does not read: {advice}"
    return None


def is_voc(path: Path) -> bool:
    return re.search(rb"<(\w+:)?annotation[\s>/]", _head(path), re.IGNORECASE) is not None


def is_table(path: Path) -> bool:
    return re.search(rb"\b(xmin|x4)\b", _head(path), re.IGNORECASE) is not None


def is_data_yaml(path: Path) -> bool:
    return re.search(rb"(^|[^\w ]) *(names|nc)[\"' ]*:", _head(path)) is not None


def is_coco(path: Path) -> bool:
    """A damaged file must reach the reader, which says what is wrong, so this does not parse it."""
    text = read_bytes(path, MAX_SET_BYTES).replace(b"\0", b"")
    is_captions = b'"caption"' in text and b'"bbox"' not in text
    is_panoptic = b'"segments_info"' in text
    return b'"images"' in text and b'"file_name"' in text and not (is_captions or is_panoptic)
