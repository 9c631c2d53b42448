"""``equiplug fit`` from a folder to a model file, on a clock that counts steps."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import refusal
from mmengine import Config

import equiplug
from equiplug.apis.fit import budget
from equiplug.cli import main
from equiplug.datasets.generators.scenes import draw_scene
from equiplug.engine import timed_loop

#: Appended to config.py as a user would. Without pretrained weights the tests need no network.
SMALL = {
    "oriented": "model['roi_head']['pixel_net'] = None",
    "upright": "model['backbone'].update(init_cfg=None, base_channels=8, stem_channels=8, "
    "frozen_stages=-1)\nmodel['neck'].update(in_channels=[16, 32])",
}


@pytest.fixture(scope="module", autouse=True)
def clock():
    """Each step takes a second, and nothing else takes any time."""
    now, run_iter = [0.0], timed_loop.IterBasedTrainLoop.run_iter

    def tick(*args):
        run_iter(*args)
        now[0] += 1

    def read():
        now[0] += 1e-6
        return now[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timed_loop.IterBasedTrainLoop, "run_iter", tick)
        for module in ("cli.fit", "apis.fit.run", "apis.fit.budget", "engine.timed_loop"):
            patch.setattr(f"equiplug.{module}.monotonic", read)
        yield


def write_scenes(folder, kind, count=30):
    """Images beside their YOLO labels, with no split."""
    folder.mkdir(parents=True)
    (folder / "classes.txt").write_text("small {{car}}\n")
    rng = np.random.default_rng(0)
    for index in range(count):
        image, boxes = draw_scene(rng)
        image.save(folder / f"{index:03d}.png")
        quads = np.array([box.corners() for box in boxes]) / image.width
        rows = np.c_[quads.mean(axis=1), np.ptp(quads, axis=1)] if kind == "upright" else quads
        lines = (f"0 {' '.join(map(str, row.ravel()))}\n" for row in rows)
        (folder / f"{index:03d}.txt").write_text("".join(lines))
    return folder


def prepare(data, out, kind, *flags, edit=""):
    """Returns the command that trains the edited config."""
    command = ["fit", str(data), "--out", str(out), "--size", "n", *map(str, flags)]
    main([*command, "--dry-run"])
    with (out / "config.py").open("a") as config:
        config.write(f"{SMALL.get(kind, '')}\ntrain_dataloader['batch_size'] = 3\n{edit}\n")
    return command


@pytest.fixture(scope="module", params=["oriented", "upright"])
def run(request, tmp_path_factory):
    data = write_scenes(tmp_path_factory.mktemp("it's mine") / "data", request.param)
    # The results lie among the data, as after `equiplug fit . --out run`.
    main(prepare(data, data / "run", request.param, "--minutes", 2.5))
    return data / "run"


def test_it_learns_and_reports(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["steps"] == pytest.approx(150 - budget.REPORT_SECONDS, abs=2)
    assert metrics["AP50"] == metrics["classes"]["small {{car}}"]["AP50"] > 50
    train, val = (set((run / f"{x}.txt").read_text().split()) for x in ("train", "val"))
    assert (len(val), train & val) == (metrics["val_images"], set())
    assert min(cv2.imread(str(run / f"{x}.png")).std() for x in ("curves", "confusion")) > 10
    assert {path.stem for path in (run / "examples").iterdir()} == {x[:-4] for x in val}

    detector = equiplug.load(run / "model.safetensors")
    results = detector([run.parent / name for name in val])
    objects = metrics["classes"]["small {{car}}"]["objects"]
    assert detector.score_thr == metrics["score_thr"]
    found = objects * metrics["recall"] / metrics["precision"]
    assert sum(map(len, results)) == pytest.approx(found, abs=0.1)


def test_its_config_trains_from_any_folder(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["train", str(run / "config.py"), "--cfg-options", "train_cfg.minutes=0.05"])
    assert "Iter(val)" in capsys.readouterr().out
    assert len(list(Path("work_dirs/config").glob("iter_*.pth"))) == 1


def test_fine_tuning_starts_from_the_weights(run, tmp_path):
    flags = "--from", run / "model.safetensors", "--minutes", 0.1
    main(prepare(run.parent, tmp_path / "more", None, *flags))
    assert json.loads((tmp_path / "more/metrics.json").read_text())["AP50"] > 40


def test_the_angle_sweep_rotates_labels_with_their_images(run, tmp_path, capsys):
    command = "test", run / "config.py", next(run.glob("checkpoints/*.pth")), "--work-dir", tmp_path
    command += "--sweep", "angle", "--degrees", 0, 45, 90
    if "angle_error" not in (run / "metrics.json").read_text():
        assert "needs oriented boxes" in refusal(capsys, *command)
        return
    main(list(map(str, command)))
    header, _, *rows = (tmp_path / "sweep_angle.md").read_text().splitlines()
    column = header.split(" | ").index("dota/AP50")
    upright, between, quarter = (float(row.split(" | ")[column]) for row in rows)
    assert upright == quarter > 50
    assert between > 40


def test_a_finished_run_is_never_replaced(run, capsys):
    assert "holds a finished run" in refusal(capsys, "fit", run.parent, "--out", run)


def test_a_killed_run_resumes_but_not_on_other_data(tmp_path, monkeypatch, capsys):
    data, out = write_scenes(tmp_path / "data", "oriented", 6), tmp_path / "run"
    saving = "default_hooks = dict(checkpoint=dict(interval=5))"
    command = prepare(data, out, "oriented", "--minutes", 0.4, edit=saving)
    show = budget.Budget.after_train_iter

    def die(self, runner, **kwargs):
        if runner.iter == 12:
            raise KeyboardInterrupt
        show(self, runner, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(budget.Budget, "after_train_iter", die)
        main(command)
    labels = (data / "000.txt").read_text()
    (data / "000.txt").write_text("")
    assert "an unfinished run with other data" in refusal(capsys, *command)
    (data / "000.txt").write_text(labels)
    main(command)
    assert "iter_10.pth" in capsys.readouterr().out
    assert json.loads((out / "metrics.json").read_text())["steps"] == pytest.approx(21, abs=2)


def test_a_val_folder_is_never_trained_on(tmp_path):
    data = write_scenes(tmp_path / "data", "oriented", 4)
    shutil.copytree(write_scenes(tmp_path / "more", "oriented", 3), data / "later")
    prepare(data, tmp_path / "run", None, "--val", data / "later")
    cfg = Config.fromfile(tmp_path / "run/config.py")
    assert cfg.val_dataloader.dataset.data_root == str(data / "later")
    listed = Path(cfg.train_dataloader.dataset.image_list).read_text().split()
    assert listed == [f"00{i}.png" for i in range(4)]


def test_wrong_usage_is_explained(tmp_path, capsys):
    data = write_scenes(tmp_path / "data", "upright", 3)
    assert "holds other files" in refusal(capsys, "fit", data, "--out", data)
    assert "half turn" in refusal(capsys, "fit", data, "--out", tmp_path / "a", "--front", "top")
    for path in data.glob("0*.txt"):
        path.write_text("")
    assert "no object" in refusal(capsys, "fit", data, "--out", tmp_path / "a")
    assert not (tmp_path / "a").exists()


def test_boxes_that_turn_with_the_image_and_ignore_its_hue_and_light(tmp_path, capsys):
    data = write_scenes(tmp_path / "data", "oriented")
    assert "needs colour images" in refusal(
        capsys, "fit", data, "--out", tmp_path / "run", "--color", "hue"
    )
    for path in data.glob("*.png"):
        cv2.imwrite(str(path), np.uint8(255 * (cv2.imread(str(path)) / 255) ** [2, 1, 0.6]))
    main(prepare(data, tmp_path / "run", "oriented", "--color", "both", "--minutes", 1.5))
    model, image = str(tmp_path / "run/model.safetensors"), str(data / "000.png")
    capsys.readouterr()
    main(["check", model, "--image", image, "--work-dir", str(tmp_path)])
    assert capsys.readouterr().out.count("The symmetry holds from pixels to boxes") == 3
    main(["export", model, "--out", str(tmp_path / "a.onnx"), "--images", image])
    assert (tmp_path / "a.onnx").is_file()


def test_check_tells_that_a_plain_detector_follows_the_light(run, tmp_path, capsys):
    model, image = str(run / "model.safetensors"), str(run.parent / "000.png")
    with pytest.raises(SystemExit):
        main(["check", model, "--symmetry", "light", "--image", image, "--work-dir", str(tmp_path)])
    assert "BROKEN  backbone" in capsys.readouterr().out
