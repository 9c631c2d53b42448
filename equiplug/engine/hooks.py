"""Hooks that keep checkpoints, stop a run that diverges, and draw what a test finds."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from ..datasets.formats.images import read_image
from ..errors import InputError

#: Mixed precision skips a step that overflows, so there a few bad losses in a row are no fault.
_OVERFLOWS_IN_A_ROW = 20


class _DeferredRemoval:
    """A file backend that only notes what it is asked to remove."""

    def __init__(self, backend: Any) -> None:
        self.backend, self.pending = backend, list[str]()

    def remove(self, path: str) -> None:
        self.pending.append(path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)


class SaveThenDelete(CheckpointHook):
    """Deletes an old checkpoint only once the new one is whole."""

    file_backend: Any

    def _save_checkpoint(self, runner: Runner) -> None:
        with self._deleting_afterwards():
            super()._save_checkpoint(runner)

    def _save_best_checkpoint(self, runner: Runner, metrics: dict) -> None:
        with self._deleting_afterwards():
            super()._save_best_checkpoint(runner, metrics)

    @contextmanager
    def _deleting_afterwards(self) -> Iterator[None]:
        backend = self.file_backend
        self.file_backend = deferred = _DeferredRemoval(backend)
        try:
            yield
        finally:
            self.file_backend = backend
        best = [
            getattr(self, "best_ckpt_path", None),
            *getattr(self, "best_ckpt_path_dict", {}).values(),
        ]
        for path in set(deferred.pending) - {self.last_ckpt, *best}:  # a name may be written again
            backend.remove(path)


def diverged(what: str) -> InputError:
    return InputError(
        f"training diverged: {what}. Earlier checkpoints are kept. Lower "
        "optim_wrapper.optimizer.lr or set optim_wrapper.clip_grad, and add --resume"
    )


class StopOnDivergence(Hook):
    """Ends the run at a loss that is NaN or infinite, before another checkpoint is saved."""

    priority = "VERY_HIGH"
    _in_a_row = 0

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: dict | None = None
    ) -> None:
        loss = torch.as_tensor((outputs or {}).get("loss", 0)).item()
        self._in_a_row = 0 if math.isfinite(loss) else self._in_a_row + 1
        if self._in_a_row > _OVERFLOWS_IN_A_ROW * hasattr(runner.optim_wrapper, "loss_scaler"):
            raise diverged(f"the loss is {loss} at step {runner.iter + 1}")


@HOOKS.register_module()
class DrawTestImages(Hook):
    """Writes each test image into ``out_dir``, with its labels beside its detections."""

    def __init__(self, out_dir: str, score_thr: float = 0.3) -> None:
        self.out_dir, self.score_thr = Path(out_dir), score_thr
        self._names: set[str] = set()

    def before_test(self, runner: Runner) -> None:
        dataset, out = runner.test_dataloader.dataset, self.out_dir.resolve()
        folders = {Path(dataset.get_data_info(i)["img_path"]).parent for i in range(len(dataset))}
        if any(folder.resolve() == out for folder in folders):
            raise InputError(f"{out} holds the test images, which pictures would replace")

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence = ()
    ) -> None:
        for sample in outputs:
            path = Path(sample.img_path)
            name = path.name if path.name not in self._names else f"{len(self._names)}_{path.name}"
            self._names.add(name)
            runner.visualizer.add_datasample(
                name,
                read_image(path)[..., ::-1].copy(),
                data_sample=sample,
                pred_score_thr=self.score_thr,
                out_file=str(self.out_dir / name),
            )
