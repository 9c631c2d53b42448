"""The variants, data sets and grid of Lieuw A Soe's colour-equivariant Faster R-CNN."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from detectors import batch_of, build, roll_agreement
from helpers import ROOT, refusal
from mmengine import Config
from mmengine.registry import DATASETS
from PIL import Image

from equiplug.cli import main
from equiplug.cli.grid import main as run_grid
from equiplug.datasets.formats.coco import Sample, write_coco
from equiplug.datasets.generators import chess, digits, mnist
from equiplug.datasets.transforms.color import ShiftHue
from equiplug.evaluation.coco import class_scores
from equiplug.experiments import color

CONFIGS = ROOT / "configs/color"
BACKBONE_PARAMETERS = dict(
    ST=1_188_864, GS=1_188_864, CIB=555_840, CI=555_840, CE=555_840,
    CEB=752_704, CIBm=1_332_096, CEBm=1_528_960,
)  # fmt: skip
VOC_XML = """<annotation><object><name>Person</name><difficult>{}</difficult>
<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>
<bndbox><xmin>1</xmin><ymin>33</ymin><xmax>128</xmax><ymax>64</ymax></bndbox></object></annotation>"""


@pytest.fixture(scope="module")
def pools():
    return mnist.load_mnist()


@pytest.fixture
def voc(tmp_path):
    for folder in ("Annotations", "JPEGImages"):
        (tmp_path / "voc" / folder).mkdir(parents=True)
    for index in range(10):
        (tmp_path / f"voc/Annotations/{index}.xml").write_text(VOC_XML.format(int(index == 0)))
        Image.new("L", (256, 64)).save(tmp_path / f"voc/JPEGImages/{index}.jpg")
    return tmp_path / "voc"


@pytest.mark.parametrize(("model", "count"), BACKBONE_PARAMETERS.items())
def test_backbone_parameters(model, count):
    detector = build(CONFIGS / f"faster-rcnn_{model.lower()}_digits.py")
    assert sum(parameter.numel() for parameter in detector.backbone.parameters()) == count


@pytest.mark.parametrize("model", color.MODELS)
def test_variants_train_and_only_the_invariant_ones_ignore_hue(model, tmp_path):
    write_coco(tmp_path, "train", [Sample(np.zeros((1, 1, 3), np.uint8), [])], digits.DIGITS)
    detector = build(color.EXPERIMENTS["2"].config(model, "", "quick", tmp_path, {}))
    images = torch.randint(256, (2, 3, 48, 48), dtype=torch.uint8)
    losses = detector(**detector.data_preprocessor(batch_of(images), True), mode="loss")
    detector.parse_losses(losses)[0].backward()
    assert all(parameter.grad.isfinite().all() for parameter in detector.parameters())
    torch.nn.init.normal_(detector.roi_head.bbox_head.fc_cls.weight, std=0.5)
    kept, total = roll_agreement(detector, images)
    assert kept == total > 0 if model.startswith("CI") else kept < total / 2


def test_long_tail_has_the_thesis_counts(pools):
    for split, total in [("train", 1514), ("test", 960)]:
        samples = list(digits.long_tail_samples(pools[split], split, np.random.default_rng(0)))
        names = [list(digits.LONG_TAIL)[sample.boxes[0].label] for sample in samples]
        assert len(samples) == total
        assert Counter(names) == (
            digits.LONG_TAIL if split == "train" else dict.fromkeys(names, 32)
        )
        assert all(
            "RGB"[s.image.mean((0, 1)).argmax()] == name[0]
            for s, name in zip(samples, names, strict=True)
        )


@pytest.mark.parametrize(("spread", "low", "high"), [(0, 0, 1), (36, 25, 33), (1e6, 80, 100)])
def test_hue_bias(spread, low, high, pools):
    errors = []
    for sample in digits.hue_bias_samples(pools["test"], "test", np.random.default_rng(0), spread):
        hsv = np.asarray(Image.fromarray(sample.image).convert("HSV")).reshape(-1, 3)
        hue = float(hsv[hsv[:, 1].argmax(), 0]) * 360 / 255
        errors.append(abs((hue - 36 * sample.boxes[0].label + 180) % 360 - 180))
    assert len(errors) == 512
    assert low <= np.mean(errors) <= high + 0.5


def test_drawn_piece_lies_in_its_box():
    for image, (box,) in chess.drawn_samples(6, np.random.default_rng(0)):
        detail = image.reshape(8, 50, 8, 50, 3).std(axis=(1, 3)).sum(axis=2)
        assert np.unravel_index(detail.argmax(), (8, 8)) == (box.y // 50, box.x // 50)


def test_kaggle_boards_keep_one_piece(tmp_path):
    squares = np.indices((8, 8)).sum(axis=0) % 2 * 60 + 150
    pieces = {(0, 1): "king", (2, 7): "knight", (7, 0): "pawn"}
    for square in pieces:
        squares[square] = 0
    image = Image.fromarray(squares.astype(np.uint8).repeat(16, 0).repeat(16, 1))
    image.save(tmp_path / "1K6-8-7n-8-8-8-8-P7.JPEG")
    for seed in range(6):
        ((board, (box,)),) = chess.kaggle_samples(tmp_path, 1, np.random.default_rng(seed))
        kept = box.y // 16, box.x // 16
        expected = np.indices((8, 8)).sum(axis=0) % 2 * 60 + 150
        expected[kept] = 0
        assert board[8::16, 8::16, 0] == pytest.approx(expected, abs=3)
        assert list(chess.PIECES.values())[box.label] == pieces[kept]
    image.save(tmp_path / "board.jpg")
    with pytest.raises(ValueError, match=r"board\.jpg must be named by a FEN"):
        list(chess.kaggle_samples(tmp_path, 2, np.random.default_rng(0)))


def test_voc_sample(voc, tmp_path, capsys):
    main(["data", "voc128", str(voc), "--out", str(tmp_path / "out")])
    splits = [
        json.loads((tmp_path / f"out/annotations/{s}.json").read_text()) for s in ("train", "test")
    ]
    boxes = splits[0]["annotations"] + splits[1]["annotations"]
    assert [len(split["images"]) for split in splits] == [8, 2]
    assert {(*box["bbox"], box["category_id"]) for box in boxes} == {(0, 64, 64, 64, 15)}
    assert sorted(box["iscrowd"] for box in boxes) == [0] * 9 + [1]
    (voc / "JPEGImages/3.jpg").write_bytes(b"not an image")
    assert "3.jpg is not a readable image" in refusal(
        capsys, "data", "voc128", voc, "--out", tmp_path / "b"
    )


@pytest.mark.parametrize("name", ["digits-longtail", "digits-bias", "chess", "voc128"])
def test_config_reads_its_data_with_the_same_classes(name, voc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chess, "TEST_BOARDS", 2)
    main(["data", name, *{"voc128": [str(voc)], "chess": ["--boards", "2"]}.get(name, [])])
    cfg = Config.fromfile(CONFIGS / f"faster-rcnn_ci_{name}.py")
    detector, dataset = build(cfg), DATASETS.build(cfg.test_dataloader.dataset)
    written = [
        category["name"]
        for category in json.loads(Path(dataset.ann_file).read_text())["categories"]
    ]
    assert list(dataset.metainfo["classes"]) == written
    assert detector.roi_head.bbox_head.num_classes == len(written)
    assert dataset[0]["inputs"].shape == ((3, 64, 64) if "digits" in name else (3, 128, 128))


def test_hue_shift_by_a_third_is_a_roll():
    bgr = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    assert np.array_equal(ShiftHue(0)(dict(img=bgr))["img"], bgr)
    assert np.array_equal(ShiftHue(120)(dict(img=bgr))["img"], np.roll(bgr, -1, axis=2))


def test_class_scores(tmp_path):
    box = dict(image_id=1, bbox=[0, 0, 10, 10], area=100, iscrowd=0)
    labels = dict(
        info={},
        images=[dict(id=1, file_name="a.png", width=20, height=20)],
        categories=[dict(id=i, name=name) for i, name in enumerate("abc", 1)],
        annotations=[dict(box, id=i, category_id=i) for i in (1, 2)],
    )
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    loose = [dict(image_id=1, category_id=1, bbox=[0, 0, 10, 6], score=1)]
    for found, expected in [(loose, 1), ([], 0)]:
        (tmp_path / "found.json").write_text(json.dumps(found))
        scores = class_scores(tmp_path / "labels.json", tmp_path / "found.json")
        assert scores == {"AP50": pytest.approx(dict(a=expected, b=0)), "AP75": dict(a=0, b=0)}


@pytest.mark.parametrize(
    ("name", "value", "row"),
    [
        ("1", "", "| a\\|b | 25.0 ± 7.1 |"),
        ("2", "", "| CI | 25.0 ± 7.1 | 10.0 ± 0.0 |"),
        ("3", "36", "| 36 | 25.0 ± 7.1 |"),
    ],
)
def test_summary(name, value, row, tmp_path):
    runs = [
        {"AP50": ap, "AP75": 0.1, "class": {"AP50": {"a|b": ap}, "AP75": {"a|b": 0}}}
        for ap in (0.2, 0.3)
    ]
    assert row in color.EXPERIMENTS[name].summarise({"CI": {value: runs}}, tmp_path)
    assert (tmp_path / "results.png").is_file()


def test_grid_resumes_and_refuses_changed_settings(tmp_path, capsys):
    def grid(*settings):
        few = [f"{split}_dataloader.dataset.indices=8" for split in ("train", "val", "test")]
        options = ["--cfg-options", "train_cfg.max_epochs=2", *few, *settings]
        run_grid(
            ["appendix", "--work-dir", str(tmp_path / "it's"), "--models", "CIB", "CEB", *options]
        )
        return capsys.readouterr().out

    first = grid()
    assert "2 runs to go" in first
    assert "| epoch | CIB | CEB |\n|---|---|---|\n| 1 | " in first

    run = tmp_path / "it's/appendix-quick/CEB_seed0"
    kept = (run / "epoch_1.pth").stat().st_mtime_ns
    (run / "result.json").unlink()
    (run / "epoch_2.pth").unlink()
    (run / "last_checkpoint").write_text(str(run / "epoch_1.pth"))
    assert "1 runs to go" in grid()
    assert (run / "result.json").is_file()
    assert (run / "epoch_2.pth").is_file()
    assert (run / "epoch_1.pth").stat().st_mtime_ns == kept
    with pytest.raises(SystemExit):
        grid("optim_wrapper.optimizer.lr=1")
    assert "other settings" in capsys.readouterr().err
