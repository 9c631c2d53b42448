"""``--cfg-options`` and mistakes in configs."""

import pytest
import torch
from helpers import COLOR_CONFIG, refusal

from equiplug.cli import config
from equiplug.engine.options import apply_options
from equiplug.errors import InputError, describe


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("max_epochs", "train_cfg.max_epochs"),
        ("optimizer.lr", "optim_wrapper.optimizer.lr"),
        ("optim_wrapper.lr", "optim_wrapper.optimizer.lr"),
        ("data_root", "train_dataloader.dataset.data_root"),  # a variable of the config
        ("model.test_cfg.rcnn.score_thresh", "model.test_cfg.rcnn.score_thr"),
        ("model.test_cfg.score_thr", "model.test_cfg.rcnn.score_thr"),
        ("test_cfg.rcnn.score_thr", "model.test_cfg.rcnn.score_thr"),
        ("model.test_cfg.rcnn.nms.iou_thr", "model.test_cfg.rcnn.nms.iou_threshold"),
        ("train_dataloader.batchsize", "train_dataloader.batch_size"),
        ("default_hooks.checkpoint.savebest", "default_hooks.checkpoint.save_best"),
        ("model.backbone.greyscale", "model.backbone.grayscale"),
        ("score_thresh", "model.test_cfg.rcnn.score_thr"),
        ("loadfrom", "load_from"),
    ],
)
def test_a_key_that_nothing_reads_is_refused(key, meant):
    with pytest.raises(InputError, match=f"nothing reads {key}; did you mean .*{meant}"):
        config.read(COLOR_CONFIG, {key: 1})


def test_real_new_keys_are_taken():
    options = {
        "load_from": "start.pth",
        "model.backbone.pooling": "coset_max",
        "model.test_cfg.rcnn.nms.class_agnostic": True,
        "model.train_cfg.rpn.sampler.neg_pos_ub": 3,
        "model.test_cfg.rpn.score_thr": 0.1,
        "train_dataloader.pin_memory": True,
        "train_dataloader.dataset.indices": 8,
        "train_dataloader.dataset.pipeline.0.to_float32": True,
        "train_cfg.val_begin": 2,
        "optim_wrapper.accumulative_counts": 2,
        "optim_wrapper.optimizer.betas": (0.9, 0.99),
        "optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult": 0.1,
        "optim_wrapper.paramwise_cfg.norm_decay_mult": 0,
        "param_scheduler.1.eta_min": 1e-5,
        "default_hooks.checkpoint.save_best": "auto",
        "default_hooks.timer.type": "IterTimerHook",
        "test_evaluator.classwise": True,
        "randomness.deterministic": True,
        "env_cfg.cudnn_benchmark": True,
    }
    cfg, expected = config.read(COLOR_CONFIG), config.read(COLOR_CONFIG)
    apply_options(cfg, options)
    expected.merge_from_dict(options)
    assert cfg.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model = dict(", "cannot read the config"),
        ("model = dict(backbone=dict(type='Nonsense'))", "Nonsense is not in the"),
        ("model = dict(backbone=dict(depth=3))", "unexpected keyword argument 'depth'"),
        ("model = dict(backbone=dict(rotations=0))", "rotations"),
        ("model = None", "(--traceback shows where)"),
    ],
)
def test_any_mistake_in_a_config_ends_in_one_line(text, cause, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(f"_base_ = {str(COLOR_CONFIG)!r}\n{text}")
    (line,) = refusal(capsys, "check", tmp_path / "mine.py").splitlines()
    assert line.startswith("equiplug check: error: ")
    assert cause in line


def test_the_traceback_is_there_on_request(capsys):
    assert len(refusal(capsys, "train", "missing.py", "--nonsense").splitlines()) == 1
    said = refusal(capsys, "train", "missing.py", "--traceback")
    assert said.startswith("Traceback")
    assert "config.py" in said


def test_a_workers_error_loses_its_traceback():
    try:
        raise InputError("a.png is damaged")
    except InputError:
        passed_on = torch._utils.ExceptionWrapper(where="in DataLoader worker process 0")
    with pytest.raises(InputError) as error:
        passed_on.reraise()
    assert describe(error.value) == "a.png is damaged"
