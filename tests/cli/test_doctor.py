"""``equiplug doctor``, and the compile on first use."""

import importlib
import os
import subprocess
import sys
import time

import pytest
import torch
from torch.torch_version import TorchVersion

from equiplug.cli import doctor, main
from equiplug.nn.self_test import TOLERANCE, kernel_errors
from equiplug.ops import library
from equiplug.ops.fused.plan import Plan


def faults(capsys):
    with pytest.raises(SystemExit) as exit_:
        main(["doctor"])
    assert exit_.value.code == 1
    return capsys.readouterr().out


def test_healthy(capsys):
    main(["doctor"])
    printed = capsys.readouterr().out
    assert "with ops" in printed
    assert "7 layers match their references" in printed


def test_kernels_for_a_cpu_without_avx2():
    code = "from equiplug.nn.self_test import *; print(max(kernel_errors('cpu').values()))"
    env = os.environ | dict(ATEN_CPU_CAPABILITY="default", ONEDNN_MAX_CPU_ISA="SSE41")
    assert 0 < float(subprocess.check_output([sys.executable, "-c", code], env=env)) < 1e-4


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ModuleNotFoundError("no", name="mmcv._ext"), "built without its ops"),
        (ImportError("undefined symbol: _ZN3c10"), "has ops for another torch"),
    ],
)
def test_broken_mmcv(error, cause, monkeypatch, capsys):
    real = importlib.import_module

    def load(name, *rest):
        if name == "mmcv._ext":
            raise error
        return real(name, *rest)

    monkeypatch.setattr(importlib, "import_module", load)
    for version, fix in [("2.11", "--no-binary :all: onedl-mmcv=="), ("2.14", "build_mmcv.sh")]:
        monkeypatch.setattr("torch.__version__", TorchVersion(version))
        printed = faults(capsys)
        assert cause in printed
        assert fix in printed


def test_changed_torch_and_no_compiler(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("torch.__version__", TorchVersion("9.0"))
    monkeypatch.setattr(library, "library_path", library.library_path.__wrapped__)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "finds no no-such-compiler\n      To mend it: sudo apt-get install g++" in faults(capsys)


def test_wrong_kernels(monkeypatch, capsys):
    monkeypatch.setattr("equiplug.ops.coset_pool.coset_pool_reference", lambda x, _: x.mean(2))
    assert "differ from their references: {'GroupCosetMaxPool'" in faults(capsys)


def test_wrong_weight_gradients(monkeypatch):
    def backward(*arguments, real=Plan.backward):
        grad_x, grad_weight, *others = real(*arguments)
        return grad_x, 1.01 * grad_weight, *others

    monkeypatch.setattr(Plan, "backward", backward)
    right = [name for name, error in kernel_errors("cpu").items() if error < TOLERANCE]
    assert right == ["CEConv2d by Fourier", "GroupCosetMaxPool"]


def test_fast_forms_are_checked_against_the_dense_one():
    errors = kernel_errors("cpu")
    assert all(0 < errors[f"CEConv2d by {form}"] < TOLERANCE for form in ("Winograd", "Fourier"))


@pytest.mark.parametrize(("cuda", "is_fault"), [("not available", True), ("13.0", False)])
def test_mmcv_needs_cuda_ops_beside_a_gpu(cuda, is_fault, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr("mmcv._ext.get_compiling_cuda_version", lambda: cuda)
    (finding,) = (finding for finding in doctor._stack() if finding.subject == "mmcv")
    assert ("CPU alone" in finding.state) == ("FORCE_CUDA=1" in (finding.fix or "")) == is_fault


COMPILE = """
import sys, pathlib
from equiplug.ops.build import Recipe, compile_and_load
folder = pathlib.Path(sys.argv[1])
compile_and_load(Recipe(folder / "csrc", cuda=False), folder / "cache")
"""


def test_a_killed_compile_and_two_at_once(tmp_path):
    (tmp_path / "csrc").mkdir()
    (tmp_path / "csrc/a.cpp").write_text("int answer() { return 42; }")

    def start():
        command = [sys.executable, "-c", COMPILE, tmp_path]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    with start() as victim:
        while not any(tmp_path.glob("cache/building-*/build.ninja")):
            assert victim.poll() is None
            time.sleep(0.005)
        victim.kill()
    both = [start(), start()]
    said = [process.communicate()[1] for process in both]
    assert [process.returncode for process in both] == [0, 0], said
    assert sum("compiling the kernels" in text for text in said) == 1
    assert len(list(tmp_path.glob("cache/*.so"))) == 1
    assert not any(tmp_path.glob("cache/building-*"))
