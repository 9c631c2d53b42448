"""mmengine's runner, made to lose nothing when it is killed or the disk fills."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..datasets.oriented_dataset import check_heading_labels
from .checkpoints import load_weights, make_plain, read_checkpoint


@RUNNERS.register_module()
class SafeRunner(Runner):
    """A checkpoint appears whole, before any older one goes, and must fit the model that loads it.

    Only ``load_from`` in training may have other classes.
    """

    _fine_tunes = False

    def train(self) -> Any:
        self._fine_tunes = not self._resume
        return super().train()

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        built = super().build_dataloader(dataloader, *args, **kwargs)
        check_heading_labels(self.model, getattr(built, "dataset", None))
        return built

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        if isinstance(hook, dict) and hook.get("type") in ("CheckpointHook", CheckpointHook):
            hook = dict(hook, type=_SaveThenDelete)
        super().register_hook(hook, priority)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_save_checkpoint":
            make_plain(kwargs["checkpoint"])

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        if "://" in out_dir:  # object stores write whole files
            return super().save_checkpoint(out_dir, filename, *args, **kwargs)
        path = Path(out_dir, filename)
        partial = path.with_name(".checkpoint.partial")
        try:
            super().save_checkpoint(str(path.parent), partial.name, *args, **kwargs)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            raise OSError(
                f"cannot write {path}, but earlier checkpoints are whole: {error}"
            ) from error
        finally:
            partial.unlink(missing_ok=True)

    def load_or_resume(self) -> None:
        if self._resume and self._load_from is None:  # type: ignore[has-type]
            self._load_from = latest_checkpoint(Path(self.work_dir))
            self._resume = self._load_from is not None
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *_: Any, **__: Any) -> dict:
        checkpoint = read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        model = self.model.module if is_model_wrapper(self.model) else self.model
        if kept := load_weights(model, checkpoint, filename, new_classes=self._fine_tunes):
            self.logger.warning(
                f"{filename} has other classes, so these start anew: {', '.join(kept)}"
            )
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint


def latest_checkpoint(folder: Path) -> str | None:
    """mmengine's note of it may be cut short, or name a folder that has moved."""
    note = folder / "last_checkpoint"
    named = note.read_text().strip() if note.is_file() else ""
    for path in (folder / Path(named).name, Path(named)):
        if path.is_file():
            return str(path)
    if "://" in named:
        return named
    found = filter(
        None, (re.fullmatch(r"(?:epoch|iter)_(\d+)", p.stem) for p in folder.glob("*.pth"))
    )
    last = max(found, key=lambda name: int(name[1]), default=None)
    return str(folder / f"{last[0]}.pth") if last else None


class _Undeleting:
    """A file backend that only notes what it is asked to remove."""

    def __init__(self, backend: Any) -> None:
        self.backend, self.doomed = backend, list[str]()

    def remove(self, path: str) -> None:
        self.doomed.append(path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)


class _SaveThenDelete(CheckpointHook):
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
        self.file_backend = deferred = _Undeleting(backend)
        try:
            yield
        finally:
            self.file_backend = backend
        best = [
            getattr(self, "best_ckpt_path", None),
            *getattr(self, "best_ckpt_path_dict", {}).values(),
        ]
        for path in set(deferred.doomed) - {self.last_ckpt, *best}:  # a name may be written again
            backend.remove(path)
