"""The data sets read any format, and a heading is trained only on labels that hold one."""

import io
import json
import math

import numpy as np
import pytest
import torch
from helpers import ROOT, refusal
from label_files import DOTA, UPRIGHT, YOLO, coco, make, rotated, voc
from mmengine import Config, init_default_scope
from mmengine.dataset import ConcatDataset, RepeatDataset
from mmengine.registry import DATASETS
from PIL import Image

from equiplug.cli import main
from equiplug.datasets.oriented_dataset import check_heading_labels
from equiplug.errors import InputError
from equiplug.models import CocoFileDataset, CocoFileMetric, OrientedDataset, UprightDataset
from equiplug.structures.boxes import to_boxes

FORMATS = {
    "DOTA": ("labels", {"labels/a.txt": DOTA}),
    "YOLO": ("labels", {"labels/a.txt": YOLO, "data.yaml": "names: [car]"}),
    "YOLO without names": ("labels", {"labels/a.txt": "1" + YOLO[1:]}),
    "VOC": ("labels", {"labels/a.xml": voc(UPRIGHT)}),
    "COCO": ("a.json", {"a.json": coco("a.png")}),
    "CSV": ("a.csv", {"a.csv": "filename,class,xmin,ymin,xmax,ymax\na.png,car,10,10,50,30"}),
}
BOXES = {OrientedDataset: [10, 10, 50, 10, 50, 30, 10, 30], UprightDataset: [10, 10, 50, 30]}


@pytest.fixture(autouse=True)
def no_garbage_collection(monkeypatch):
    """mmengine collects garbage for each data set, which takes longer than these tests do."""
    monkeypatch.setattr("gc.collect", lambda: 0)


@pytest.mark.parametrize("kind", BOXES)
@pytest.mark.parametrize("format", FORMATS)
def test_each_data_set_reads_each_format(kind, format, tmp_path):
    labels, files = FORMATS[format]
    make(tmp_path, files | {"images/a.png": None, "mine.lst": "images/a.png\r\n"})
    for source in (
        dict(split="all"),
        dict(image_list="mine.lst"),
        dict(ann_file=labels, data_prefix=dict(img_path="images")),
    ):
        dataset = kind(data_root=str(tmp_path), metainfo=dict(classes=("bus", "Car")), **source)
        assert len(dataset) == 1
        assert dataset[0]["instances"] == [dict(bbox=BOXES[kind], bbox_label=1, ignore_flag=0)]


@pytest.fixture
def splits(tmp_path):
    difficult = voc(UPRIGHT, UPRIGHT + "<difficult>1</difficult>", name="bus")
    files = {"train/a.xml": voc(UPRIGHT), "train/b.xml": voc(), "val/c.xml": difficult}
    return str(make(tmp_path, files | {f"{name[:-4]}.png": None for name in files}))


def test_splits_classes_and_ignored_objects(splits):
    train, val = (OrientedDataset(data_root=splits, split=name) for name in ("train", "val"))
    assert (len(train), len(val)) == (2, 1)
    assert train.metainfo["classes"] == val.metainfo["classes"] == ("bus", "car")
    assert [x["ignore_flag"] for x in val[0]["instances"]] == [0, 1]
    lenient = OrientedDataset(data_root=splits, split="val", diff_thr=100)
    assert [x["ignore_flag"] for x in lenient[0]["instances"]] == [0, 0]
    settings = dict(filter_empty_gt=True, min_size=128)
    assert len(UprightDataset(data_root=splits, split="train", filter_cfg=settings)) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(split="test"), r"no split 'test'; choose from \['train', 'val', 'all'\]"),
        (dict(split="val", ann_file="val"), "only one of"),
        (dict(), "give the data set a split"),
        (dict(image_list="val/c.xml"), r"c\.xml, line 1: .* is not a labelled image"),
        (dict(split="val", metainfo=dict(classes=("car",))), r"c\.xml has the class 'bus'"),
        (dict(split="val", filter_cfg=dict(min_size=129)), "leaves none of the 1 images"),
        (dict(split="val", backend_args=dict(backend="petrel")), "local files only"),
        (dict(split="val", front="up"), "front must be one of"),
        (dict(split="val", filter_cfg=dict(filter_empty=True)), "not filter_empty"),
        (dict(ann_file="val", data_prefix=dict(img="train")), r"c\.xml has no image"),
    ],
)
def test_wrong_arguments(settings, message, splits):
    with pytest.raises(InputError, match=message):
        UprightDataset(data_root=splits, **settings)


def test_coco_metric_scores_upright_boxes_in_the_original_pixels(splits):
    init_default_scope("mmdet")
    steps = [dict(type=name) for name in ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")]
    steps.insert(2, dict(type="Resize", scale=(80, 64)))
    dataset = UprightDataset(data_root=splits, split="all", pipeline=steps, test_mode=True)
    metric = CocoFileMetric()
    metric.dataset_meta = dataset.metainfo
    for index, labels in enumerate([[1], [], [0]]):
        boxes = torch.tensor([10.0, 10, 50, 30]).repeat(len(labels), 1)
        found = dict(bboxes=boxes, scores=torch.ones(len(labels)), labels=torch.tensor(labels))
        metric.process({}, [dataset[index]["data_samples"].to_dict() | dict(pred_instances=found)])
    assert metric.compute_metrics(metric.results)["bbox_mAP"] == 1


def test_coco_file_dataset_shares_the_checks(tmp_path):
    def build(**changes):
        make(tmp_path, {"a.png": None, "a.json": coco("a.png", **changes)})
        paths = dict(data_root=str(tmp_path), ann_file="a.json", data_prefix=dict(img=""))
        return CocoFileDataset(metainfo=dict(classes=("car",)), **paths)

    (instance,) = build(attributes=dict(rotation=90))[0]["instances"]
    assert instance["bbox"] == pytest.approx([20, 0, 40, 40])
    for box, message in [([0.4, 0.4, 0.2, 0.1], "normalised"), ([170, 9, 9, 9], "wholly off")]:
        with pytest.raises(InputError, match=rf"a\.json, annotation 1: .*{message}"):
            build(bbox=box)


@pytest.mark.parametrize("loader", ["train_dataloader", "val_dataloader"])
def test_dota_config_keeps_the_tiles_and_objects_that_mmrotate_does(loader, tmp_path):
    rows = [DOTA.replace("car 0", f"ship {difficulty}") for difficulty in range(3)]
    files = {"annfiles/cut.txt": "".join(rows), "annfiles/empty.txt": ""}
    make(tmp_path, files | dict.fromkeys(["images/cut.png", "images/empty.png"]))
    paths = dict(data_root=str(tmp_path), ann_file="annfiles", data_prefix=dict(img_path="images"))
    init_default_scope("mmrotate")
    (tmp_path / "stock.py").write_text('_base_ = "mmrotate::_base_/datasets/dota.py"')
    found = []
    for config in (ROOT / "configs/oriented/clifford-rcnn_dota.py", tmp_path / "stock.py"):
        dataset = DATASETS.build(dict(Config.fromfile(config)[loader].dataset, **paths))
        entries = map(dataset.get_data_info, range(len(dataset)))
        found.append({entry["img_id"]: entry["instances"] for entry in entries})
    assert found[0] == found[1]
    assert ("empty" in found[0]) == (loader == "val_dataloader")
    assert [instance["ignore_flag"] for instance in found[0]["cut"]] == [0, 0, 0]


def vehicles(root, angles):
    """roLabelImg's files, laid out as the shipped configs expect."""
    for split in ("train", "val"):
        labels = voc(*map(rotated, angles), name="vehicle")
        make(root, {f"{split}/images/a.png": None, f"{split}/annfiles/a.xml": labels})
    return str(root)


@pytest.mark.parametrize(
    ("angles", "message"),
    [(range(0, 360, 45), "set the data set's front"), (range(0, 180, 20), "a half turn")],
)
def test_training_a_heading_needs_labels_that_hold_one(angles, message, tmp_path, capsys):
    config = ROOT / "configs/oriented/clifford-rcnn_scenes-heading.py"
    root = vehicles(tmp_path / "data", angles)
    options = [f"{loader}_dataloader.dataset.data_root={root}" for loader in ("train", "val")]
    command = "train", config, "--work-dir", tmp_path / "run", "--cfg-options", *options
    assert message in refusal(capsys, *command)


def test_heading_checks_see_through_wrappers(tmp_path):
    root, model = vehicles(tmp_path, [30, 150, 270]), torch.nn.Sequential(torch.nn.Identity())
    plain, stated = (OrientedDataset(data_root=root, split="val", front=x) for x in (None, "top"))
    wrapped = ConcatDataset([stated, plain], lazy_init=True)
    check_heading_labels(model, wrapped)
    model[0].heading = True
    check_heading_labels(model, stated)
    for dataset in (wrapped, RepeatDataset(plain, 2)):
        with pytest.raises(InputError, match=r"a\.xml gives each box an angle"):
            check_heading_labels(model, dataset)
    angle = to_boxes(np.array(stated[0]["instances"][0]["bbox"]))[0, 4]
    assert angle == pytest.approx(math.radians(30 - 90))


def test_a_heading_refuses_windows_that_box_cut_objects_upright(tmp_path):
    root, model = vehicles(tmp_path, [30, 150, 270]), torch.nn.Identity()
    window = dict(type="equiplug.RandomWindow", size=32, cut="upright")
    dataset = OrientedDataset(data_root=root, split="train", front="top", pipeline=[window])
    check_heading_labels(model, dataset)
    model.heading = True
    with pytest.raises(InputError, match='set cut="whole"'):
        check_heading_labels(model, dataset)


def test_inspect_shows_difficulties_and_refuses_what_training_does(tmp_path, capsys):
    rows = DOTA.replace("car 0", "Type 1") + DOTA.replace("car 0", "Type 2")
    make(tmp_path, {"images/a.png": None, "annfiles/a.txt": rows})
    main(["data", "inspect", str(tmp_path)])
    assert "2  Type  (1 of difficulty 1, 1 of difficulty 2)" in capsys.readouterr().out
    assert "half turn" in refusal(capsys, "data", "inspect", tmp_path, "--front", "top")
    main(["data", "inspect", str(tmp_path / "annfiles"), "--json"])
    assert json.loads(capsys.readouterr().out) == dict(images=1, boxes=dict(Type=2))
    make(tmp_path, {"annfiles/a.txt": "900 0 990 0 990 9 900 9 car"})
    assert "line 1: the box is wholly off" in refusal(capsys, "data", "inspect", tmp_path)


def test_inspect_prints_any_class_on_any_terminal(tmp_path, monkeypatch):
    make(tmp_path, {"a.png": None, "a.txt": DOTA.replace("car", "vélo\x1b")})
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(raw := io.BytesIO(), "ascii"))
    main(["data", "inspect", str(tmp_path)])
    print(flush=True)
    assert rb"1  v\xe9lo\x1b" in raw.getvalue()


def test_inspect_draws_the_fronts(tmp_path, capsys):
    boxes = [
        rotated(0, 50, 64, 70, 70),
        rotated(120, 130, 30, 20, 20),
        rotated(240, 130, 99, 20, 20),
    ]
    data = make(tmp_path / "data", {"a.png": None, "a.xml": voc(*boxes)})
    beside_centre = dict(top=(50, 48), right=(66, 64), bottom=(50, 80), left=(34, 64))
    for front in (None, "top", "left"):
        out = tmp_path / str(front)
        main(["data", "inspect", str(data), "--draw", str(out), *["--front", front] * bool(front)])
        picture = np.asarray(Image.open(out / "a.png.jpg").convert("L"), int)
        marked = [
            edge
            for edge, (x, y) in beside_centre.items()
            if np.abs(picture[y - 2 : y + 2, x - 2 : x + 2] - 90).max() > 40
        ]
        assert marked == [front] * bool(front)
    assert "exists already" in refusal(capsys, "data", "inspect", data, "--draw", out)
    assert "must be outside" in refusal(capsys, "data", "inspect", data, "--draw", data / "drawn")
