"""Finds the compiled kernels, or compiles them once against the running torch."""

import functools
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..paths import PACKAGE, carried
from .build import Recipe, wants_cuda

_log = logging.getLogger("equiplug")
SOURCES = carried("csrc")


def has_kernels(x: Tensor) -> bool:
    """Whether kernels serve ``x``. Other devices use the definitions."""
    return _serves(x.device.type)


@functools.cache
def kernels() -> Any:
    """The raw operators of ``csrc/ops.cpp``."""
    _load()
    return torch.ops.equiplug


@functools.cache
def _serves(device: str) -> bool:
    if device == "cpu" or (device == "cuda" and _load().cuda):
        return True
    if device != "meta":
        fix = ": install the CUDA toolkit and set CUDA_HOME" if device == "cuda" else ""
        _log.warning(
            "equiplug: no %s kernels, so layers run in slower plain PyTorch%s", device, fix
        )
    return False


@functools.cache
def _load() -> Recipe:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "equiplug"
    wanted = Recipe(SOURCES, cuda=wants_cuda())
    for recipe in (Recipe(SOURCES, cuda=True), wanted):  # a CUDA build has the CPU kernels too
        for library in (*PACKAGE.glob(f"{recipe.name}*.so"), *cache.glob(f"{recipe.name}.so")):
            torch.ops.load_library(str(library))
            return recipe
    _compile_and_load(wanted, cache)
    return wanted


def _compile_and_load(recipe: Recipe, folder: Path) -> None:
    """Builds aside and renames into ``folder``, so no process ever finds half a library."""
    import ninja
    from torch.utils.cpp_extension import load

    _log.warning(
        "equiplug: compiling the kernels for torch %s into %s (once, a minute or two)",
        torch.__version__,
        folder,
    )
    # torch looks for ninja on the PATH, which lacks it unless the environment is activated.
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), ninja.BIN_DIR])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        load(
            recipe.name,
            recipe.sources,
            extra_cflags=recipe.cxx_flags,
            extra_cuda_cflags=recipe.nvcc_flags,
            extra_ldflags=recipe.link_flags,
            build_directory=scratch,
            is_python_module=False,
        )
        Path(scratch, f"{recipe.name}.so").replace(folder / f"{recipe.name}.so")
