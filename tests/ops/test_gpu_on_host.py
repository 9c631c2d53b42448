"""Runs the op and layer tests on the CUDA backend, where there is no GPU to run them on."""

import subprocess
import sys

import pytest
import torch
from helpers import ROOT


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU runs them itself")
def test_the_cuda_backend_passes_when_compiled_for_the_host():
    command = [sys.executable, "-m", "pytest", "-q", "--gpu-on-host", "tests/ops", "tests/nn"]
    command += ["tests/models/test_operator_calls.py"]
    command += ["-k", "not cuda and not compile and not three_workers"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
