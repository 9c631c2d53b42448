"""Both detectors, from ``equiplug data`` to pictures, as a user runs them."""

import contextlib
import io
import json
import pickle
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import COLOR_CONFIG, HIT_UAV_CONFIG, ROOT, SCENES_CONFIG, refusal
from PIL import Image

from equiplug.cli import main
from equiplug.engine import bfloat16

FEW_IMAGES = [f"{split}_dataloader.dataset.indices=8" for split in ("train", "val", "test")]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    for name in ("digits", "scenes"):
        main(["data", name, "--out", str(folder / "data" / name)])
    return folder


def command(home, *arguments):
    """What the command prints when it is run in ``home``."""
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        patch.chdir(home)
        main(list(map(str, arguments)))
    return out.getvalue()


def tool(home, name, *arguments):
    words = [sys.executable, ROOT / "tools" / name, *arguments]
    result = subprocess.run(words, cwd=home, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def training(*settings):
    return ["--cfg-options", *FEW_IMAGES, "train_dataloader.batch_size=2", *settings]


@pytest.fixture(scope="module")
def color_checkpoint(home):
    command(home, "train", COLOR_CONFIG, *training("train_cfg.max_epochs=2"))
    return home / "work_dirs" / COLOR_CONFIG.stem / "epoch_2.pth"


@pytest.fixture(scope="module")
def oriented_checkpoint(home):
    no_validation = [f"val_{part}=None" for part in ("cfg", "dataloader", "evaluator")]
    flags = ["--work-dir", "run", *training("train_cfg.max_epochs=1", *no_validation)]
    command(home, "train", SCENES_CONFIG, *flags)
    return home / "run" / "epoch_1.pth"


@pytest.mark.parametrize(
    ("config", "checkpoint", "metric"),
    [
        (COLOR_CONFIG, "color_checkpoint", "coco/bbox_mAP_50: "),
        (SCENES_CONFIG, "oriented_checkpoint", "dota/AP50: "),
    ],
    ids=["color", "oriented"],
)
def test_scores_draws_and_dumps(config, checkpoint, metric, home, request):
    out = home / config.stem
    flags = ["--show-dir", out.name, "--out", out / "found.pkl", "--cfg-options", *FEW_IMAGES]
    printed = command(home, "test", config, request.getfixturevalue(checkpoint), *flags)
    assert any(line.startswith(metric) for line in printed.splitlines())
    assert len(list(out.glob("*.png"))) == 8
    found = pickle.loads((out / "found.pkl").read_bytes())
    assert len(found) == 8
    boxes = torch.cat([sample["pred_instances"]["bboxes"] for sample in found])
    assert len(boxes)
    assert boxes.isfinite().all()


def test_resume_continues(home, color_checkpoint):
    flags = ["--work-dir", "resumed", *training("train_cfg.max_epochs=2")]
    first = color_checkpoint.with_name("epoch_1.pth")
    printed = tool(home, "train.py", COLOR_CONFIG, "--resume", first, *flags)
    assert "resumed epoch: 1, iter: 4" in printed
    assert [path.name for path in (home / "resumed").glob("*.pth")] == ["epoch_2.pth"]


@pytest.mark.parametrize("config", [COLOR_CONFIG, SCENES_CONFIG], ids=["color", "oriented"])
def test_amp(config, at_home, tmp_path, monkeypatch):
    monkeypatch.setattr(bfloat16, "cpu_has_bfloat16", lambda: True)
    types = {True: set(), False: set()}

    def note(layer, _, out):
        if isinstance(layer, torch.nn.Linear):
            types[layer.training].add(out.dtype.itemsize)

    flags = ["--amp", "--work-dir", tmp_path, *training("train_cfg.max_epochs=1")]
    flags += ["train_dataloader.dataset.indices=1", "train_dataloader.batch_size=1"]  # It is slow.
    with torch.nn.modules.module.register_module_forward_hook(note):
        main(list(map(str, ["train", config, *flags, "--traceback"])))
    assert types == {True: {2}, False: {4}}
    weights = torch.load(tmp_path / "epoch_1.pth", weights_only=False)["state_dict"]
    assert all(tensor.isfinite().all() for tensor in weights.values())


@pytest.fixture
def at_home(home, monkeypatch):
    monkeypatch.chdir(home)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "missing.py"], "config missing.py is not a file"),
        (["train", HIT_UAV_CONFIG], "data/hit-uav/train/annfiles/, which does not exist"),
        (["train", COLOR_CONFIG, "--resume", "lost.pth"], "checkpoint lost.pth is not a file"),
        (["train", COLOR_CONFIG, "--cfg-options", "lr"], "KEY=VALUE"),
        (["train", COLOR_CONFIG, "--auto-scale-lr"], "base_batch_size"),
        (["test", COLOR_CONFIG, "lost.pth"], "checkpoint lost.pth is not a file"),
        (["test", COLOR_CONFIG, "lost.pth", "--out", "a.json"], "must end in .pkl"),
    ],
)
def test_wrong_usage_is_explained(arguments, message, at_home, capsys):
    assert message in refusal(capsys, *arguments)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("flag", ["--amp", "--launcher slurm", "--launcher pytorch"])
def test_flags_without_their_gpu_or_torchrun(flag, at_home, capsys, monkeypatch):
    monkeypatch.setattr(bfloat16, "cpu_has_bfloat16", lambda: False)
    assert f"{flag} needs " in refusal(capsys, "train", COLOR_CONFIG, *flag.split())


def test_another_models_checkpoint_is_refused(at_home, color_checkpoint, capsys):
    wider = COLOR_CONFIG.with_name("faster-rcnn_ci_digits.py")
    assert "cannot load" in refusal(capsys, "test", wider, color_checkpoint)


@pytest.mark.parametrize(
    ("config", "checkpoint", "source", "numbers"),
    [
        (COLOR_CONFIG, "color_checkpoint", "digits/test", 4),
        (SCENES_CONFIG, "oriented_checkpoint", "scenes/val/images", 5),
    ],
    ids=["color", "oriented"],
)
def test_predict(config, checkpoint, source, numbers, home, tmp_path, request):
    small, large = tmp_path / "small é.PNG", tmp_path / "more/large.png"
    large.parent.mkdir()
    shutil.copy(min((home / "data" / source).glob("*.png")), small)
    with Image.open(small) as image:
        side, canvas = image.width, Image.new(image.mode, (2 * image.width, image.height))
        canvas.paste(image, (side, 0))
    canvas.save(large)
    out = tmp_path / "out"
    flags = [tmp_path, "--out", out, "--score-thr", 0.01, "--tile", side, "--overlap", 0]
    main(list(map(str, ["predict", config, request.getfixturevalue(checkpoint), *flags])))

    predictions = json.loads((out / "predictions.json").read_text())
    assert list(predictions) == [str(large), str(small)]
    best = max(predictions[str(small)], key=lambda found: found["score"])
    assert best["label"] in ("vehicle", *"0123456789")
    moved = [
        value + side * (i == 0 or (i == 2 and numbers == 4)) for i, value in enumerate(best["box"])
    ]
    assert len(moved) == numbers
    assert any(found["box"] == pytest.approx(moved, abs=0.01) for found in predictions[str(large)])
    with Image.open(out / "large.jpg") as picture:
        assert picture.size == canvas.size


def test_patches_from_oriented_false_alarms(home, oriented_checkpoint, tmp_path, capsys):
    for path in (home / "data/scenes").glob("*/*/000000.*"):
        copy = tmp_path / "source" / path.relative_to(home / "data/scenes")
        copy.parent.mkdir(parents=True)
        shutil.copy(path, copy)
    flags = ["--detector", SCENES_CONFIG, oriented_checkpoint, "--out", tmp_path / "patches"]
    main(list(map(str, ["data", "vehicle-patches", tmp_path / "source", *flags])))
    (line,) = (x for x in capsys.readouterr().out.splitlines() if x.startswith("train: "))
    assert int(line.split()[3]) > 0
