"""Applies ``--cfg-options``, and refuses a key that nothing would read."""

import copy
import difflib
import importlib
import inspect
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from mmengine import Config
from mmengine.optim import DefaultOptimWrapperConstructor
from mmengine.registry import Registry
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings
from torch.utils.data import DataLoader

from ..errors import InputError

#: What is read at the top of a config. Any other name there is a variable, which the file has
#: used up before an option can change it.
_SECTIONS = {*inspect.signature(Runner).parameters, "runner_type", "custom_imports", "predict_cfg"}
_SECTIONS |= {"compile", "sync_bn", "model_wrapper_cfg", "find_unused_parameters"}
_SECTIONS |= {"activation_checkpointing", "efficient_conv_bn_eval"}
_SECTIONS -= {"cfg"}
#: By the name of a part: the keys that mm* takes out of its config before it builds the part.
_BUILDER_KEYS = {
    "optim_wrapper": {"paramwise_cfg", "constructor"},
    "param_scheduler": {"convert_to_iter_based"},
    "default_hooks": {"priority"},
    "custom_hooks": {"priority"},
    "norm_cfg": {"requires_grad"},
    "nms": {"class_agnostic", "split_thr", "max_num"},
}
#: Settings that no constructor checks: their reader looks up the keys that it wants.
_LOOKED_UP = re.compile(
    r"model\.(.+\.)?(train|test)_cfg(\..+)?|\w+_dataloader|env_cfg|auto_scale_lr|.+\.paramwise_cfg"
)
#: Base classes from these packages read no config.
_OUTSIDE = ("abc", "builtins", "torch", "typing")


def apply_options(
    cfg: Config, options: Mapping[str, Any] | None, also_read: Container[str] = ()
) -> None:
    """``cfg.merge_from_dict``, where a new key must be one that the part at its place takes.

    Args:
        also_read: Keys that the caller reads itself.
    """
    if not options:
        return
    existing = set(_places(cfg.to_dict()))
    try:
        cfg.merge_from_dict(copy.deepcopy(dict(options)))
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"--cfg-options {' '.join(options)} does not fit: {error}") from error
    if any(key.startswith("custom_imports") for key in options):
        import_modules_from_strings(**cfg.custom_imports)
    for key in options:
        if key not in also_read and (known := _alternatives(cfg, key, existing)) is not None:
            hint = _suggestions(key, existing | known)
            raise InputError(f"--cfg-options: nothing reads {key}{hint}")


def _places(value: Any, place: str = "") -> Iterator[str]:
    """The dotted name of every setting."""
    if isinstance(value, dict):
        items = list(value.items())
    else:
        items = list(enumerate(value)) if isinstance(value, list) else []
    for key, item in items:
        yield f"{place}{key}"
        yield from _places(item, f"{place}{key}.")


def _alternatives(cfg: Config, key: str, existing: set[str]) -> set[str] | None:
    """None if ``key`` is read. Otherwise the keys that would be, where it went astray."""
    names = key.split(".")
    if names[0] not in _SECTIONS:
        return _SECTIONS
    part = cfg[names[0]]
    for depth, name in enumerate(names[1:], 1):
        place = ".".join(names[:depth])
        if name in ("type", "_delete_", "_scope_") or place.endswith("custom_keys"):
            return None
        if part is None:  # another option has turned the whole part off
            return None
        if isinstance(part, dict) and f"{place}.{name}" not in existing:
            keys, is_complete = _keys_taken(cfg, part, place, name, existing)
            is_near = difflib.get_close_matches(name, keys, 1, cutoff=0.85)
            if name not in keys and (is_complete or is_near):
                return {f"{place}.{other}" for other in keys}
        part = part[int(name)] if isinstance(part, list) else part[name]
    return None


def _keys_taken(
    cfg: Config, part: dict, place: str, name: str, existing: set[str]
) -> tuple[set[str], bool]:
    """Keys that are read in ``part``, and whether any other key can be ruled out."""
    keys = {other for other in part if f"{place}.{other}" in existing}
    if "type" in part:
        taker = _find(part["type"], cfg)
        classes = getattr(taker, "__mro__", [taker]) if taker else []
        signatures = [
            inspect.signature(x).parameters
            for x in (vars(c).get("__init__") if inspect.isclass(c) else c for c in classes)
            if inspect.isfunction(x)
        ]
        keys = keys.union(*signatures, *(_BUILDER_KEYS.get(x, ()) for x in place.split(".")))
        is_closed = signatures and all(p.kind != p.VAR_KEYWORD for p in signatures[0].values())
        is_deeper = any(x.startswith(f"{place}.") and x.endswith(f".{name}") for x in existing)
        return keys - {"self"}, bool(is_closed or is_deeper)
    if not _LOOKED_UP.fullmatch(place):
        return keys | _BUILDER_KEYS.get(place.rpartition(".")[2], set()), False
    if place.endswith("_dataloader"):
        return keys | {*inspect.signature(DataLoader).parameters, "num_batch_per_epoch"}, True
    # As in test_cfg.score_thr for test_cfg.rcnn.score_thr.
    if any(f"{place}.{stage}.{name}" in existing for stage in ("rpn", "rcnn")):
        return keys, True
    return keys | _keys_in_source(cfg, place), True


def _keys_in_source(cfg: Config, place: str) -> set[str]:
    """The words that the code behind this part of the config uses as keys or arguments."""
    readers = [Runner, DefaultOptimWrapperConstructor]
    if place.startswith("model."):
        readers = [_find(name, cfg) for name in _types(cfg.model)]
    bases = {base for reader in readers for base in getattr(reader, "__mro__", ())}
    modules = {inspect.getmodule(x) for x in bases if x.__module__.split(".")[0] not in _OUTSIDE}
    source = "\n".join(inspect.getsource(module) for module in modules if module)
    found = re.findall(r"[\"'](\w+)[\"']|cfg\w*\.([\w.]+)|(\w+)(?:=|: \w)", source)
    return {word for match in found for word in "".join(match).split(".")}


def _types(part: Any) -> Iterator[Any]:
    if isinstance(part, dict):
        yield from [part["type"]] if "type" in part else []
        part = list(part.values())
    for item in part if isinstance(part, list | tuple) else ():
        yield from _types(item)


def _find(name: Any, cfg: Config) -> Any:
    """The class of this name in any registry of the config's scope, or None."""
    if not isinstance(name, str):
        return name
    module = importlib.import_module(f"{cfg.get('default_scope') or 'mmengine'}.registry")
    registries = [module.MODELS, *(x for x in vars(module).values() if isinstance(x, Registry))]
    found = filter(callable, (registry.get(name) for registry in registries))
    return next(found, None) or getattr(importlib.import_module("mmcv.ops"), name, None)


def _suggestions(key: str, places: set[str]) -> str:
    """Names the settings of the same last name, or else those that are most like the key."""
    read = sorted(place for place in places if place.partition(".")[0] in _SECTIONS)
    last_names = {place: place.rpartition(".")[2] for place in read}
    name = key.rpartition(".")[2]
    best = [] if name in last_names.values() else difflib.get_close_matches(key, read, 1)
    if not best:
        alike = difflib.get_close_matches(name, last_names.values(), 1)
        namesakes = [place for place in read if last_names[place] in alike]
        best = difflib.get_close_matches(key, namesakes, 3, cutoff=0)
    return f"; did you mean {' or '.join(best)}?" if best else ""
