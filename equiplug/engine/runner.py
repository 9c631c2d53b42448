"""mmengine's runner, made to lose no work and to refuse what would be wrong in silence."""

import copy
import os
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import broadcast, is_distributed, master_only
from mmengine.hooks import CheckpointHook
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from mmengine.utils import apply_to

from ..datasets.oriented_dataset import check_heading_labels
from ..datasets.transforms.loading import with_image_reader
from ..errors import InputError
from . import datasets
from .checkpoints import WRAPPER_PREFIX, load_weights, make_plain, non_finite, read_checkpoint
from .hooks import SaveThenDelete, StopOnDivergence, diverged
from .schedule import following_the_config


@RUNNERS.register_module()
class SafeRunner(Runner):
    """A ``Runner`` with the guarantees that docs/training.md lists.

    A checkpoint appears whole, before any older one goes, and must fit the model that loads it.
    Only ``load_from`` in training may have other classes.
    """

    _load_from: str | None
    _resume: bool
    _has_loaded: bool
    _trains = False
    #: The classes of the checkpoint that was loaded last.
    _loaded_classes: tuple[str, ...] | None = None

    def setup_env(self, env_cfg: dict) -> None:
        if self.distributed and get_device() == "cpu" and not is_distributed():
            # mmengine's launchers select a GPU, whatever the backend.
            if self.launcher != "pytorch":
                raise InputError(f"--launcher {self.launcher} needs a GPU; on CPUs use torchrun")
            seconds = env_cfg.get("dist_cfg", {}).get("timeout", 1800)
            torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=seconds))
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: Any) -> Any:
        if self.distributed and get_device() == "cpu" and not is_model_wrapper(model):
            unused = self.cfg.get("find_unused_parameters", False)
            usual = dict(broadcast_buffers=False, find_unused_parameters=unused)
            model_wrapper_cfg = dict(model_wrapper_cfg or usual, device_ids=None)
        return super().wrap_model(model_wrapper_cfg, model)

    def train(self) -> Any:
        self._trains = True
        self._refuse_used_work_dir()
        datasets.check_num_classes(self.cfg.get("model"), self._trained_classes())
        self.register_hook(StopOnDivergence())
        return super().train()

    def _refuse_used_work_dir(self) -> None:
        work_dir = Path(self.work_dir)
        elsewhere = (x.out_dir for x in self.hooks if isinstance(x, CheckpointHook) and x.out_dir)
        folders = [work_dir, *(Path(out_dir, work_dir.name).resolve() for out_dir in elsewhere)]
        last = next(filter(None, map(latest_checkpoint, folders)), None)
        used = last or next((x for folder in folders for x in folder.glob("best_*.pth")), None)
        source = (self._load_from or last) if self._resume else None
        continues = source and (
            source == last or Path(source).resolve().parent in map(Path.resolve, folders)
        )
        if used and not continues:
            raise InputError(
                f"{work_dir} holds another run's checkpoints, such as {Path(used).name}, which "
                "this run would replace: continue it with --resume, or choose another --work-dir"
            )

    def dump_config(self) -> None:
        """Only training leaves its config in the work dir, and never over the file it came from."""
        source = Path(self.cfg.filename or "")
        if self._trains and source.resolve() != Path(self.work_dir, source.name).resolve():
            super().dump_config()

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        super().register_hook(_swapped(hook, "CheckpointHook", lambda: SaveThenDelete), priority)

    def build_evaluator(self, evaluator: Any) -> Any:
        def metric() -> type:  # MMRotate is imported only for a config that names it
            from ..evaluation.dota import CornerDOTAMetric

            return CornerDOTAMetric

        return super().build_evaluator(_swapped(evaluator, "DOTAMetric", metric))

    def build_visualizer(self, visualizer: Any = None) -> Any:
        if isinstance(visualizer, dict):  # without a backend it would record no scalars
            visualizer = {"vis_backends": [dict(type="LocalVisBackend")], **visualizer}
        return super().build_visualizer(visualizer)

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataloader, dict):
            dataloader = copy.deepcopy(dataloader)
            for dataset in datasets.dataset_configs(dataloader):
                if dataset.get("pipeline"):
                    dataset["pipeline"] = with_image_reader(dataset["pipeline"])
        built = super().build_dataloader(dataloader, *args, **kwargs)
        check_heading_labels(self.model, getattr(built, "dataset", None))
        return built

    def build_val_loop(self, loop: Any) -> Any:
        return self._numbered_as_trained(super().build_val_loop, loop, "val_dataloader")

    def build_test_loop(self, loop: Any) -> Any:
        return self._numbered_as_trained(super().build_test_loop, loop, "test_dataloader")

    def _numbered_as_trained(self, build: Callable, loop: Any, name: str) -> Any:
        """Builds the loop, and again if its data numbers the classes otherwise than the model."""
        built = build(loop)
        if built is loop:
            return loop
        dataset, trained = built.dataloader.dataset, self._trained_classes()
        own = datasets.classes_of(dataset)
        if own and trained and (classes := datasets.in_trained_order(dataset, trained)) != own:
            if not isinstance(getattr(self, f"_{name}"), dict):
                raise InputError(f"{name} must number its classes as the model does: {trained}")
            for dataloader in (getattr(self, f"_{name}"), self.cfg.get(name, {})):
                datasets.set_classes(dataloader, classes)
            built = build(loop)
        datasets.check_num_classes(self.cfg.get("model"), trained or own)
        return built

    def _trained_classes(self) -> tuple[str, ...]:
        if self._trains:
            return datasets.classes_of(self.train_dataloader.dataset)
        if self._loaded_classes is None and self._load_from:
            return _classes_in(read_checkpoint(self._load_from))
        return self._loaded_classes or ()

    @cached_property
    def _image_sizes(self) -> dict:
        return datasets.image_sizes(self.train_dataloader.dataset)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_train":  # by now nothing has refused the run
            self.dump_config()
        if fn_name == "before_val_epoch" and self.distributed:
            # Each rank has its own running statistics, but a checkpoint holds the first one's.
            for buffer in self.model.buffers():
                broadcast(buffer)
        if fn_name == "before_save_checkpoint":
            checkpoint = kwargs["checkpoint"]
            if name := non_finite(checkpoint["state_dict"]):
                raise diverged(f"{name} holds NaN or infinity")
            make_plain(checkpoint)
            checkpoint["meta"].get("dataset_meta", {}).update(self._image_sizes)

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
        if self._resume and self._load_from is None:
            self._load_from = latest_checkpoint(Path(self.work_dir))
            self._resume = self._load_from is not None
        super().load_or_resume()

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        with following_the_config(self):
            super().resume(filename, *args, **kwargs)

    def load_checkpoint(
        self,
        filename: str,
        map_location: Any = "cpu",
        strict: bool = True,
        revise_keys: Sequence[tuple[str, str]] = WRAPPER_PREFIX,
    ) -> dict:
        """Unlike mmengine's, it is strict unless told otherwise."""
        checkpoint = read_checkpoint(filename)
        self._loaded_classes = _classes_in(checkpoint)
        if self._trains and self._resume and not self._has_loaded:
            self._check_resumable(checkpoint, filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        model = self.model.module if is_model_wrapper(self.model) else self.model
        fine_tunes = self._trains and not self._resume
        if kept := load_weights(model, checkpoint, filename, fine_tunes, strict, revise_keys):
            self.logger.warning(
                f"{filename} has other classes, so these start anew: {', '.join(kept)}"
            )
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return apply_to(checkpoint, torch.is_tensor, lambda tensor: tensor.to(map_location))

    def _check_resumable(self, checkpoint: dict, filename: str) -> None:
        if "message_hub" not in checkpoint:
            raise InputError(f"{filename} holds no run to resume; fine-tune it with load_from")
        if self._loaded_classes and self._loaded_classes != self._trained_classes():
            raise InputError(
                f"{filename} was trained on the classes {self._loaded_classes}, but the data now "
                f"has {self._trained_classes()}; fine-tune it with load_from"
            )
        for key in self._image_sizes:  # mmengine would warn that the data set has no such entries
            checkpoint["meta"].get("dataset_meta", {}).pop(key, None)


def _classes_in(checkpoint: dict) -> tuple[str, ...]:
    return tuple((checkpoint.get("meta", {}).get("dataset_meta") or {}).get("classes") or ())


def _swapped(cfg: Any, name: str, replacement: Callable[[], type]) -> Any:
    """The config of a hook or an evaluator, with our subclass in place of the stock class."""
    if isinstance(cfg, list):
        return [_swapped(part, name, replacement) for part in cfg]
    if not isinstance(cfg, dict):
        return cfg
    if "metrics" in cfg and "Metric" not in str(cfg.get("type")):
        return dict(cfg, metrics=_swapped(cfg["metrics"], name, replacement))
    own = getattr(cfg.get("type"), "__name__", str(cfg.get("type"))).rpartition(".")[2]
    return dict(cfg, type=replacement()) if own == name else cfg


def latest_checkpoint(folder: Path) -> str | None:
    """The run's last checkpoint, even if ``last_checkpoint`` is cut short or the folder moved."""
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
