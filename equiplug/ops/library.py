"""Loads the compiled kernels, and decides when to use them or the reference implementations."""

import functools
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..paths import PACKAGE, carried
from .build import BUILD_ERRORS, NoCompiler, Recipe, compile_and_load, runs_on_gpus, wants_cuda
from .torch_internals import is_compiling, is_transform_active

_thread = threading.local()
_log = logging.getLogger("equiplug")
SOURCES = carried("csrc")
#: Tests set this when they have loaded the CUDA backend, compiled for the host.
CPU_PLAYS_GPU = False


@contextmanager
def definitions() -> Iterator[None]:
    """Makes this thread's layers run their reference implementations, in plain PyTorch."""
    before, _thread.wants_reference = getattr(_thread, "wants_reference", False), True
    try:
        yield
    finally:
        _thread.wants_reference = before


def has_kernels(x: Tensor) -> bool:
    """Whether to run kernels on ``x``. Compilers, tracers and transforms cannot see into them."""
    if is_compiling() or torch.jit.is_tracing() or is_transform_active():
        return False
    return wants_kernels("cpu" if x.is_cpu else "cuda" if x.is_cuda else x.device.type)


def wants_kernels(device: str) -> bool:
    return not getattr(_thread, "wants_reference", False) and _serves(device)


def is_gpu(x: Tensor) -> bool:
    """Whether layers take the forms that suit a GPU."""
    return x.is_cuda or CPU_PLAYS_GPU


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


@functools.cache
def kernels() -> Any:
    """Returns the raw operators of ``csrc/ops.cpp``."""
    library_path()
    return torch.ops.equiplug


@functools.cache
def simd_lanes() -> int:
    """Returns how many float32 values this CPU's kernels, and torch's, work on at once."""
    return 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8


@functools.cache
def _serves(device: str) -> bool:
    if device == "meta" or not _loads():
        return False
    if device == "cpu" or (device == "cuda" and "_cuda_" in library_path().name):
        return True
    fix = ": install the CUDA toolkit and set CUDA_HOME" if device == "cuda" else ""
    _log.warning("equiplug: no %s kernels, so layers run in slower plain PyTorch%s", device, fix)
    return False


@functools.cache
def _loads() -> bool:
    try:
        library_path()
    except BUILD_ERRORS:
        _log.warning(
            "equiplug: the kernels cannot be built here, so layers run in slower plain PyTorch. "
            "`equiplug doctor` says why."
        )
        return False
    return True


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "equiplug"


@functools.cache
def library_path() -> Path:
    """Loads the kernels, compiling them if need be, and returns the path of their library."""
    cache = cache_folder()
    cuda, cpu = Recipe(SOURCES, cuda=True), Recipe(SOURCES, cuda=False)

    def load_existing(recipe: Recipe) -> Path | None:
        for library in (*PACKAGE.glob(f"{recipe.stem}*.so"), *cache.glob(f"{recipe.stem}*.so")):
            if library.name.startswith(f"{recipe.name}.") or runs_on_gpus(library):
                torch.ops.load_library(str(library))
                return library
        return None

    if library := load_existing(cuda):  # A CUDA build has the CPU kernels too.
        return library
    if wants_cuda():
        try:
            return compile_and_load(cuda, cache)
        except NoCompiler:
            raise
        except BUILD_ERRORS as error:
            _log.warning("equiplug: the CUDA kernels did not compile: %s", error)
    return load_existing(cpu) or compile_and_load(cpu, cache)
