"""Shortens the start of a command, which is nearly all imports."""

import atexit
import builtins
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

#: These modules import those packages for lanes, trackers and plots, and subclass nothing in them.
_IMPORTERS = ("mmdet.", "mmrotate.", "e2cnn.")
_RARELY_USED = (
    "imagecorruptions.",
    "imgaug.",
    "matplotlib.pyplot.",
    "scipy.",
    "sklearn.",
    "torchvision.",
)


class _Deferred:
    """Stands for a module, or for something in one, and imports it when it is called."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> "_Deferred":
        if name.startswith("__"):  # Before Python 3.14, type annotations look for these.
            raise AttributeError(name)
        return _Deferred(lambda: getattr(self._find(), name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._find()(*args, **kwargs)


@contextmanager
def quick_start() -> Iterator[None]:
    """Has the mm* packages import what is rarely used only once they call it.

    Imports make a million objects that stay. The garbage collector would walk over them again and
    again, and once more at the exit, so it pauses here and ignores them afterwards.
    """
    if "mmdet" in sys.modules:  # A program that has long started is calling the command.
        yield
        return
    eager = builtins.__import__

    def lazy(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        importer = (globals or {}).get("__name__", "")
        if importer.startswith(_IMPORTERS) and f"{name}.".startswith(_RARELY_USED):
            return _Deferred(lambda: eager(name, globals, *args, **kwargs))
        return eager(name, globals, *args, **kwargs)

    builtins.__import__ = lazy
    gc.disable()
    try:
        yield
    finally:
        builtins.__import__ = eager
        gc.freeze()
        gc.enable()


@atexit.register
def _unfreeze_for_triton() -> None:
    """torch imports it to compile or to optimise, and it prints what is left uncollected."""
    if "triton" in sys.modules:
        gc.unfreeze()
