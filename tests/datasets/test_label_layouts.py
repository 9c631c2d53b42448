"""Folders are read as tools and people lay them out."""

import subprocess
import sys
from pathlib import Path

import pytest
from label_files import DOTA, UPRIGHT, YOLO, coco, make, voc

from equiplug.datasets.formats import folder as folder_module
from equiplug.datasets.formats.folder import read_folder
from equiplug.errors import InputError

XML = voc(UPRIGHT)
ULTRALYTICS = {
    "images/train/a.jpg": None,
    "images/val/b.jpg": None,
    "labels/train/a.txt": YOLO,
    "labels/val/b.txt": YOLO,
    "labels/train.cache": "",
}
ROBOFLOW = {
    "train/images/a.jpg": None,
    "valid/images/b.jpg": None,
    "train/labels/a.txt": YOLO,
    "valid/labels/b.txt": YOLO,
    "README.roboflow.txt": "Exported",
}
FLAT = {"images/a.jpg": None, "images/b.jpg": None, "labels/a.txt": YOLO, "labels/b.txt": YOLO}
VOC = {
    "JPEGImages/a.jpg": None,
    "JPEGImages/b.jpg": None,
    "Annotations/a.xml": XML,
    "Annotations/b.xml": XML,
}


def data_yaml(train, val, more=""):
    return {"data.yaml": f"train: {train}\nval: {val}\nnames:\n  0: car\n{more}"}


def roboflow_coco(name):
    classes = [dict(id=0, name="vehicles"), dict(id=1, name="car", supercategory="vehicles")]
    return coco(name) | dict(categories=classes)


LAYOUTS = {
    "Ultralytics": ULTRALYTICS | data_yaml("images/train", "images/val"),
    "a path that has moved": ULTRALYTICS | data_yaml("images/train", "images/val", "path: ../x"),
    "another machine": ROBOFLOW | data_yaml("/gone/x/train/images", r"C:\x\valid\images"),
    "Roboflow": ROBOFLOW | data_yaml("../train/images", "../valid/images", "test: ../test/images"),
    "YOLO lists": FLAT
    | data_yaml("[one.txt]", "two.txt")
    | {"one.txt": "./images/a.jpg", "two.txt": "/gone/images/b.jpg"},
    "YOLO without yaml": ULTRALYTICS | {"labels/train/classes.txt": "car\n"},
    "Darknet": {
        "obj.names": "car",
        "train.txt": "data/obj/a.jpg",
        "valid.txt": "data/obj/b.jpg",
        **{f"obj/{stem}.jpg": None for stem in "ab"},
        **{f"obj/{stem}.txt": YOLO for stem in "ab"},
    },
    "DOTA": {
        "train/images/a.png": None,
        "Val/images/b.PNG": None,
        "train/annfiles/a.txt": DOTA,
        "train/annfiles/classes.txt": "car\n",
        "Val/labelTxt/b.TXT": DOTA,
    },
    "VOC": VOC
    | {
        "ImageSets/Main/train.txt": "a",
        "ImageSets/Main/val.txt": "b",
        "ImageSets/Main/trainval.txt": "a\nb",
        "ImageSets/Main/car_train.txt": "b 1",
        "ImageSets/Segmentation/train.txt": "b",
        "SegmentationClass/a.png": None,
    },
    "trainval": VOC | {"splits/trainval.txt": "a\nb", "splits/val.txt": "b"},
    "only val is stated": VOC | {"val.txt": "b"},
    "folders of any name": {
        "train/pics/a.jpg": None,
        "val/pics/b.jpg": None,
        "train/xmls/A.xml": XML,
        "val/xmls/b.jpg.xml": XML,
    },
    "COCO": {
        "train2017/a.jpg": None,
        "val2017/b.jpg": None,
        "val2017/a.jpg": None,
        "annotations/instances_train2017.json": coco("a.jpg"),
        "annotations/instances_val2017.json": coco("b.jpg"),
        "annotations/person_keypoints_val2017.json": coco("b.jpg"),
        "annotations/captions_val2017.json": dict(
            images=coco("b.jpg")["images"], annotations=[dict(id=1, image_id=0, caption="a car")]
        ),
    },
    "Roboflow's COCO": {
        "train/a.jpg": None,
        "valid/b.jpg": None,
        "train/_annotations.coco.json": roboflow_coco("a.jpg"),
        "valid/_annotations.coco.json": roboflow_coco("b.jpg"),
    },
    "the same labels twice": VOC | {"labels/a.txt": YOLO, "train.txt": "a", "val.txt": "b"},
}


def stems(folder):
    return {name: [image.path.stem for image in split] for name, split in folder.splits.items()}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(files, tmp_path):
    make(tmp_path, files)
    for root in [tmp_path, *tmp_path.glob("data.yaml")]:
        folder = read_folder(root)
        assert stems(folder) == dict(train=["a"], val=["b"])
        assert folder.classes == ("car",)
        assert [image.upright_boxes().tolist() for image in folder.images] == [
            [[10, 10, 50, 30]]
        ] * 2


def test_a_data_yaml_may_point_anywhere(tmp_path, monkeypatch):
    data = make(tmp_path / "data", ULTRALYTICS)
    make(data, data_yaml(data / "images/train", data / "images/val"))
    make(tmp_path / "project", data_yaml("images/train", "images/val", "path: ../data"))
    monkeypatch.chdir(tmp_path)
    for root in ("data", "data/../data", "project", "project/data.yaml"):
        folder = read_folder(Path(root))
        assert (len(folder.images), stems(folder)) == (2, dict(train=["a"], val=["b"]))
    make(data, data_yaml("images/trian", "images/val"))
    with pytest.raises(InputError, match="'images/trian' for train, which does not exist"):
        read_folder(data)


def test_each_folder_of_labelimg_has_its_own_classes(tmp_path):
    lists = {"labels/train/classes.txt": "car\nbus", "labels/val/classes.txt": "bus\ncar"}
    folder = read_folder(make(tmp_path, ULTRALYTICS | lists))
    assert [image.names for image in folder.images] == [("car",), ("bus",)]


def test_an_image_may_have_the_name_of_a_list(tmp_path):
    files = {"images/classes.jpg": None, "labels/classes.txt": YOLO}
    folder = read_folder(make(tmp_path, files | {"images/val.jpg": None, "labels/val.txt": YOLO}))
    assert [image.names for image in folder.images] == [("0",), ("0",)]


def test_no_image_is_in_both_train_and_val(tmp_path):
    folder = read_folder(make(tmp_path, FLAT | data_yaml("images", "images")))
    assert stems(folder) == dict(train=["a", "b"])
    assert len(folder.skipped["val images that are also in train"]) == 2


def test_a_missing_label_file_means_background_only_among_yolo_labels(tmp_path):
    extra = dict.fromkeys(["images/train/empty.jpg", "images/test/new.jpg", "preview.jpg"])
    folder = read_folder(make(tmp_path / "yolo", ULTRALYTICS | extra))
    assert stems(folder) == dict(train=["a", "empty"], val=["b"])
    assert folder.splits["train"][1].quads.shape == (0, 4, 2)
    assert len(folder.skipped["images without labels"]) == 2
    folder = read_folder(make(tmp_path / "voc", VOC | {"JPEGImages/c.jpg": None}))
    assert len(folder.images) == 2
    assert folder.skipped == {"images without labels": [f"{tmp_path}/voc/JPEGImages/c.jpg"]}


def test_labels_never_go_to_a_namesake_in_another_split(tmp_path):
    files = {"train/b.jpg": None, "val/c.jpg": None, "val.json": coco("b.jpg", "c.jpg")}
    folder = read_folder(make(tmp_path, files))
    assert [image.path.name for image in folder.images] == ["c.jpg"]
    assert folder.skipped["labels without an image"] == [f"{tmp_path}/val.json: b.jpg"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (VOC | {"labels/a.txt": "0 0.5 0.5 0.2 0.2"}, r"a\.xml and .*a\.txt give .* different"),
        (VOC | {"JPEGImages/a.png": None}, "two files for one name"),
        ({"Annotations/a.xml": XML}, r"a\.xml has no image"),
        ({"a.jpg": None}, "holds no DOTA"),
    ],
)
def test_doubtful_folders_are_refused(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_folder(make(tmp_path, files))


def test_a_large_folder_is_read_again_only_after_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_module, "_FILES_TO_CACHE", 2)
    first = read_folder(make(tmp_path, FLAT))
    assert read_folder(tmp_path) is first
    make(tmp_path, {"labels/a.txt": 2 * YOLO})
    assert len(read_folder(tmp_path).images[0].names) == 2


def test_reading_and_writing_labels_needs_no_torch():
    modules = "formats.folder", "formats.writers", "holdout", "inspection"
    code = "import sys; sys.modules.update(dict.fromkeys(['torch', 'mmcv', 'mmengine']))"
    code += "".join(f"; import equiplug.datasets.{name}" for name in modules)
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
