"""Opens torch files without running code that they name."""

import collections
import pickle
import types
from typing import Any

import numpy as np
import torch


class _Fields(dict):
    """Stands in for one of mmengine's objects or an optimiser, and only keeps its attributes."""

    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.update(state if isinstance(state, dict) else {})


def _method(*_: Any) -> Any:
    """Stands in for ``getattr``, and for the methods that were pickled through it."""
    return _method


_DATA: dict[tuple[str, str], Any] = {
    ("builtins", "getattr"): _method,
    ("builtins", "dict"): dict,
    ("builtins", "set"): set,
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
    ("collections", "Counter"): collections.Counter,
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("collections", "defaultdict"): _Fields,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): np.zeros(0).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("torch._utils", "_rebuild_parameter"): torch._utils._rebuild_parameter,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("__builtin__", "builtins").replace("numpy._core", "numpy.core")
        if (module, name) in _DATA:
            return _DATA[module, name]
        if module.startswith(("mmengine.", "torch.optim.")):
            return _Fields
        raise pickle.UnpicklingError(
            f"it would run {module}.{name}, and checkpoints may run no code"
        )


_PICKLE = types.ModuleType("pickle_without_code")
vars(_PICKLE).update(Unpickler=_Unpickler, load=lambda file, **kw: _Unpickler(file, **kw).load())


def load_without_code(file: Any) -> Any:
    """torch's safe loader refuses mmengine's classes. Here their objects come as dicts."""
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        if hasattr(file, "seek"):
            file.seek(0)
        return torch.load(file, map_location="cpu", pickle_module=_PICKLE, weights_only=False)
