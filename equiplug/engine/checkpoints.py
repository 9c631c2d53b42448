"""The checkpoint format: mmengine's dictionary, of tensors and plain values alone.

Such a file loads with ``weights_only=True``. mmengine's own files, which have no version, are
migrated as they are read.
"""

import copy
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import fileio
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from ..errors import InputError
from .unpickling import load_without_code

FORMAT = 1
_VERSION_KEY = "equiplug_format"
#: In a model file's header, and in the ``meta`` of the checkpoint that is read from it.
MODEL_FORMAT_KEY = "equiplug_model_format"
#: The ``revise_keys`` that drop the prefix of a distributed wrapper.
WRAPPER_PREFIX = ((r"^module\.", ""),)
_PLAIN = (type(None), bool, int, float, str, Tensor)


def make_plain(checkpoint: dict) -> None:
    """Brings what mmengine would save into this format, in place."""
    for key in checkpoint.keys() - {"state_dict"}:
        checkpoint[key] = _plain(checkpoint[key])
    checkpoint.setdefault("meta", {})[_VERSION_KEY] = FORMAT


def _plain(value: Any) -> Any:
    """The value in plain types. A scheduler's methods are left out: a resumed run has its own."""
    if isinstance(value, HistoryBuffer):
        return _plain(vars(value))
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items() if not callable(item)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "fi":  # such as a long log
        return torch.tensor(value)
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return value if isinstance(value, _PLAIN) else str(value)


def read_checkpoint(source: str | Path) -> dict:
    """Reads a file or a URL without running its code, or a model zoo's name as mmengine does."""
    source = str(source)
    if source.lower().endswith(".safetensors"):
        from .model_file import read_contents

        return read_contents(source)[1]
    if re.match(r"https?://", source):
        file: Any = io.BytesIO(fileio.get(source))
    elif Path(source).expanduser().is_file():
        file = Path(source).expanduser()
    elif "://" in source or source.startswith("timm/"):
        return CheckpointLoader.load_checkpoint(source, map_location="cpu")
    else:
        raise InputError(f"the checkpoint {source} is not a file")
    try:
        checkpoint = load_without_code(file)
    except Exception as error:  # a damaged file can fail in any way
        raise InputError(f"cannot load {source}: {error}") from error
    if not isinstance(checkpoint, dict):
        raise InputError(f"cannot load {source}: it holds a {type(checkpoint).__name__}")
    if "state_dict" in checkpoint:
        _upgrade(checkpoint, source)
    return checkpoint


def _upgrade(checkpoint: dict, source: str) -> None:
    version = checkpoint.get("meta", {}).get(_VERSION_KEY)
    if version is None:
        make_plain(checkpoint)
    elif version != FORMAT:
        raise InputError(
            f"{source} has format {version}, and this equiplug reads {FORMAT}: upgrade"
        )
    checkpoint["meta"].pop("config", None)  # which mmengine would execute when it resumes
    logs = checkpoint.get("message_hub", {}).get("log_scalars", {})
    for name, log in logs.items():
        logs[name] = HistoryBuffer(*(np.asarray(log[f"_{x}_history"]) for x in ("log", "count")))


def load_weights(
    model: nn.Module,
    checkpoint: dict,
    source: str | Path,
    new_classes: bool = False,
    strict: bool = True,
    revise_keys: Sequence[tuple[str, str]] = WRAPPER_PREFIX,
) -> list[str]:
    """Fills every weight or raises. mmengine would only warn, and go on with random ones.

    With ``new_classes`` a head's layers may have another number of outputs. Those stay as they
    are, and their names are returned.
    """
    saved, own = checkpoint.get("state_dict", checkpoint), model.state_dict()
    # The copy carries the modules' versions. A model file has none, and its keys are today's.
    weights = copy.copy(own if MODEL_FORMAT_KEY in checkpoint.get("meta", {}) else saved)
    weights.clear()
    for key, value in saved.items():
        for pattern, replacement in revise_keys:
            key = re.sub(pattern, replacement, str(key))
        weights[key] = value
    if broken := non_finite(weights):
        raise InputError(
            f"cannot load {source}: {broken} holds NaN or infinity, so the run that wrote it had "
            "diverged; use an earlier checkpoint"
        )
    kept = [key for key in own if new_classes and _other_outputs(key, own[key], weights.get(key))]
    weights.update((key, own[key]) for key in kept)
    try:
        model.load_state_dict(weights, strict)
    except RuntimeError as error:
        causes = "; ".join(line.strip()[:300] for line in str(error).splitlines()[1:4])
        raise InputError(f"cannot load {source} into this config's model: {causes}") from error
    return kept


def non_finite(weights: Mapping[str, Any]) -> str | None:
    """The name of the first tensor that holds NaN or infinity, if any does."""
    names = (key for key, x in weights.items() if isinstance(x, Tensor) and not x.isfinite().all())
    return next(names, None)


def _other_outputs(key: str, own: Tensor, saved: Any) -> bool:
    in_head = key.split(".")[0].endswith("head") and isinstance(saved, Tensor)
    return in_head and own.shape != saved.shape and own.shape[1:] == saved.shape[1:]


def read_weights(source: str) -> dict[str, Tensor]:
    """The state dict in a safetensors file or in a checkpoint."""
    if source.endswith(".safetensors"):
        from safetensors.torch import load_file

        return load_file(source)
    checkpoint = read_checkpoint(source)
    return checkpoint.get("state_dict", checkpoint)
