"""What the config in a model file may hold.

A config is code even as JSON: mmengine imports any dotted name that it finds under ``type``, mmcv
evaluates the type of an NMS, and some parts open files or ask a model hub while they are built.
So each type is looked up here without importing it, and every other string must be a plain word.
"""

import importlib
import inspect
import math
import re
from typing import Any

from mmengine.registry import METRICS, MODELS, TASK_UTILS, TRANSFORMS, Registry

SCOPES = ("mmdet", "mmrotate", "mmengine")
#: Settings that name a file, a host or weights to start from. Inference needs none of them.
FILE_KEYS = re.compile(
    r"init_cfg|pretrained|checkpoint|backend_args|file_client_args|format_only|merge_patches"
    r"|(\w+_)?(file|path|dir|root|ckpt)|(outfile|seg|img)_prefix"
)

#: Where the classes of each registry may be defined. Trackers and language models are left out.
_SOURCES = {
    MODELS.name: r"torch\.nn|mmcv\.(cnn\.bricks|ops)|mmengine\.(model\.base_model|utils\.dl_utils)"
    r"|mm(det|rotate)\.models\.(backbones|necks|(dense|roi|seg)_heads|detectors|layers|losses"
    r"|data_preprocessors)",
    TASK_UTILS.name: r"mm(det|rotate)\.models\.task_modules\.(assigners|samplers|coders|prior_\w+)",
    TRANSFORMS.name: r"mm(cv|(det|rotate)\.datasets)\.transforms\.(loading|processing|transforms"
    r"|formatting)",
    METRICS.name: r"mm(det|rotate)\.evaluation\.metrics\.(coco|voc|dota|rotated_coco)_metric",
}
#: A class that takes one of these opens a file or a hub, even if the config leaves it out, or runs
#: further pipelines, whose cost has no bound.
_UNSAFE_ARGUMENTS = {"teacher_config", "lang_model_name", "language_model", "detector"}
_UNSAFE_ARGUMENTS |= {"transforms"}
_TASK_KEYS = re.compile(r"(\w+_)?(assigner|sampler|coder|generator|calculator|costs?)")
#: mmcv and MMDetection look these up outside the registries.
_UNREGISTERED = {
    "nms": {"nms", "soft_nms", "nms_rotated", "nms_quadri"},
    "roi_layer": {"RoIAlign", "RoIPool", "RoIAlignRotated", "SimpleRoIAlign"}
    | {"RiRoIAlignRotated", "DeformRoIPoolPack", "ModulatedDeformRoIPoolPack"},
    "adapt_cfg": {"offset", "dilation"},
}
#: The largest size of a number, by the name of its setting. The first match counts.
_LIMITS = {
    r"(scale_)?factor": 16,
    r"\w*kernel\w*|orientations|rotations|out(put)?_size|sampl(e_num|ing_ratio)|num_outs|passes"
    r"|scales_per_octave": 128,
    r"nms_pre|max_per_img|max_num|split_thr|num": 10**6,
    r"regress_ranges?|scale_ranges": math.inf,
    r".*": 2**15,
}
_LONGEST_LIST = 2048


def check_config(cfg: dict) -> None:
    """Raises ``ValueError``, naming the setting, unless the config is safe to build."""
    scope = _checked_scope(cfg.get("default_scope"), "default_scope")
    registries = dict(model=MODELS, test_pipeline=TRANSFORMS, test_evaluator=METRICS)
    for key in cfg.keys() - {"default_scope"}:
        if key not in (*registries, "predict_cfg"):
            raise ValueError(f"the config has the unknown setting {key!r}")
        check_part(cfg[key], key, registries.get(key), scope)
    if not isinstance(cfg.get("model"), dict) or "type" not in cfg["model"]:
        raise ValueError("the config has no model")
    steps = cfg.get("test_pipeline")
    if not isinstance(steps, list) or not all(isinstance(x, dict) and "type" in x for x in steps):
        raise ValueError("test_pipeline must be a list of steps")
    if sum("Resize" in step["type"] for step in steps) > 2:
        raise ValueError("test_pipeline resizes more than twice")


def check_part(value: Any, place: str, registry: Registry | None, scope: str) -> None:
    """Checks the value at the dotted ``place``, whose types must be in ``registry``."""
    key = place.rpartition(".")[2]
    if isinstance(value, dict):
        scope = _checked_scope(value.get("_scope_", scope), f"{place}._scope_")
        if "type" in value:
            _check_type(value["type"], place, registry, scope)
        for name in value.keys() - {"type", "_scope_"}:
            if not (isinstance(name, str) and name.isidentifier()) or FILE_KEYS.fullmatch(name):
                raise ValueError(f"{place} may not have the setting {name!r}")
            check_part(value[name], f"{place}.{name}", registry, scope)
    elif isinstance(value, list | tuple):
        if len(value) > _LONGEST_LIST:
            raise ValueError(f"{place} has {len(value)} entries, and the limit is {_LONGEST_LIST}")
        for item in value:
            check_part(item, place, registry, scope)
    elif isinstance(value, str):
        # A list of pairs could otherwise become a dict with a key that was never checked.
        is_key = value in ("type", "_scope_", "init_cfg", "pretrained", "backend_args")
        if is_key or not re.fullmatch(r"([\w+-]|\.\d){0,64}", value, re.ASCII):
            raise ValueError(f"{place} must be a plain word, not {value[:80]!r}")
    elif isinstance(value, int | float):
        limit = next(limit for names, limit in _LIMITS.items() if re.fullmatch(names, key))
        if not abs(value) <= limit:
            raise ValueError(f"{place} is {value}, and the limit is {limit}")
    elif value is not None:
        raise ValueError(f"{place} is a {type(value).__name__}, which is not data")


def _checked_scope(scope: Any, place: str) -> str:
    if scope not in SCOPES:
        raise ValueError(f"{place} must be one of {', '.join(SCOPES)}, not {scope!r}")
    return scope


def _check_type(name: Any, place: str, registry: Registry | None, scope: str) -> None:
    key = place.rpartition(".")[2]
    if registry is MODELS and _TASK_KEYS.fullmatch(key):
        registry = TASK_UTILS
    if not isinstance(name, str) or registry is None:
        allowed = False
    elif key in _UNREGISTERED:
        allowed = name in _UNREGISTERED[key]
    else:
        part = _registered(name, registry, scope)
        allowed = (
            inspect.isclass(part)
            and bool(re.match(rf"equiplug\.|{_SOURCES[registry.name]}", part.__module__))
            and not any(map(_takes_unsafe_argument, part.__mro__))
        )
    if not allowed:
        raise ValueError(
            f"{place}.type is {name!r}. A model file may name only the parts of equiplug, "
            "MMDetection and MMRotate that fit that place and open no other file"
        )


def _takes_unsafe_argument(part: type) -> bool:
    constructor = vars(part).get("__init__")
    return inspect.isfunction(constructor) and bool(
        _UNSAFE_ARGUMENTS & inspect.signature(constructor).parameters.keys()
    )


def _registered(name: str, root: Registry, scope: str) -> Any:
    """What ``Registry.get`` finds under this default scope before it resorts to importing."""
    package = importlib.import_module("equiplug.models")
    prefix, _, name = name.rpartition(".")
    if prefix == "equiplug":
        part = root.module_dict.get(name)
        return part if part is getattr(package, name, None) else None
    scope = prefix or scope
    if scope not in SCOPES:
        return None
    importlib.import_module(f"{scope}.registry")
    registry = root.children.get(scope, root)
    registry.import_from_location()
    return registry.module_dict.get(name) or root.module_dict.get(name)
