"""A tiny colour detector learns red shapes, and ``equiplug test`` scores it rightly."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import COLOR_CONFIG, refusal
from mmengine import Config
from mmengine.runner import Runner

from equiplug.cli import main
from equiplug.datasets.formats.images import read_image
from equiplug.engine.checkpoints import read_checkpoint
from equiplug.engine.model_file import save_model

CLASSES = ("block", "frame")
TINY = """
model = dict(
    backbone=dict(widths=(6, 8, 12)),
    rpn_head=dict(
        in_channels=12, feat_channels=12, anchor_generator=dict(scales=[3.5], ratios=[1.0])
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=12, roi_layer=dict(output_size=3)),
        bbox_head=dict(in_channels=12, roi_feat_size=3, fc_out_channels=32, num_classes=2),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=16, max_per_img=8), rcnn=dict(sampler=dict(num=8))),
)
train_dataloader = val_dataloader = test_dataloader = dict(batch_size=4, dataset=dataset)
val_evaluator = test_evaluator = dict(ann_file=dataset["data_root"] + "/labels.json")
train_cfg = dict(max_epochs=1)
param_scheduler = None
optim_wrapper = dict(optimizer=dict(lr=0.01))
custom_hooks = [dict(type="EMAHook", momentum=0.2)]
"""


def write_shapes(folder, count):
    """16-bit images of 40 x 32 pixels, each with a red block or frame on noise."""
    folder.mkdir()
    rng, images, boxes = np.random.default_rng(count), [], []
    for i in range(count):
        pixels = rng.integers(90, 130, (32, 40, 3), np.uint8)
        x, y, side = (int(rng.integers(*limits)) for limits in [(2, 22), (2, 14), (12, 17)])
        pixels[y : y + side, x : x + side] = 20, 20, 240
        if i % 2:
            pixels[y + 3 : y + side - 3, x + 3 : x + side - 3] = 110
        cv2.imwrite(str(folder / f"{i}.png"), pixels.astype(np.uint16) * 16)
        images.append(dict(id=i, file_name=f"{i}.png", width=40, height=32))
        box = dict(bbox=[x, y, side, side], area=side**2, iscrowd=0)
        boxes.append(dict(box, id=i + 1, image_id=i, category_id=i % 2 + 1))
    categories = [dict(id=i + 1, name=name) for i, name in enumerate(CLASSES)]
    labels = dict(images=images, annotations=boxes, categories=categories)
    (folder / "labels.json").write_text(json.dumps(labels))


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main(list(map(str, words)))
    return out.getvalue().splitlines()


@pytest.fixture(scope="module", autouse=True)
def quick_runner():
    """Formatting the config and listing the environment would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runner, "_log_env", lambda *_: None)
        patch.setattr(Config, "pretty_text", "")
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory, quick_runner):
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder / "train", 320)
    write_shapes(folder / "val", 12)
    dataset = dict(data_root=str(folder / "val"), ann_file="labels.json", data_prefix=dict(img=""))
    dataset["metainfo"] = dict(classes=CLASSES)
    header = f"_base_ = {str(COLOR_CONFIG)!r}\ndataset = {dataset}\nwork_dir = {str(folder)!r}"
    (folder / "tiny.py").write_text(header + TINY)
    option = f"train_dataloader.dataset.data_root={folder / 'train'}"
    run("train", folder / "tiny.py", "--cfg-options", option)
    return folder


def scoring(home):
    return "test", home / "tiny.py", home / "epoch_1.pth"


def ap50(*words):
    (line,) = (x for x in run(*words) if x.startswith("coco/bbox_mAP_50: "))
    return float(line.split()[1])


def test_a_colour_detector_learns_and_is_tested_with_its_ema_hook(home):
    assert ap50(*scoring(home)) > 0.9


def test_the_run_records_curves_and_the_size_of_its_images(home):
    (scalars,) = home.glob("*/vis_data/scalars.json")
    rows = [json.loads(line) for line in scalars.read_text().splitlines()]
    losses = [row["loss"] for row in rows if "loss" in row]
    assert losses[-1] < losses[0]
    meta = read_checkpoint(home / "epoch_1.pth")["meta"]["dataset_meta"]
    assert (meta["classes"], meta["image_size"], meta["longest_side"]) == (CLASSES, (40, 32), 40)


def test_the_checkpoints_order_of_classes_counts(home):
    option = "test_dataloader.dataset.metainfo.classes=(Frame,block)"
    assert ap50(*scoring(home), "--cfg-options", option) > 0.9


def test_other_classes_are_refused(home, capsys):
    options = [
        "test_dataloader.dataset.metainfo.classes=[block]",
        "test_dataloader.dataset.skip=[frame]",
    ]
    said = refusal(capsys, *scoring(home), "--cfg-options", *options)
    assert "trained on the classes 'block', 'frame', but the data" in said


@pytest.mark.parametrize("count", [1, 80])
def test_a_wrong_num_classes_is_refused(count, home, tmp_path, capsys):
    flags = "--work-dir", tmp_path, "--cfg-options", f"model.roi_head.bbox_head.num_classes={count}"
    said = refusal(capsys, "train", home / "tiny.py", *flags)
    assert f"model.roi_head.bbox_head.num_classes is {count}" in said
    assert "set it to 2" in said


def test_pictures_show_16_bit_images_and_never_replace_them(home, tmp_path, capsys):
    few = "--cfg-options", "test_dataloader.dataset.indices=2"
    run(*scoring(home), "--show-dir", tmp_path, *few)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.png", "1.png"]
    assert np.median(cv2.imread(str(tmp_path / "0.png"))) > 60  # and not 7, a sixteenth
    said = refusal(capsys, *scoring(home), "--show-dir", home / "val", *few)
    assert "holds the test images" in said


def test_light_sweep(home, capsys):
    run(*scoring(home), "--sweep", "contrast", "--factors", 0.01, 1)
    header, _, flat, usual = (home / "sweep_contrast.md").read_text().splitlines()
    assert header.startswith("| contrast |")
    assert float(flat.split("|")[3]) < float(usual.split("|")[3])
    assert "--factors needs" in refusal(capsys, *scoring(home), "--sweep", "hue", "--factors", 2)


def test_hue_sweep(home):
    run(*scoring(home), "--sweep", "hue", "--degrees", 0, 60, 120)
    header, _, *rows = (home / "sweep_hue.md").read_text().splitlines()
    column = header.split(" | ").index("coco/bbox_mAP_50")
    scores = [float(row.split(" | ")[column]) for row in rows]
    assert scores[0] == scores[2] > 90
    assert rows[1].split(" | ")[1:] != rows[0].split(" | ")[1:]  # between the thirds it is inexact
    assert (home / "sweep_hue.png").is_file()


def test_a_model_file_is_scored_on_a_folder_in_another_format(home, tmp_path, capsys):
    model, data = tmp_path / "model.safetensors", tmp_path / "data"
    saved = read_checkpoint(home / "epoch_1.pth")
    save_model(model, Config.fromfile(home / "tiny.py"), saved["state_dict"], saved["meta"])
    assert "give a labelled folder with --data" in refusal(capsys, "test", model)

    shutil.copytree(home / "val", data, ignore=shutil.ignore_patterns("*.json"))
    (data / "classes.txt").write_text("frame\nblock\n")  # in the other order
    for box in json.loads((home / "val/labels.json").read_text())["annotations"]:
        x, y, w, h = np.divide(box["bbox"], [40, 32] * 2)
        row = f"{2 - box['category_id']} {x + w / 2} {y + h / 2} {w} {h}"
        (data / f"{box['image_id']}.txt").write_text(row)
    assert ap50("test", model, "--data", data, "--work-dir", tmp_path) > 0.9


def test_check_counts_the_kept_detections_of_a_folder(home, tmp_path):
    for path in (home / "val").glob("*.png"):
        cv2.imwrite(str(tmp_path / path.name), read_image(path))
    lines = run("check", *scoring(home)[1:], "--image", tmp_path, "--count", 6)
    for stage in ("boxes", "batches of crops"):
        (line,) = (x for x in lines if x.startswith(f"ok      {stage}"))
        kept, _, total, _ = line.split()[-4:]
        assert int(kept) == int(total) >= 4


def test_two_ranks_train_resume_and_score_as_one_process(home, tmp_path):
    write_shapes(tmp_path / "odd", 25)  # The second rank's share is padded.
    data = [f"{x}_dataloader.dataset.data_root={tmp_path / 'odd'}" for x in ("val", "test")]
    data += [f"{x}_evaluator.ann_file={tmp_path / 'odd/labels.json'}" for x in ("val", "test")]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    torchrun += ["--local-addr=127.0.0.1", "-m", "equiplug", "train", home / "tiny.py"]
    torchrun += ["--launcher", "pytorch", "--resume", "--work-dir", tmp_path / "run"]
    torchrun += ["--cfg-options", f"load_from={home / 'epoch_1.pth'}", *data]
    torchrun += ["optim_wrapper.optimizer.lr=1e-3"]
    env = os.environ | dict(GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")
    for epochs in (1, 2):
        command = [*torchrun, f"train_cfg.max_epochs={epochs}"]
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[-4000:]
    assert "resumed epoch: 1, iter: 2" in result.stdout  # 12 images are two steps for two ranks
    log = max((tmp_path / "run").glob("*/vis_data/scalars.json"))
    together = json.loads(log.read_text().splitlines()[-1])
    options = "--work-dir", tmp_path / "one", "--cfg-options", *data
    alone = run("test", home / "tiny.py", tmp_path / "run/epoch_2.pth", *options)
    assert together["coco/bbox_mAP"] > 0.1
    assert all(f"{key}: {value}" in alone for key, value in together.items() if "mAP" in key)
