"""How the kernels are compiled. ``setup.py`` and the first-use build share this recipe."""

import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import torch


def wants_cuda() -> bool:
    """Whether there is a GPU and a toolkit to compile for it, or ``FORCE_CUDA=1`` insists."""
    if os.environ.get("FORCE_CUDA") == "1":
        return True
    if not torch.cuda.is_available():
        return False
    from torch.utils.cpp_extension import CUDA_HOME

    return CUDA_HOME is not None


@dataclass(frozen=True)
class Recipe:
    """Sources and flags for the ``csrc`` folder at ``root``."""

    root: Path
    cuda: bool

    @property
    def sources(self) -> list[str]:
        suffixes = (".cpp", ".cu") if self.cuda else (".cpp",)
        return [str(path) for path in self._files() if path.suffix in suffixes]

    @property
    def name(self) -> str:
        """Differs between any two builds that cannot stand in for each other."""
        digest = hashlib.sha256(f"{torch.__version__} {self.cxx_flags}".encode())
        for path in self._files():
            digest.update(path.read_bytes())
        return f"_kernels_{'cuda' if self.cuda else 'cpu'}_{digest.hexdigest()[:12]}"

    @property
    def cxx_flags(self) -> list[str]:
        return ["-O3", "-g0", "-fno-math-errno", "-Wno-psabi", *self.link_flags]

    @property
    def nvcc_flags(self) -> list[str]:
        return ["-O3"]

    @property
    def link_flags(self) -> list[str]:
        # at::parallel_for is inline, and runs on one thread if compiled without OpenMP.
        return ["-fopenmp"] if sys.platform == "linux" else []

    def _files(self) -> list[Path]:
        return sorted(p for p in self.root.rglob("*") if p.suffix in (".h", ".cpp", ".cu"))
