"""The model file: weights, classes and the config that inference needs, as one safetensors file.

docs/training.md describes the format.
"""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config, DefaultScope
from mmengine.model import BaseModel
from mmengine.registry import METRICS, MODELS
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from ..datasets.transforms.pipelines import pipeline_of
from ..errors import InputError
from ..staging import write_bytes
from .checkpoints import MODEL_FORMAT_KEY, load_weights
from .safe_config import FILE_KEYS, check_config, check_part

FORMAT = 1
_DATASET_KEYS = ("classes", "image_size", "longest_side", "front")
_TUPLE = "__tuple__"
_LONGEST_JSON = 2**20


def save_model(path: str | Path, cfg: Config, state_dict: Mapping[str, Tensor], meta: dict) -> None:
    """Writes the file whole or not at all, and only if ``read_model`` would accept it.

    Args:
        meta: A checkpoint's ``meta``, of which ``dataset_meta`` is kept. Where that names no
            classes, the config's test set must.
    """
    path = Path(path)
    known = {**cfg.test_dataloader.dataset.get("metainfo", {}), **(meta.get("dataset_meta") or {})}
    with _refusing(f"cannot write {path}"):
        settings = _inference_settings(cfg)
        dataset_meta = {key: _as_data(known[key]) for key in _DATASET_KEYS if key in known}
        _check_dataset_meta(dataset_meta)
        check_config(settings)
        model = _build(settings, state_dict)
    load_weights(model, dict(state_dict=state_dict), "the weights")
    tensors = {key: x.cpu().contiguous().clone() for key, x in model.state_dict().items()}
    header = {
        MODEL_FORMAT_KEY: str(FORMAT),
        "config": json.dumps(_mark_tuples(settings)),
        "dataset_meta": json.dumps(_mark_tuples(dataset_meta)),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, save(tensors, header))


def read_model(path: str | Path) -> tuple[Config, dict]:
    """The config, and a checkpoint with ``state_dict`` and ``meta``. It runs none of their code."""
    settings, checkpoint = read_contents(path)
    with _refusing(f"cannot load {path}"):
        check_config(settings)
        model = _build(settings, checkpoint["state_dict"])
    load_weights(model, checkpoint, path)
    metainfo = dict(classes=checkpoint["meta"]["dataset_meta"]["classes"])
    dataset = dict(pipeline=settings.pop("test_pipeline"), metainfo=metainfo)
    settings["test_dataloader"] = dict(dataset=dataset)
    # Given no text, Config would read the file as text.
    return Config(settings, cfg_text="\n", filename=str(path)), checkpoint


def read_contents(path: str | Path) -> tuple[dict, dict]:
    """The settings, which are not yet safe to build, and the checkpoint."""
    if not Path(path).expanduser().is_file():
        raise InputError(f"the model {path} is not a file")
    with _refusing(f"cannot load {path}"), safe_open(Path(path).expanduser(), "pt") as file:
        header = file.metadata() or {}
        version = header.get(MODEL_FORMAT_KEY)
        if version is None:
            raise ValueError("it holds weights alone; `equiplug export` makes a model file")
        if version != str(FORMAT):
            raise ValueError(f"it has format {version[:9]}, and this equiplug reads {FORMAT}")
        settings, dataset_meta = (_parse(header, key) for key in ("config", "dataset_meta"))
        _check_dataset_meta(dataset_meta)
        weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    meta = {"dataset_meta": dataset_meta, MODEL_FORMAT_KEY: FORMAT}
    return settings, dict(state_dict=weights, meta=meta)


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, SafetensorError) as error:
        raise InputError(f"{what}: {error}") from error


def _inference_settings(cfg: Config) -> dict:
    settings = dict(
        default_scope=cfg.get("default_scope") or "mmdet",
        model=_as_data(cfg.model),
        test_pipeline=_as_data(list(pipeline_of(cfg.test_dataloader))),
    )
    if cfg.get("predict_cfg"):
        settings["predict_cfg"] = _as_data(cfg.predict_cfg)
    evaluator = _as_data(cfg.get("test_evaluator"))
    try:
        check_part(evaluator, "test_evaluator", METRICS, settings["default_scope"])
    except ValueError:  # such as a metric that writes files; the detector is whole without it
        return settings
    return settings | dict(test_evaluator=evaluator) if evaluator else settings


def _as_data(value: Any) -> Any:
    """Plain values, without the settings that name files, and with classes by their names."""
    if isinstance(value, Mapping):
        return {k: _as_data(v) for k, v in value.items() if not FILE_KEYS.fullmatch(str(k))}
    if isinstance(value, list | tuple | range):
        return (tuple if isinstance(value, tuple) else list)(map(_as_data, value))
    if isinstance(value, np.ndarray | np.generic | Tensor):
        return value.tolist()
    if callable(value) and hasattr(value, "__name__"):  # from a config that imports its types
        package = value.__module__.partition(".")[0]
        prefix = f"{package}." if package in ("equiplug", "mmdet", "mmrotate") else ""
        return prefix + value.__name__
    return value


def _mark_tuples(value: Any) -> Any:
    """JSON has only lists, and some parts insist on a tuple."""
    if isinstance(value, dict):
        return {key: _mark_tuples(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = list(map(_mark_tuples, value))
        return {_TUPLE: items} if isinstance(value, tuple) else items
    return value


def _parse(header: dict[str, str], key: str) -> dict:
    def restore(item: dict) -> Any:
        return tuple(item[_TUPLE]) if isinstance(item.get(_TUPLE), list) else item

    text = header.get(key, "null")
    if len(text) > _LONGEST_JSON:
        raise ValueError(f"its {key} has {len(text)} characters, and the limit is {_LONGEST_JSON}")
    value = json.loads(text, object_hook=restore)
    if not isinstance(value, dict):
        raise ValueError(f"it has no {key}")
    return value


def _check_dataset_meta(meta: dict) -> None:
    classes = meta.get("classes")
    if not (isinstance(classes, list | tuple) and all(isinstance(x, str) for x in classes)):
        raise ValueError("dataset_meta must list the names of the classes")
    if unknown := meta.keys() - set(_DATASET_KEYS):
        raise ValueError(f"dataset_meta has the unknown entry {min(unknown)!r}")
    size = meta.get("image_size", (1, 1))
    sides = [*size, meta.get("longest_side", 1)] if isinstance(size, list | tuple) else []
    if len(sides) != 3 or not all(isinstance(x, int | float) and 1 <= x <= 10**6 for x in sides):
        raise ValueError("dataset_meta's image_size and longest_side must be sizes in pixels")


def _build(settings: dict, weights: Mapping[str, Tensor]) -> nn.Module:
    """Builds the model, but stops once it is far larger than the weights that came with it."""
    left = dict(weights=4 * sum(x.numel() for x in weights.values()) + 2**20)
    left["modules"] = 20 * len(weights) + 1000
    thread = threading.get_ident()

    def count(parent: nn.Module, name: str, part: Tensor | nn.Module | None) -> None:
        kind, amount = ("weights", part.numel()) if isinstance(part, Tensor) else ("modules", 1)
        if threading.get_ident() == thread:  # torch's hooks see every thread's modules
            left[kind] -= amount
            if left[kind] < 0:
                raise ValueError(f"it has far more {kind} than were saved")

    try:
        with (
            DefaultScope.overwrite_default_scope(settings["default_scope"]),
            torch_module.register_module_parameter_registration_hook(count),
            torch_module.register_module_module_registration_hook(count),
        ):
            model = MODELS.build(Config(settings).model)
    except Exception as error:  # a part can refuse its arguments in any way
        raise ValueError(f"the config's model cannot be built: {error}") from error
    if not isinstance(model, BaseModel):
        raise ValueError(f"the config's model is a {type(model).__name__}, not a detector")
    return model
