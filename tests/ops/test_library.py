"""Which kernels are built and loaded, and what the layers do when none can be."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, relative_error
from torch.utils import cpp_extension

from equiplug import nn
from equiplug.cli import doctor
from equiplug.ops import build, library

CUDA = build.Recipe(library.SOURCES, cuda=True)
CPU = build.Recipe(library.SOURCES, cuda=False)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine that has built nothing. Call it with the capabilities of its GPUs."""
    library.kernels()
    for name in ("library_path", "_loads", "_serves"):
        monkeypatch.setattr(library, name, functools.cache(getattr(library, name).__wrapped__))
    monkeypatch.setattr(library, "PACKAGE", tmp_path)
    monkeypatch.setattr(torch.ops, "load_library", lambda _: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name in ("FORCE_CUDA", "TORCH_CUDA_ARCH_LIST"):
        monkeypatch.delenv(name, raising=False)

    def with_gpus(*gpus):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
        monkeypatch.setattr(build, "_gpus", lambda: set(gpus))

    with_gpus()
    return with_gpus


@pytest.fixture
def builds(monkeypatch):
    """Records the builds, of which those for CUDA fail."""
    recipes = []

    def pretend(recipe, folder):
        recipes.append(recipe)
        if recipe.cuda:
            raise RuntimeError("nvcc fatal")
        Path(folder, f"{recipe.name}.so").touch()

    monkeypatch.setattr(build, "_build", pretend)
    return recipes


@pytest.mark.parametrize("has_nvcc", [False, True])
def test_the_cpu_kernels_survive_a_toolkit_that_cannot_compile(
    has_nvcc, machine, builds, tmp_path, monkeypatch
):
    machine((9, 0))
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(tmp_path))
    (tmp_path / "bin").mkdir()
    if has_nvcc:
        (tmp_path / "bin/nvcc").touch(mode=0o755)
    assert library.library_path().stem == CPU.name
    assert builds == ([CUDA, CPU] if has_nvcc else [CPU])
    assert (library._serves("cpu"), library._serves("cuda")) == (True, False)


@pytest.mark.parametrize(
    ("built_for", "gpus", "fits"),
    [
        ("8.0", [(8, 0)], True),
        ("8.0", [(8, 6)], True),
        ("8.6", [(8, 0)], False),
        ("8.0", [(9, 0)], False),
        ("8.0+PTX", [(12, 0)], True),
        ("8.0;10.0", [(8, 0), (10, 0)], True),
        ("8.0 10.0", [(8, 0), (9, 0)], False),
        ("9.0", [], True),
    ],
)
def test_a_cuda_build_is_loaded_only_for_gpus_that_it_fits(
    built_for, gpus, fits, machine, builds, tmp_path, monkeypatch
):
    """A shared home or an image carries builds from one machine to another."""
    with monkeypatch.context() as patch:
        patch.setenv("TORCH_CUDA_ARCH_LIST", built_for)
        (existing := tmp_path / f"{CUDA.name}.cpython-311.so").touch()
    machine(*gpus)
    assert (library.library_path() == existing) == fits


def test_each_gpu_has_a_build_of_its_own(machine):
    machine((8, 0))
    first = CUDA.name, CPU.name
    machine((9, 0))
    assert first[0] != CUDA.name
    assert first[1] == CPU.name


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch would find the GPU's architecture")
def test_forcing_cuda_needs_no_gpu_and_no_list(machine):
    assert cpp_extension._get_cuda_arch_flags(CUDA.nvcc_flags) == []
    assert "-arch=sm_75" in CUDA.nvcc_flags
    assert CUDA.name.endswith("_sm75PTX")


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_layers_run_their_references_without_a_working_compiler(
    compiler, request, monkeypatch, caplog
):
    layers = nn.CEConv2d(1, 3, 3, 16, 3), nn.CEConv2d(3, 3, 16, 16, 3), nn.GroupCosetMaxPool()
    network = torch.nn.Sequential(*layers, nn.ImageGradient(), nn.CliffordConv2d(16, 4, 3)).double()
    x = torch.randn(1, 3, 12, 12, dtype=torch.float64)
    expected = network(x)
    request.getfixturevalue("machine")
    monkeypatch.setenv("CXX", compiler)
    for _ in range(2):
        assert relative_error(network(x), expected) < 1e-10
    assert not library.has_kernels(x)
    assert caplog.text.count("layers run in slower plain PyTorch") == 1
    (finding,) = doctor._kernels()
    assert finding.fix


def test_installation_survives_a_broken_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "false")
    monkeypatch.delenv("FORCE_CUDA", raising=False)
    command = [sys.executable, "setup.py", "build_ext", "-b", tmp_path, "-t", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "installing without compiled kernels" in result.stdout + result.stderr
