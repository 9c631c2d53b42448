"""``equiplug check``, on untrained detectors."""

import math

import numpy as np
import pytest
from helpers import COLOR_CONFIG, ROOT

from equiplug.apis.detector import Detections
from equiplug.cli import main
from equiplug.symmetry import audit
from equiplug.symmetry.symmetries import Rotation

FLAGSHIP = "clifford-rcnn_hit-uav"


def check(capsys, tmp_path, *arguments):
    """The exit status, and the lines printed."""
    try:
        main(["check", *map(str, arguments), "--work-dir", str(tmp_path)])
    except SystemExit as exit_:
        return exit_.code, capsys.readouterr().out.splitlines()
    return 0, capsys.readouterr().out.splitlines()


@pytest.fixture(autouse=True)
def short_curve(monkeypatch):
    monkeypatch.setattr(audit, "_CURVE_SIDE", 48)


@pytest.mark.parametrize(("name", "picture"), [(COLOR_CONFIG, "hue"), (FLAGSHIP, "angle")])
def test_our_detectors_pass(name, picture, capsys, tmp_path):
    status, lines = check(capsys, tmp_path, name)
    assert (status, lines[-1]) == (0, "The symmetry holds from pixels to boxes")
    assert (tmp_path / f"check_{picture}.png").is_file()
    kept, _, total, _ = lines[-3].split()[-4:]
    assert int(kept) >= 0.95 * int(total) > 5


@pytest.mark.parametrize(
    ("box", "score", "label", "heading", "kept"),
    [
        ([70, 10, 8, 4, 0.3 + math.pi / 2], 0.9, 0, True, 1),
        ([70, 10, 8, 4, 0.3 - math.pi / 2], 0.9, 0, True, 0),
        ([70, 10, 4, 8, 0.3], 0.9, 0, False, 1),
        ([70.2, 10, 4, 8, 0.3], 0.9, 0, False, 0),
        ([70, 10, 4, 8, 0.3], 0.91, 0, False, 0),
        ([70, 10, 4, 8, 0.3], 0.9, 1, False, 0),
    ],
)
def test_what_counts_as_kept(box, score, label, heading, kept):
    def detect(images):
        found = ([10, 20, 8, 4, 0.3], 0.9, 0) if len(images[0]) == 90 else (box, score, label)
        return [Detections(*(np.array([value]) for value in found))]

    assert Rotation(heading).count_kept(detect, [np.zeros((90, 50))]) == (kept, 1)


@pytest.mark.parametrize(
    ("name", "options", "culprit"),
    [
        ("faster-rcnn_st_digits", ["model.test_cfg.rpn.max_per_img=10"], "backbone."),
        ("faster-rcnn_ce_digits", ["model.test_cfg.rpn.max_per_img=10"], "rpn_head."),
        ("oriented-rcnn_r18_hit-uav", ["model.test_cfg.rpn.max_per_img=10"], "test pipeline"),
    ],
)
def test_the_first_break_is_named(name, options, culprit, capsys, tmp_path):
    status, lines = check(capsys, tmp_path, name, "--cfg-options", *options)
    assert status == 1
    assert lines[-1].startswith(f"The symmetry is first broken by {culprit}")


def test_a_lossy_adapter_is_named(capsys, tmp_path):
    stock = ROOT / "configs/oriented/oriented-rcnn_clifford_scenes-quick.py"
    step = "dict(type='equiplug.ExactResize', factor=0.5)"
    (tmp_path / "exact.py").write_text(
        f"_base_ = {str(stock)!r}\n_base_.test_dataloader.dataset.pipeline[1] = {step}"
    )
    options = "--cfg-options", "model.test_cfg.rpn.max_per_img=10"
    status, lines = check(capsys, tmp_path, tmp_path / "exact.py", *options)
    assert (status, lines[-1]) == (1, "The symmetry is first broken by neck.1 (FeatureAdapter)")
