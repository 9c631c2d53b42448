"""Finds the compiled kernels, or compiles them once against the running torch."""

import functools
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..paths import PACKAGE, carried
from .build import Recipe, wants_cuda
from .torch_internals import is_compiling, is_transform_active

_log = logging.getLogger("equiplug")
SOURCES = carried("csrc")


class NoCompiler(OSError):
    def __init__(self, compiler: str) -> None:
        self.cause = f"equiplug must compile its kernels for this torch, and finds no {compiler}"
        self.fix = "sudo apt-get install g++  # or: conda install -c conda-forge cxx-compiler"
        super().__init__(f"{self.cause}. Install one, or name it in CXX: {self.fix}")


class _Switch(threading.local):
    on = True


_kernels = _Switch()


@contextmanager
def definitions() -> Iterator[None]:
    """Within it, this thread's layers run in plain PyTorch."""
    before, _kernels.on = _kernels.on, False
    try:
        yield
    finally:
        _kernels.on = before


def has_kernels(x: Tensor) -> bool:
    """Whether kernels serve ``x``. Other devices, tracers and transforms get the definitions."""
    if is_compiling() or torch.jit.is_tracing() or not _kernels.on or is_transform_active():
        return False
    return x.is_cpu or _serves(x.device.type)


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


@functools.cache
def kernels() -> Any:
    """The raw operators of ``csrc/ops.cpp``."""
    library_path()
    return torch.ops.equiplug


@functools.cache
def simd_lanes() -> int:
    """How many float32 values this CPU's kernels, and torch's, work on at once."""
    return 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8


@functools.cache
def _serves(device: str) -> bool:
    if device == "cuda" and "_cuda_" in library_path().name:
        return True
    if device != "meta":
        fix = ": install the CUDA toolkit and set CUDA_HOME" if device == "cuda" else ""
        _log.warning(
            "equiplug: no %s kernels, so layers run in slower plain PyTorch%s", device, fix
        )
    return False


@functools.cache
def library_path() -> Path:
    """Of the kernels, which it loads."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "equiplug"
    wanted = Recipe(SOURCES, cuda=wants_cuda())
    for recipe in (Recipe(SOURCES, cuda=True), wanted):  # a CUDA build has the CPU kernels too
        for library in (*PACKAGE.glob(f"{recipe.name}*.so"), *cache.glob(f"{recipe.name}.so")):
            torch.ops.load_library(str(library))
            return library
    return compile_and_load(wanted, cache)


def compile_and_load(recipe: Recipe, folder: Path) -> Path:
    """Builds aside and renames into ``folder``, so no process ever finds half a library.

    Other processes wait for the first. The system frees the lock if its holder is killed.
    """
    from filelock import FileLock

    library = folder / f"{recipe.name}.so"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if library.is_file():
            torch.ops.load_library(str(library))
            return library
        for leftover in folder.glob("building-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="building-", dir=folder) as scratch:
            _build(recipe, scratch)
            Path(scratch, library.name).replace(library)
    return library


def _build(recipe: Recipe, folder: str) -> None:
    import ninja
    from torch.utils.cpp_extension import load

    compiler = os.environ.get("CXX") or "c++"
    if not shutil.which(compiler.split()[0]):
        raise NoCompiler(compiler)
    _log.warning(
        "equiplug: compiling the kernels for torch %s into %s (once, a minute or two)",
        torch.__version__,
        Path(folder).parent,
    )
    # torch looks for ninja on the PATH, which lacks it unless the environment is activated.
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), ninja.BIN_DIR])
    load(
        recipe.name,
        recipe.sources,
        extra_cflags=recipe.cxx_flags,
        extra_cuda_cflags=recipe.nvcc_flags,
        extra_ldflags=recipe.link_flags,
        build_directory=folder,
        is_python_module=False,
    )
