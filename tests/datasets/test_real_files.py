"""Labels and images as people save them give the clean result, or an error that names the file."""

import json

import numpy as np
import pytest
from helpers import refusal
from hypothesis import given
from hypothesis import strategies as st
from mmengine import init_default_scope
from PIL import Image

from equiplug.cli import main
from equiplug.datasets.formats.coco import read_coco
from equiplug.datasets.formats.dota import read_dota
from equiplug.datasets.formats.files import read_lines
from equiplug.datasets.formats.images import read_image
from equiplug.datasets.formats.voc_xml import read_voc
from equiplug.errors import InputError
from equiplug.models import CocoFileDataset, CocoFileMetric, OrientedDataset
from equiplug.structures.boxes import to_boxes
from equiplug.structures.iou import paired_iou

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 40), np.uint8)
CORNERS = [(-2.5, 1), (20, 1), (20, 9.25), (-2.5, 9.25)]
SAVING = st.fixed_dictionaries(
    dict(encoding=st.sampled_from(["utf-8", "utf-8-sig"]), newline=st.sampled_from(["\n", "\r\n"]))
)
GAPS = st.sampled_from([" ", "\t", "  "])
NAMES = st.sampled_from(["car", "Car", "CAR"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mes données")


def read_objects(path):
    return (read_dota(path, read_lines(path)) if path.suffix == ".txt" else read_voc(path)).labels


def assert_is_the_car(labels):
    (label,) = labels
    assert label.name.lower() == "car"
    assert paired_iou(to_boxes(np.array(label.corners)), to_boxes(np.array(CORNERS))) > 0.9999


@given(saving=SAVING, gap=GAPS, name=NAMES, choices=st.lists(st.booleans(), min_size=4, max_size=4))
def test_dota(folder, saving, gap, name, choices):
    header, blank, difficulty, reverse = choices
    numbers = [str(x) for corner in CORNERS[:: 1 - 2 * reverse] for x in corner]
    lines = ["imagesource:GoogleEarth", "gsd:null"] * header + [""] * blank
    lines += [gap.join([*numbers, name, *["0"] * difficulty]), *[gap] * blank]
    (folder / "a.txt").write_text("\n".join(lines), **saving)
    assert_is_the_car(read_objects(folder / "a.txt"))


UPRIGHT = "<bndbox><xmin>-2.5</xmin><ymin>1</ymin><xmax>20</xmax><ymax>9.25</ymax></bndbox>"
TURNED = (
    "<robndbox><cx>8.75</cx><cy>5.125</cy><w>8.25</w><h>22.5</h><angle>1.570796</angle></robndbox>"
)


def xml(*objects):
    rows = "".join(f"<object>\n<name>{name}</name>{box}</object>\n" for name, box in objects)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<annotation>\n{rows}</annotation>'


@given(saving=SAVING, gap=GAPS, name=NAMES, box=st.sampled_from([UPRIGHT, TURNED]))
def test_xml(folder, saving, gap, name, box):
    text = xml((gap + name + gap, box.replace(">", f">{gap}\n")))
    (folder / "a.XML").write_text(text, **saving)
    assert_is_the_car(read_objects(folder / "a.XML"))


def coco(**changes):
    return dict(
        images=[dict(id=0, file_name="é 1.PNG", width=40, height=24)],
        categories=[dict(id=7, name="bus"), dict(id=3, name="Car")],
        annotations=[dict(id=0, image_id=0, category_id=3, bbox=[-2.5, 1, 22.5, 8.25]) | changes],
    )


@given(saving=SAVING, indent=st.sampled_from([None, 2, "\t"]))
def test_coco(folder, saving, indent):
    (folder / "a.json").write_text(json.dumps(coco(), indent=indent, ensure_ascii=False), **saving)
    contents = read_coco(folder / "a.json")
    assert contents["images"] == coco()["images"]
    assert contents["annotations"] == coco(id=1, area=22.5 * 8.25, iscrowd=0)["annotations"]


CLEAN = {
    "a.txt": "0 0 4 0 4 2 0 2 car 0",
    "a.xml": xml(("car", TURNED)),
    "a.json": json.dumps(coco()),
}


@pytest.mark.parametrize("name", CLEAN)
@given(place=st.floats(0, 1), cut=st.integers(0, 9), junk=st.binary(max_size=3))
def test_damage_is_read_or_refused_by_name(folder, name, place, cut, junk):
    text, path = CLEAN[name].encode(), folder / name
    start = int(place * len(text))
    path.write_bytes(text[:start] + junk + text[start + cut :])
    try:
        (read_coco if name == "a.json" else read_objects)(path)
    except InputError as error:
        assert str(path) in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "\n\n0 0 4 0 4 car", r"a\.txt, line 3"),
        ("a.xml", xml(("car", UPRIGHT), ("car", "")), r"a\.xml, object 2 on line 5"),
        ("a.json", '{\n"images": [,', r"a\.json.* line 2"),
        ("a.json", json.dumps(coco(category_id=9)), r"a\.json, annotation 1: no entry has its cat"),
        ("a.json", json.dumps(coco(bbox=[0, 0, -1, 1])), r"a\.json, annotation 1: bbox"),
    ],
)
def test_errors_give_the_place(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        (read_coco if name == "a.json" else read_objects)(tmp_path / name)


def coco_dataset(root, **settings):
    init_default_scope("mmdet")
    return CocoFileDataset(
        data_root=str(root),
        ann_file="a.json",
        data_prefix=dict(img=""),
        pipeline=[dict(type="LoadImageFromFile")],
        serialize_data=False,
        **settings,
    )


def test_coco_classes_follow_the_config_and_none_vanishes(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(coco()), encoding="utf-8-sig")
    Image.fromarray(PIXELS).save(tmp_path / "é 1.PNG")
    dataset = coco_dataset(tmp_path, metainfo=dict(classes=("car", "bus")))
    assert dataset[0]["instances"][0]["bbox_label"] == 0
    metric = CocoFileMetric(str(tmp_path / "a.json"), classwise=True)
    metric.dataset_meta = dict(classes=("bus", "car"))
    found = dict(img_id=0, bboxes=np.array([[-2.5, 1, 20, 9.25]]), scores=[0.9], labels=[1])
    assert metric.compute_metrics([({}, found)])["Car_precision"] == 1
    with pytest.raises(InputError, match="has the class 'Car'"):
        coco_dataset(tmp_path, metainfo=dict(classes=("bus",)))
    assert not coco_dataset(tmp_path, metainfo=dict(classes=("bus",)), skip=["car"])[0]["instances"]
    Image.fromarray(PIXELS.T).save(tmp_path / "é 1.PNG")
    with pytest.raises(InputError, match=r"é 1\.PNG is shown at 24 x 40"):
        coco_dataset(tmp_path, metainfo=dict(classes=("car", "bus")))


def sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(path, exif=exif, quality=100)


IMAGES = {
    "grey.png": lambda path: Image.fromarray(PIXELS).save(path),
    "rgba.png": lambda path: Image.fromarray(PIXELS).convert("RGBA").save(path),
    "paletted.png": lambda path: Image.fromarray(PIXELS).convert("P").save(path),
    "16 bits.png": lambda path: Image.fromarray(PIXELS.astype(np.uint16) * 257).save(path),
    "16 bits.tif": lambda path: Image.fromarray(PIXELS.astype(np.uint16) * 257).save(path),
    "été.JPG": lambda path: Image.fromarray(PIXELS).save(path, quality=100),
    "sideways.jpg": sideways,
}


def oriented_dataset(root, color_type="color"):
    return OrientedDataset(
        data_root=str(root),
        ann_file="labels",
        data_prefix=dict(img_path=""),
        metainfo=dict(classes=("car",)),
        pipeline=[dict(type="mmcv.LoadImageFromFile", color_type=color_type)],
        serialize_data=False,
    )


@pytest.mark.parametrize("name", IMAGES)
def test_images(name, tmp_path):
    path = tmp_path / name
    IMAGES[name](path)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / f"{path.stem}.xml").write_text(xml())
    loaded = (oriented_dataset(tmp_path, kind)[0]["img"] for kind in ("color", "grayscale"))
    for pixels in (read_image(path), *loaded):
        assert np.abs(np.atleast_3d(pixels) - PIXELS[..., None].astype(int)).max() <= 2

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    for load in (lambda: read_image(path), lambda: oriented_dataset(tmp_path)[0]):
        with pytest.raises(InputError, match=f"{name} is not a readable image"):
            load()


def test_inspect(tmp_path, capsys):
    car = "0 0 4 0 4 2 0 2 car\n"
    files = {
        "dota/labelTxt/a.txt": 2 * car + car.upper() + car.replace("car", "carr"),
        "dota/labelTxt/empty.txt": "",
        "dota/labelTxt/lost.txt": car,
        "voc/Annotations/b.xml": xml(("bus", UPRIGHT)),
        "coco/labels.json": json.dumps(coco()),
        "notes.txt": "not labels",
    }
    pictures = "dota/images/a.png", "dota/images/empty.png", "voc/JPEGImages/b.JPG", "coco/é 1.PNG"
    for name in (*files, *pictures, "stray.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if name in files:
            (tmp_path / name).write_text(files[name])
        else:
            Image.fromarray(PIXELS).save(tmp_path / name)
    main(["data", "inspect", str(tmp_path), "--json"])
    assert json.loads(capsys.readouterr().out) == dict(images=4, boxes=dict(bus=1, Car=4, carr=1))
    main(["data", "inspect", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "1  carr  (is it 'Car'?)" in printed
    for skipped in ("labels without an image", "images without labels", "other files"):
        assert f"Skipped {skipped} (1)" in printed
    assert "holds no DOTA" in refusal(capsys, "data", "inspect", tmp_path / "dota/images")
