"""Points a config's test at a labelled folder, for ``equiplug test --data``."""

from pathlib import Path

from mmengine import Config

from ..datasets.formats.folder import read_folder
from ..datasets.transforms.pipelines import find_step, pipeline_of
from ..errors import InputError


def score_on_folder(cfg: Config, root: Path, split: str | None, front: str | None) -> str:
    """Replaces the test set, in place, and returns the name of the split that it took.

    The runner then numbers the folder's classes as the checkpoint does.
    """
    folder, is_oriented = read_folder(root), cfg.get("default_scope") == "mmrotate"
    if not split and folder.splits and "val" not in folder.splits:
        raise InputError(f"{root} has no val split; give --split, one of {[*folder.splits, 'all']}")
    split = split or ("val" if folder.splits else "all")
    steps = list(pipeline_of(cfg.test_dataloader))
    if not any("LoadAnnotations" in str(step["type"]) for step in steps):
        labels = dict(type="mmdet.LoadAnnotations", box_type="qbox" if is_oriented else "hbox")
        steps.insert(find_step(steps, "Pack"), labels)
    dataset = dict(
        type="equiplug.OrientedDataset" if is_oriented else "equiplug.UprightDataset",
        data_root=str(root),
        split=split,
        front=front,
        test_mode=True,
        pipeline=steps,
    )
    if folder.numbered:  # its labels are bare numbers, which stand for the model's classes
        dataset["metainfo"] = cfg.test_dataloader.dataset.get("metainfo")
    cfg.test_dataloader = dict(
        batch_size=cfg.test_dataloader.get("batch_size", 1),
        num_workers=cfg.test_dataloader.get("num_workers", 0),
        sampler=dict(type="DefaultSampler", shuffle=False),
        dataset=dataset,
    )
    cfg.test_cfg = cfg.get("test_cfg") or dict(type="TestLoop")
    cfg.test_evaluator = _metric(cfg, is_oriented)
    return split


def _metric(cfg: Config, is_oriented: bool) -> dict:
    """The config's own where that needs no file of labels, so that the scores are comparable."""
    own = cfg.get("test_evaluator")
    kind = str(own.get("type")) if isinstance(own, dict) else ""
    if kind.endswith(("OrientedMetric", "DOTAMetric", "VOCMetric")) and not own.get("format_only"):
        return own
    if kind.endswith(("CocoFileMetric", "CocoMetric")) and not is_oriented:
        kept = ("classwise", "iou_thrs", "proposal_nums", "metric_items")
        return dict(type="equiplug.CocoFileMetric", **{key: own[key] for key in kept if key in own})
    return dict(type="equiplug.OrientedMetric" if is_oriented else "equiplug.CocoFileMetric")
