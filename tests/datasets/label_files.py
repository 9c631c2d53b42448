"""Writes small labelled folders."""

import json
import math

from PIL import Image

SIZE = 160, 128
DOTA = "10 10 50 10 50 30 10 30 car 0\n"
#: The same box as DOTA's.
YOLO = "0 0.1875 0.15625 0.25 0.15625\n"
CORNERS = [[10, 10], [50, 10], [50, 30], [10, 30]]
UPRIGHT = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>50</xmax><ymax>30</ymax></bndbox>"


def make(root, files):
    """Each value is a file's text, or what JSON holds, or None for an image."""
    for name, contents in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if contents is None:
            Image.new("L", SIZE, 90).save(path)
        else:
            text = contents if isinstance(contents, str) else json.dumps(contents)
            path.write_bytes(text.encode())
    return root


def voc(*boxes, size=SIZE, name="car"):
    objects = "".join(f"<object><name>{name}</name>{box}</object>\n" for box in boxes)
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{stated}\n{objects}</annotation>"


def rotated(degrees, cx=80, cy=60, w=40, h=18):
    values = dict(cx=cx, cy=cy, w=w, h=h, angle=math.radians(degrees))
    return f"<robndbox>{''.join(f'<{k}>{v}</{k}>' for k, v in values.items())}</robndbox>"


def coco(*names, **changes):
    """The one box in each of these images."""
    box = dict(category_id=1, bbox=[10, 10, 40, 20]) | changes
    return dict(
        images=[dict(id=i, file_name=x, width=160, height=128) for i, x in enumerate(names)],
        categories=[dict(id=1, name="car")],
        annotations=[dict(box, id=i, image_id=i) for i in range(len(names))],
    )
