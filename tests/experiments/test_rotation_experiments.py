"""The networks, configs and tables of Georgiou's chapter on Clifford convolution."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from detectors import build
from helpers import ROOT, equivariance_error, randn, refusal, relative_error
from mmengine import Config

from equiplug import nn
from equiplug.cli import grid, main
from equiplug.datasets.formats.patches import Patches
from equiplug.evaluation.patches import PatchMetric
from equiplug.experiments import rotation, runs
from equiplug.models.classifiers import VectorHead
from equiplug.models.classifiers.angles import AngleOffsets, angle_loss
from equiplug.models.classifiers.heads import HeadOutput

CONFIGS = ROOT / "configs/rotation"
TURN = torch.tensor([[0.0, 1], [-1, 0]], dtype=torch.float64)


def batch(side, count=4, dtype=torch.float64):
    return dict(
        inputs=torch.rand(count, 1, side, side, dtype=dtype),
        label=torch.arange(count) % 2,
        angle=torch.tensor([0.3, math.nan, 2, 5]).repeat(count // 4),
        period=torch.full((count,), 2 * math.pi),
    )


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.py")), ids=lambda path: path.stem)
def test_every_network_has_gradients_and_is_equivariant(config):
    model = build(config).double()
    data = batch(48 if "vehicles" in config.stem else 28)
    sum(model(**data, mode="loss").values()).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())

    # With batch statistics, so that no layer's output is tiny.
    for module in model.modules():
        module.training &= not isinstance(module, torch.nn.Dropout)
    with torch.no_grad():
        upright, turned = model(data["inputs"]), model(nn.turn_image(data["inputs"]))
    assert relative_error(turned.logits, upright.logits) < 1e-9
    if upright.vectors is not None:
        error = relative_error(turned.vectors, upright.vectors @ TURN)
        assert error > 0.1 if model.head.branch else error < 1e-9


def test_averaging_over_rotations_cancels_a_pull_towards_the_axes():
    def pulled(maps):
        """Points at the centroid, with an error that repeats every quarter turn."""
        rows, columns = (torch.arange(n) - (n - 1) / 2 for n in maps[0].shape[2:])
        angle = (maps[0] * (columns + 1j * rows[:, None])).sum(dim=(2, 3)).angle()
        angle = angle - 0.1 * (4 * angle).sin()
        return HeadOutput(angle, torch.stack([angle.cos(), angle.sin()], dim=2))

    model = build(CONFIGS / "sfcnn-long_mnist-upright.py").eval()
    model.backbone.layers, model.head.forward = torch.nn.Identity(), pulled
    image = torch.zeros(1, 1, 25, 31)
    image[..., 13:16, 19:22] = 1

    def error():
        x, y = model(image).vectors.flatten().tolist()
        return abs(math.atan2(y, x) - math.atan2(2, 5))

    assert error() < 0.01
    model.test_rotations = 1
    assert error() > 0.09


@pytest.mark.parametrize(
    ("name", "action"), [("roteqnet_mp", nn.turn_field), ("sfcnn_mp", nn.turn_orientations)]
)
def test_backbones_are_exact_at_odd_sizes(name, action):
    backbone = build(CONFIGS / f"{name}_mnist-rot.py").backbone.double()
    x = randn(1, 1, 31, 34)
    assert equivariance_error(lambda x: backbone(x)[0], x, nn.turn_image, action) < 1e-10
    plain = torch.nn.Conv2d(1, 4, 3, dtype=x.dtype)
    assert equivariance_error(plain, x, nn.turn_image, nn.turn_image) > 0.1


@pytest.mark.parametrize(
    ("name", "sides"),
    [
        ("roteqnet_cc_mnist-rot", [28, 20, 20, 10, 10, 5, 1]),
        ("sfcnn_cc_mnist-rot", [28, 20, 20, 10, 10, 5, 1]),
        ("roteqnet-full_cc_vehicles", [48, 40, 34, 11, 7, 1]),
        ("sfcnn-full_cc_vehicles", [48, 40, 34, 11, 7, 1]),
    ],
)
def test_sizes_of_tables_5_1_and_5_5(name, sides):
    backbone, found = build(CONFIGS / f"{name}.py").backbone, sides[:1]
    for module in backbone.modules():
        if isinstance(module, nn.CliffordConv2d | nn.SteerableGroupConv2d):
            module.register_forward_hook(lambda _, __, out: found.append(out.shape[-1]))
    backbone(torch.rand(2, 1, sides[0], sides[0]))
    assert found == sides


@pytest.mark.parametrize("op", ["mp", "cc", "steerable"])
def test_initial_gradients_are_smaller_than_with_filters_of_white_noise(op):
    model = build(CONFIGS / f"roteqnet_{op}_mnist-rot.py", {"backbone.widths": (8,) * 5 + (96,)})
    data = batch(28, 8, torch.float32)
    data["inputs"] = torch.nn.functional.interpolate(
        data["inputs"][..., :7, :7], 28, mode="bicubic"
    )
    weights = [p for name, p in model.named_parameters() if name.endswith("conv.weight")]

    def first_layers_gradient():
        (grad,) = torch.autograd.grad(model(**data, mode="loss")["loss_class"], weights[0])
        return grad.norm() * weights[0].norm()

    smooth = first_layers_gradient()
    for weight in weights:
        torch.nn.init.normal_(weight, std=weight.std().item())
    assert first_layers_gradient() > 3 * smooth > 0


def test_linear_logits_see_a_patch_that_has_no_direction():
    slices = torch.rand(4, 6, 4, 1, 1).repeat(1, 1, 2, 1, 1)  # A half turn leaves it unchanged.
    length, linear = (VectorHead(6, 2, orientations=8, logits=x) for x in ("length", "linear"))
    assert not length([slices]).logits.any()
    assert linear([slices]).logits.std(dim=0).min() > 0.1


def test_trains_with_16_bins_and_tests_with_32():
    model = build(CONFIGS / "roteqnet-full_cc_mnist-rot.py")
    convs = [module for module in model.modules() if isinstance(module, nn.CliffordConv2d)]
    for mode, bins in [(True, 16), (False, 32), (True, 16)]:
        model.train(mode)
        assert [conv.bins for conv in convs] == [bins] * 9


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("sfcnn-full_cc", {"head.orientations": 8}, "orientations=8"),
        ("sfcnn-full_cc", {"head.orientations": None}, "orientations=None"),
        ("sfcnn-full_cc", {"head.op": "steerable"}, "mp or cc"),
        ("sfcnn_mp", {"neck": None}, "takes scalars"),
        (
            "sfcnn_mp",
            {
                "neck": dict(
                    _delete_=True,
                    type="equiplug.ColorFPN",
                    in_channels=[96],
                    out_channels=8,
                    num_outs=1,
                )
            },
            "takes a group axis",
        ),
        ("roteqnet_cc", {"backbone.op": "max"}, "op must be"),
        ("roteqnet_cc", {"backbone.widths": (8, 96)}, "one entry for every layer"),
        ("roteqnet_cc", {"backbone.pool_after": (0,)}, "pool_after"),
        ("roteqnet_cc", {"head.in_channels": 8}, "in_channels=8"),
        ("roteqnet_cc", {"angle_weight": 1}, "no angle that can be trained"),
        ("roteqnet-full_mp", {"head.sine_cosine": False}, "sine_cosine=True"),
        ("roteqnet-full_mp", {"angle_weight": 0}, "learns nothing"),
        ("sfcnn-full_cc", {"angle_weight": 0}, "nothing trains the angles"),
        ("sfcnn-full_cc", {"head.logits": "peak"}, "logits must be"),
    ],
)
def test_mismatches_are_refused(name, changes, message):
    with pytest.raises(ValueError, match=message):
        build(CONFIGS / f"{name}_mnist-rot.py", changes)


def unit(angles):
    return torch.stack([angles.cos(), angles.sin()], dim=1)


@pytest.mark.parametrize("period", [math.pi, 2 * math.pi])
def test_offsets_of_unsupervised_angles(period):
    offsets, labels = AngleOffsets(2), torch.arange(400) % 2
    true, periods = torch.rand(400) * period, torch.full((400,), period)
    # Each class has an offset of its own, one at the wrap. An axis may point either way.
    found = true + torch.tensor([period / 2, 1])[labels] + period * torch.randint(2, (400,))
    noisy = unit(found + 0.1 * torch.randn(400))
    offsets.update(noisy, labels, true.masked_fill(torch.arange(400) < 9, math.nan), periods)
    errors = (offsets(unit(found), labels) - true + period / 2) % period - period / 2
    assert errors.abs().max() < 0.03


def test_angle_loss():
    angles, vectors = torch.tensor([1.0, math.nan]), unit(torch.tensor([1 + math.pi, 0]))
    vectors.requires_grad_()
    backwards, on_axis = (angle_loss(vectors, angles, torch.tensor(n * math.pi)) for n in (2, 1))
    assert backwards > 4 > 0.75 > on_axis
    (grad,) = torch.autograd.grad(backwards, vectors)
    assert grad[0] @ vectors[0] > 0.5  # a step shortens it
    assert not grad[1].any()
    short = torch.tensor([[0.0, 0], [1e-30, 0]], requires_grad=True)
    angle_loss(short, torch.ones(2), torch.tensor(math.pi)).backward()
    assert short.grad.abs().max() < 1


def test_metric():
    metric = PatchMetric(recall=["vehicle"])
    metric.dataset_meta = dict(classes=("background", "vehicle"))
    truth = dict(label=[1, 1, 0, 0], angle=[0.1, 1, math.nan, math.nan], period=[math.pi] * 4)
    found = [(1, 2 * math.pi - 0.1), (0, 1.4 + math.pi), (0, 2), (0, 2)]
    metric.process(
        {key: torch.tensor(values) for key, values in truth.items()},
        [dict(label=label, angle=angle) for label, angle in found],
    )
    assert metric.evaluate(4) == pytest.approx(
        {"patch/accuracy": 0.75, "patch/recall_vehicle": 0.5, "patch/angle_error": 0.3}, abs=1e-6
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    main(["data", "mnist-rot", "--out", str(folder / "data/mnist-rot")])
    return folder


@pytest.mark.parametrize("table", rotation.EXPERIMENTS)
def test_every_row_of_every_table_builds(table, home):
    experiment = rotation.EXPERIMENTS[table]
    for model in experiment.models:
        cfg = experiment.config(model, experiment.values[0], "quick", home / "data/mnist-rot", {})
        network = build(cfg)
        assert bool(network.angle_weight) == ("Full" in model and table != "5.3a")
        assert any(isinstance(m, nn.VectorDropout) for m in network.modules()) == ("drop" in model)
        assert cfg.train_dataloader.dataset.get("turn", False) == (table not in ("5.2", "5.4"))


def test_the_full_preset_is_the_chapters(home):
    table = rotation.EXPERIMENTS["5.2"]
    chapter, weiler = (table.config("SFCNN-mp", name, "full", home, {}) for name in table.values)
    assert chapter.model == Config.fromfile(CONFIGS / "sfcnn_mp_mnist-rot.py").model
    assert (chapter.train_cfg.max_epochs, chapter.train_dataloader.batch_size) == (320, 128)
    assert (weiler.train_cfg.max_epochs, weiler.train_dataloader.batch_size) == (40, 64)


def test_the_wide_preset_trains_the_chapters_network_briefly(home):
    cfg = rotation.EXPERIMENTS["5.3b"].config(
        "RotEqNet-Full-cc", "muon", "wide", home / "data/mnist-rot", {}
    )
    assert cfg.model == Config.fromfile(CONFIGS / "roteqnet-full_cc_mnist-rot.py").model
    images = len(Patches.load(home / "data/mnist-rot/train.npz").labels)
    assert abs(cfg.train_cfg.max_epochs * images - 48_000) <= images / 2
    assert cfg.train_dataloader.dataset.turn
    assert cfg.optim_wrapper.optimizer.type == "equiplug.FilterMuon"


def test_table_5_2_uses_the_original_files_if_it_is_given_them(tmp_path):
    assert "bilinear" in rotation.EXPERIMENTS["5.2"].data_command("chapter", tmp_path)
    (tmp_path / "a_test.amat").touch()
    assert rotation.EXPERIMENTS["5.2"].data_command("chapter", tmp_path)[0] == "mnist-rot-original"


def test_learns_upright_digits_and_reads_rotated_ones(home, monkeypatch, capsys):
    """From one upright example of each of two digits, through the commands."""
    digits = Patches.load(home / "data/mnist-rot/train.npz")
    pair = digits.images[[np.argmax(digits.labels == label) for label in (2, 7)]]
    folder = home / "data/mnist-upright"
    folder.mkdir()
    labels, turns = np.tile([0, 1], 64), np.arange(8) // 2
    Patches(pair[labels], labels, np.zeros(128), digits.classes).save(folder / "train.npz")
    turned = np.stack([np.rot90(pair[i % 2], -turn) for i, turn in enumerate(turns)])
    Patches(turned, labels[:8], turns * math.pi / 2, digits.classes).save(folder / "test.npz")

    monkeypatch.chdir(home)
    config = str(CONFIGS / "sfcnn-light_mnist-upright.py")
    settings = ["train_cfg.max_epochs=2", "train_dataloader.batch_size=4"]
    settings += ["optim_wrapper.optimizer.lr=0.02", "model.backbone.pool_dropout=0"]
    main(["train", config, "--work-dir", "run", "--cfg-options", *settings])
    main(["test", config, "run/epoch_2.pth", "--work-dir", "run"])
    accuracy, error = (line.split(": ") for line in capsys.readouterr().out.splitlines()[-2:])
    assert accuracy == ["patch/accuracy", "1.0"]
    assert float(error[1]) < 0.3  # by chance, 1.57
    assert "for detectors" in refusal(capsys, "test", config, "run/epoch_2.pth", "--sweep", "hue")


def test_grid_reports_what_its_checkpoint_predicts(home):
    few = [f"{split}_dataloader.dataset.indices=64" for split in ("train", "test")]
    command = [sys.executable, ROOT / "tools/grid.py", "5.3a", "--work-dir", home / "grid"]
    command += ["--models", "RotEqNet-Full-mp", "--cfg-options", "train_cfg.max_epochs=1", *few]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    header, _, row = (home / "grid/5.3a-quick/results.md").read_text().splitlines()
    assert header == "| model | schedule | accuracy (%) | angle error (rad) |"

    run = home / "grid/5.3a-quick" / f"RotEqNet-Full-mp_schedule{row.split()[3]}_seed0"
    cfg = Config.fromfile(run / "config.py")
    model = build(cfg).eval()
    model.load_state_dict(torch.load(run / "epoch_1.pth", weights_only=True)["state_dict"])
    digits = Patches.load(Path(cfg.test_dataloader.dataset.data_root, "test.npz"))
    images = torch.from_numpy(digits.images[:64]).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        found = model(images, mode="predict")
    labels, angles = (np.array([digit[key] for digit in found]) for key in ("label", "angle"))
    errors = np.abs(np.angle(np.exp(1j * (angles - digits.angles[:64]))))
    accuracy, error = map(float, row.split("|")[3:5])
    assert accuracy == pytest.approx(100 * np.mean(labels == digits.labels[:64]), abs=0.01)
    assert error == pytest.approx(errors.mean(), abs=0.001)


def test_table_5_7_reports_both_passes(home, tmp_path):
    table, model = rotation.EXPERIMENTS["5.7"], "RotEqNet-Full-steerable"
    options = {"train_dataloader.batch_size": 2, "timed_batches": 1}
    runs.prepare(
        tmp_path, table.config(model, "weiler", "quick", home / "data/mnist-rot", options), 0
    )
    runs.finish(table, tmp_path, torch.get_num_threads())
    text = table.summarise({model: {"weiler": [runs.result(tmp_path)]}}, tmp_path)
    header, _, row = text.splitlines()
    assert header == "| model | forward (s) | training step (s) |"
    assert row == "| {} | {forward:.3f} | {training:.3f} |".format(model, **runs.result(tmp_path))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("5.6", "needs --source"),
        ("5.4 --models CI", "its models are RotEqNet-Full-mp"),
        ("5.2 --values fast", "chapter, weiler, cosine"),
        ("5.7 --jobs 2", "cannot share"),
        ("2 --detector a b", "no --detector"),
        ("2 --cfg-options lr", "KEY=VALUE"),
    ],
)
def test_wrong_grids_are_explained(arguments, message, capsys):
    with pytest.raises(SystemExit):
        grid.main(arguments.split())
    assert message in capsys.readouterr().err
