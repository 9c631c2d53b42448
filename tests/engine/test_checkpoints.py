"""Training loses nothing, and checkpoints run no code and must fit."""

import errno
import os
import shutil
from pathlib import Path

import pytest
import torch
from helpers import refusal
from mmengine import Config
from mmengine.fileio import LocalBackend
from mmengine.hooks import CheckpointHook
from mmengine.logging import HistoryBuffer
from mmengine.model import BaseModel, ImgDataPreprocessor
from mmengine.runner import Runner

from equiplug.engine.checkpoints import FORMAT, read_checkpoint
from equiplug.engine.runner import SafeRunner
from equiplug.errors import InputError


class Model(BaseModel):
    def __init__(self, width=4, classes=2):
        super().__init__()
        self.backbone, self.bbox_head = torch.nn.Linear(3, width), torch.nn.Linear(width, classes)

    def forward(self, x, mode):
        return dict(loss=self.bbox_head(self.backbone(x)).sub(1).square().mean())


def runner(folder, epochs=3, kind=SafeRunner, model=None, **settings):
    torch.manual_seed(0)
    samples = [dict(x=x) for x in torch.randn(8, 3)]
    defaults = dict(
        train_dataloader=torch.utils.data.DataLoader(samples, batch_size=4),
        train_cfg=dict(by_epoch=True, max_epochs=epochs),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=0.1)),
        param_scheduler=[
            dict(type="OneCycleLR", eta_max=0.1, total_steps=6, end=6, by_epoch=False),
            dict(type="MultiStepLR", milestones=[2], end=3),
        ],
        default_hooks=dict(checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=1)),
        experiment_name=os.urandom(4).hex(),
        randomness=dict(seed=0),
        log_level="WARNING",
        cfg=Config(dict(work_dir=str(folder))),
    )
    return kind(model or Model(), str(folder), **defaults | settings)


@pytest.fixture(autouse=True)
def quick_start(monkeypatch):
    monkeypatch.setattr(Runner, "_log_env", lambda *_: None)


@pytest.fixture
def uninterrupted(tmp_path):
    return runner(tmp_path / "whole").train().state_dict()


def assert_resumes(folder, expected):
    resumed = runner(folder, resume=True)
    torch.nn.init.zeros_(resumed.model.backbone.weight)  # so that starting anew would show
    torch.testing.assert_close(resumed.train().state_dict(), expected)


@pytest.mark.parametrize("moment", ["writing", "noting", "deleting"])
def test_killed_while_saving(moment, tmp_path, uninterrupted, monkeypatch):
    folder, left = tmp_path / "run", tmp_path / "as a kill leaves it"
    runner(folder, epochs=1).train()

    def die(_, *arguments):
        if moment == "writing":
            Path(arguments[1]).write_bytes(arguments[0][:100])
        if moment == "noting":
            (folder / "last_checkpoint").write_text("")
        shutil.copytree(folder, left)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "put" if moment == "writing" else "remove", die)
        with pytest.raises(KeyboardInterrupt):
            runner(folder, resume=True).train()
    shutil.rmtree(folder)
    assert all(torch.load(path, weights_only=True) for path in left.glob("*.pth"))
    assert_resumes(left, uninterrupted)


def test_disk_full(tmp_path, uninterrupted, monkeypatch):
    folder = tmp_path / "run"
    runner(folder, epochs=1).train()

    def fill(_, contents, path):
        Path(path).write_bytes(contents[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "put", fill)
        with pytest.raises(OSError, match=r"cannot write .*epoch_2\.pth.*No space"):
            runner(folder, resume=True).train()
    assert [path.name for path in folder.glob("*.p[ta]*")] == ["epoch_1.pth"]
    assert_resumes(folder, uninterrupted)
    assert [path.name for path in folder.glob("*.pth")] == ["epoch_3.pth"]


def test_format_is_plain_and_versioned(tmp_path):
    runner(tmp_path, epochs=1).train()
    saved = torch.load(tmp_path / "epoch_1.pth", weights_only=True)
    assert saved["meta"]["equiplug_format"] == FORMAT
    saved["meta"]["equiplug_format"] += 1
    torch.save(saved, tmp_path / "later.pth")
    with pytest.raises(InputError, match=r"later\.pth has format 2"):
        read_checkpoint(tmp_path / "later.pth")


def test_mmengines_own_checkpoints_open_whole_and_resume(tmp_path, uninterrupted):
    first = runner(tmp_path / "run", epochs=1, kind=Runner)
    first.train()
    logs = read_checkpoint(tmp_path / "run/epoch_1.pth")["message_hub"]["log_scalars"]
    assert logs["train/loss"].mean() == first.message_hub.get_scalar("train/loss").mean()
    assert_resumes(tmp_path / "run", uninterrupted)


def test_no_code_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(dict(state_dict={}, meta=Trap()), tmp_path / "trap.pth")
    with pytest.raises(InputError, match=r"trap\.pth: it would run posix\.mkdir"):
        read_checkpoint(tmp_path / "trap.pth")

    runner(tmp_path, epochs=1).train()
    saved = torch.load(tmp_path / "epoch_1.pth", weights_only=True)
    saved["meta"]["config"] = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    torch.save(saved, tmp_path / "epoch_1.pth")
    runner(tmp_path, resume=True).train()
    assert not (tmp_path / "ran").exists()


def test_only_load_from_may_change_the_classes(tmp_path, capsys):
    trained = runner(tmp_path, epochs=1).train()
    source = dict(load_from=str(tmp_path / "epoch_1.pth"))
    tuned = Model(classes=5)
    tuned.backbone.requires_grad_(False)
    runner(tmp_path / "a", model=tuned, **source).train()
    assert torch.equal(tuned.backbone.weight, trained.backbone.weight)
    assert "start anew: bbox_head.weight, bbox_head.bias" in capsys.readouterr().out
    for model, resume in [(Model(classes=5), True), (Model(width=6), False)]:
        with pytest.raises(InputError, match="size mismatch"):
            runner(tmp_path / "b", model=model, resume=resume, **source).train()


def test_a_damaged_checkpoint_is_named(tmp_path, capsys):
    path = tmp_path / "cut.pth"
    torch.save(dict(state_dict=Model().state_dict()), path)
    path.write_bytes(path.read_bytes()[:300])
    arguments = "check", "faster-rcnn_ci_digits-quick", path
    assert f"cannot load {path}" in refusal(capsys, *arguments)


def test_strict_and_revise_keys_are_honoured(tmp_path):
    source = Model()
    weights = {f"student.{key}": x for key, x in source.state_dict().items() if "backbone" in key}
    torch.save(dict(state_dict=weights), tmp_path / "part.pth")
    run, options = runner(tmp_path), dict(revise_keys=[(r"^student\.", "")])
    with pytest.raises(InputError, match=r"Missing key.*bbox_head"):
        run.load_checkpoint(str(tmp_path / "part.pth"), **options)
    torch.nn.init.zeros_(run.model.backbone.weight)
    run.load_checkpoint(str(tmp_path / "part.pth"), strict=False, **options)
    assert torch.equal(run.model.backbone.weight, source.backbone.weight)


@pytest.mark.parametrize(
    ("method", "private_names"),
    [
        (Runner.__init__, "_load_from _resume _has_loaded _val_dataloader _test_dataloader"),
        (Runner.load_or_resume, "_load_from _resume _has_loaded resume load_checkpoint"),
        (Runner.build_val_loop, "_val_dataloader"),
        (Runner.build_test_loop, "_test_dataloader"),
        (CheckpointHook.after_train_epoch, "_save_checkpoint"),
        (CheckpointHook.after_train_iter, "_save_checkpoint"),
        (CheckpointHook.after_val_epoch, "_save_best_checkpoint"),
        (CheckpointHook._save_checkpoint_with_step, "file_backend remove last_ckpt"),
        (CheckpointHook._save_best_checkpoint, "file_backend best_ckpt_path best_ckpt_path_dict"),
        (HistoryBuffer.__init__, "_log_history _count_history"),
        (ImgDataPreprocessor.forward, "_channel_conversion mean std pad_value"),
    ],
    ids=lambda value: getattr(value, "__qualname__", ""),
)
def test_mmengine_still_uses_the_private_names_that_we_lean_on(method, private_names):
    """If one moved, our override of it would be passed over in silence."""
    assert set(private_names.split()) <= set(method.__code__.co_names)
