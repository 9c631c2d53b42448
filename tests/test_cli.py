"""Both detectors, from ``equiplug data`` to pictures, as a user runs them."""

import pickle
import subprocess
import sys

import pytest
import torch
from helpers import COLOR_CONFIG, HIT_UAV_CONFIG, ROOT, SCENES_CONFIG, refusal

from equiplug.cli import main

FEW_IMAGES = [f"{split}_dataloader.dataset.indices=8" for split in ("train", "val", "test")]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    for name in ("digits", "scenes"):
        main(["data", name, "--out", str(folder / "data" / name)])
    return folder


def tool(home, name, *arguments):
    command = [sys.executable, ROOT / "tools" / name, *arguments]
    result = subprocess.run(command, cwd=home, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def training(*settings):
    return ["--cfg-options", *FEW_IMAGES, "train_dataloader.batch_size=2", *settings]


@pytest.fixture(scope="module")
def color_checkpoint(home):
    tool(home, "train.py", COLOR_CONFIG, *training("train_cfg.max_epochs=2"))
    return home / "work_dirs" / COLOR_CONFIG.stem / "epoch_2.pth"


@pytest.fixture(scope="module")
def oriented_checkpoint(home):
    no_validation = [f"val_{part}=None" for part in ("cfg", "dataloader", "evaluator")]
    flags = ["--work-dir", "run", *training("train_cfg.max_epochs=1", *no_validation)]
    tool(home, "train.py", SCENES_CONFIG, *flags)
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
    printed = tool(home, "test.py", config, request.getfixturevalue(checkpoint), *flags)
    assert any(line.startswith(metric) for line in printed.splitlines())
    assert len(list(out.glob("*.png"))) == 8
    found = pickle.loads((out / "found.pkl").read_bytes())
    assert len(found) == 8
    assert all(sample["pred_instances"]["bboxes"].isfinite().all() for sample in found)


def test_resume_continues(home, color_checkpoint):
    flags = ["--work-dir", "resumed", *training("train_cfg.max_epochs=2")]
    first = color_checkpoint.with_name("epoch_1.pth")
    printed = tool(home, "train.py", COLOR_CONFIG, "--resume", first, *flags)
    assert "resumed epoch: 1, iter: 4" in printed
    assert [path.name for path in (home / "resumed").glob("*.pth")] == ["epoch_2.pth"]


def test_hue_roll_tool(home, color_checkpoint):
    printed = tool(
        home, "hue_roll.py", COLOR_CONFIG, color_checkpoint, "--cfg-options", *FEW_IMAGES
    )
    kept, _, total = printed.splitlines()[-1].split()[:3]
    assert int(kept) >= 0.9 * int(total) > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("config", [COLOR_CONFIG, SCENES_CONFIG], ids=["color", "oriented"])
def test_amp(config, home, tmp_path):
    flags = ["--amp", "--work-dir", tmp_path, *training("train_cfg.max_epochs=1")]
    tool(home, "train.py", config, *flags)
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
@pytest.mark.parametrize("flag", [["--amp"], ["--launcher", "pytorch"]], ids=["amp", "launcher"])
def test_gpu_flags_without_a_gpu(flag, at_home, capsys):
    assert f"{flag[0]} needs a GPU" in refusal(capsys, "train", COLOR_CONFIG, *flag)


def test_another_models_checkpoint_is_refused(at_home, color_checkpoint, capsys):
    wider = COLOR_CONFIG.with_name("faster-rcnn_ci_digits.py")
    assert "cannot load" in refusal(capsys, "test", wider, color_checkpoint)


def test_hue_sweep(home, color_checkpoint):
    flags = ["--sweep", "hue", "--work-dir", "sweep", "--cfg-options", *FEW_IMAGES]
    tool(home, "test.py", COLOR_CONFIG, color_checkpoint, *flags)
    header, _, *rows = (home / "sweep/sweep_hue.md").read_text().splitlines()
    scores = dict(row.strip("| ").split(" | ", 1) for row in rows)
    assert "coco/bbox_mAP_50" in header
    assert list(scores) == [str(degrees) for degrees in range(-180, 180, 30)]
    assert scores["-120"] == scores["0"] == scores["120"]
    assert (home / "sweep/sweep_hue.png").is_file()
