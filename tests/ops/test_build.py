"""The CUDA sources compile, link and register wherever there is an nvcc, with or without a GPU."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import torch
from helpers import ROOT

CHECK = """
import torch, equiplug.ops
from equiplug.ops.library import SOURCES, kernels
assert SOURCES.parent.name == "equiplug"
assert equiplug.ops.coset_max_pool(torch.ones(1, 1, 3, 1, 1, requires_grad=True)).item() == 1
names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("equiplug::")]
serves = torch._C._dispatch_has_computed_kernel_for_dispatch_key
print(len(names), *sorted(name[10:] for name in names if not serves(name, "CUDA")))
"""


def run(*command, **kwargs):
    result = subprocess.run(command, capture_output=True, text=True, **kwargs)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel built without torch in sight, as pip's build isolation does, and unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    junk = shutil.ignore_patterns(".*", "*.so", "*.egg-info", "build", "data", "work_dirs")
    source = shutil.copytree(ROOT, folder / "source", ignore=junk)
    build = "import sys, setuptools.build_meta as b; sys.modules['torch'] = None"
    run(sys.executable, "-c", f"{build}; b.build_wheel('..')", cwd=source)
    zipfile.ZipFile(next(folder.glob("*-py3-none-any.whl"))).extractall(folder / "site")
    return folder / "site"


def test_wheel_carries_sources_and_configs(installed):
    for carried in ("csrc", "configs"):
        for path in (ROOT / carried).rglob("*.*"):
            assert (
                path.suffix == ".pyc" or (installed / "equiplug" / path.relative_to(ROOT)).is_file()
            )


@pytest.mark.skipif(not shutil.which("nvcc") or not torch.version.cuda, reason="no CUDA toolkit")
def test_first_use_compiles_for_cuda(installed, tmp_path):
    # The nvcc on the PATH may be a wrapper, far from its toolkit.
    toolkit = re.search(r"#\$ TOP=(.*)", run("nvcc", "--dryrun", "-E", "a.cu").stderr)[1]
    env = dict(CUDA_HOME=toolkit) | os.environ
    # The other tests run the optimised CPU kernels, and optimising them again would take a minute.
    (compiler := tmp_path / "g++").write_text('#!/bin/sh\nexec c++ "$@" -O0\n')
    compiler.chmod(0o755)
    env |= dict(FORCE_CUDA="1", XDG_CACHE_HOME=str(tmp_path), CXX=str(compiler))
    first, second = (run(sys.executable, "-c", CHECK, cwd=installed, env=env) for _ in range(2))
    schemas = (ROOT / "csrc/ops.cpp").read_text().count("m.def(")
    cpu_only = ["expand", "fused_conv", "fused_conv_backward"]
    assert first.stdout.split() == second.stdout.split() == [str(schemas), *cpu_only]
    assert "compiling the kernels" in first.stderr
    assert "compiling the kernels" not in second.stderr
