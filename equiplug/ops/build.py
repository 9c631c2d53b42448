"""Compiles the kernels. ``setup.py`` runs this file too, so it imports nothing of ours."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch

#: What torch raises when a compiler, a linker or the loader fails.
BUILD_ERRORS = (OSError, RuntimeError, subprocess.SubprocessError)


def wants_cuda() -> bool:
    """Whether there is a GPU and a toolkit to compile for it, or ``FORCE_CUDA=1`` insists."""
    if os.environ.get("FORCE_CUDA") == "1":
        return True
    if not torch.cuda.is_available():
        return False
    from torch.utils.cpp_extension import CUDA_HOME

    # Runtime images have a CUDA_HOME without a compiler.
    return CUDA_HOME is not None and bool(shutil.which("nvcc", path=Path(CUDA_HOME, "bin")))


def _gpus() -> set[tuple[int, int]]:
    return {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}


def _architectures() -> list[str]:
    """Lists what torch would compile for, spelled as in ``TORCH_CUDA_ARCH_LIST``."""
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    return listed if listed and listed != ["native"] else [f"{a}.{b}" for a, b in sorted(_gpus())]


def runs_on_gpus(library: Path) -> bool:
    """Whether the architectures in a CUDA library's name cover every GPU of this machine."""
    tags = re.findall(r"_sm(\d+)(\d)(PTX)?(?=[_.])", library.name)

    def covers(gpu: tuple[int, int]) -> bool:
        # Machine code runs on later GPUs of its own generation, and PTX on all later ones.
        return any((int(a), int(b)) <= gpu and (ptx or int(a) == gpu[0]) for a, b, ptx in tags)

    return all(map(covers, _gpus()))


@dataclass(frozen=True)
class Recipe:
    """The sources and flags for the ``csrc`` folder at ``root``."""

    root: Path
    cuda: bool

    @property
    def sources(self) -> list[str]:
        suffixes = (".cpp", ".cu") if self.cuda else (".cpp",)
        return [str(path) for path in self._files() if path.suffix in suffixes]

    @property
    def stem(self) -> str:
        """The start of the name, which depends on the sources, the flags and torch's version."""
        digest = hashlib.sha256(f"{torch.__version__} {self.cxx_flags}".encode())
        for path in self._files():
            digest.update(path.read_bytes())
        return f"_kernels_{'cuda' if self.cuda else 'cpu'}_{digest.hexdigest()[:12]}"

    @property
    def name(self) -> str:
        """The library's name, which differs between builds that cannot replace each other."""
        architectures = (_architectures() or ["7.5+PTX"]) if self.cuda else []
        return "_sm".join([self.stem, *(re.sub(r"\W", "", each) for each in architectures)])

    @property
    def cxx_flags(self) -> list[str]:
        return ["-O3", "-g0", "-fno-math-errno", "-Wno-psabi", *self.link_flags]

    @property
    def nvcc_flags(self) -> list[str]:
        # With no GPU and no list, torch has no default. This one has PTX, for Turing and later.
        return ["-O3", "-arch=sm_75"] if self.cuda and not _architectures() else ["-O3"]

    @property
    def link_flags(self) -> list[str]:
        # at::parallel_for is inline, and runs on one thread if compiled without OpenMP.
        return ["-fopenmp"] if sys.platform == "linux" else []

    def _files(self) -> list[Path]:
        return sorted(p for p in self.root.rglob("*") if p.suffix in (".h", ".cpp", ".cu"))


class NoCompiler(OSError):
    def __init__(self, compiler: str) -> None:
        self.cause = f"equiplug must compile its kernels for this torch, and finds no {compiler}"
        self.fix = "sudo apt-get install g++  # or: conda install -c conda-forge cxx-compiler"
        super().__init__(f"{self.cause}. Install one, or name it in CXX: {self.fix}")


def compile_and_load(recipe: Recipe, folder: Path) -> Path:
    """Builds in a scratch folder and then renames, so no process ever finds half a library.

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
    logging.getLogger("equiplug").warning(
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
