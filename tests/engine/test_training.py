"""A run replaces no other run, stops when it diverges, and resumes on today's schedule."""

import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner
from test_checkpoints import Model, quick_start, runner  # noqa: F401

from equiplug.engine.checkpoints import read_checkpoint
from equiplug.errors import InputError

COSINE = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=3),
    dict(type="CosineAnnealingLR", by_epoch=False),
    dict(type="MultiStepLR", milestones=[1, 4], gamma=0.5),
]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_used_work_dir_is_left_as_it_is(tmp_path):
    for name in ("mine", "other"):
        runner(tmp_path / name, epochs=1).train()
    before = contents(tmp_path / "mine")
    assert len(before) == 3  # the checkpoint, its note and the config
    elsewhere = dict(load_from=str(tmp_path / "other/epoch_1.pth"))
    for settings in ({}, elsewhere, dict(elsewhere, resume=True)):
        with pytest.raises(InputError, match=r"epoch_1\.pth.*--resume"):
            runner(tmp_path / "mine", **settings).train()
    assert contents(tmp_path / "mine") == before


def test_a_config_in_the_work_dir_is_not_replaced(tmp_path):
    (tmp_path / "config.py").write_text("mine = 1  # and a comment")
    runner(tmp_path, epochs=1, cfg=Config.fromfile(tmp_path / "config.py")).train()
    assert (tmp_path / "config.py").read_text() == "mine = 1  # and a comment"


@pytest.mark.parametrize(("step", "cause"), [(3, "the loss is nan"), (4, "weight holds NaN")])
def test_a_run_that_diverges_stops_and_keeps_its_checkpoint(step, cause, tmp_path):
    model, steps = Model(), iter(range(1, 99))
    model.backbone.weight.register_hook(lambda x: x * (torch.nan if next(steps) == step else 1))
    with pytest.raises(InputError, match=cause):
        runner(tmp_path, model=model).train()
    (kept,) = tmp_path.glob("*.pth")
    assert kept.name == "epoch_1.pth"
    assert read_checkpoint(kept)["state_dict"]["backbone.weight"].isfinite().all()


def test_diverged_weights_are_refused(tmp_path):
    weights = Model().state_dict()
    weights["bbox_head.bias"][0] = torch.inf
    torch.save(dict(state_dict=weights), tmp_path / "bad.pth")
    with pytest.raises(InputError, match=r"bbox_head\.bias holds NaN or infinity"):
        runner(tmp_path, load_from=str(tmp_path / "bad.pth")).train()


def rates(folder, epochs, **settings):
    run = runner(folder, epochs, **{"param_scheduler": COSINE, **settings})
    run.train()
    return list(run.message_hub.get_scalar("train/lr").data[0])


def test_more_epochs_follow_the_longer_schedule(tmp_path):
    expected = rates(tmp_path / "whole", 6, kind=Runner)
    rates(tmp_path / "run", 2)
    assert rates(tmp_path / "run", 6, resume=True)[-8:] == pytest.approx(expected[-8:])
    assert expected[-8] > 0.02


@pytest.mark.parametrize("schedule", [COSINE, None])
def test_a_resumed_run_takes_a_lower_rate(schedule, tmp_path):
    lower = dict(optim_wrapper=dict(optimizer=dict(type="AdamW", lr=0.01)))
    expected = rates(tmp_path / "whole", 2, param_scheduler=schedule, **lower)
    rates(tmp_path / "run", 1, param_scheduler=schedule)
    found = rates(tmp_path / "run", 2, param_scheduler=schedule, resume=True, **lower)
    assert found[-2:] == pytest.approx(expected[-2:])


def test_more_epochs_after_a_schedule_with_a_fixed_end_are_refused(tmp_path):
    fixed = dict(param_scheduler=dict(type="CosineAnnealingLR", by_epoch=False, T_max=3, end=4))
    rates(tmp_path, 2, **fixed)
    with pytest.raises(InputError, match="param_scheduler has ended"):
        rates(tmp_path, 4, resume=True, **fixed)
