"""Report versions and how the kernels were built, test them, and say how to mend what is wrong."""

import argparse
import importlib
import importlib.metadata
import platform
import shlex
import sys
from collections.abc import Iterator
from typing import NamedTuple

from .. import __version__

_STACK = ("mmengine", "mmcv", "mmdet", "mmrotate")
_PIP = f"{shlex.quote(sys.executable)} -m pip install"


class Finding(NamedTuple):
    subject: str
    state: str
    #: The command that mends it, if it is a fault.
    fix: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    faults = 0
    for findings in (_versions(), _stack(), _kernels()):
        for subject, state, fix in findings:
            print(f"{'FAULT' if fix else 'ok':<6}{subject:<10}{state}", flush=True)
            if fix:
                faults += 1
                print(f"      To mend it: {fix}")
    if faults:
        sys.exit(1)


def _versions() -> Iterator[Finding]:
    import torch

    yield Finding("equiplug", f"{__version__} on Python {platform.python_version()}")
    gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
    cpu = f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    yield Finding("torch", f"{torch.__version__}; CPU: {cpu}; GPU: {', '.join(gpus) or 'none'}")


def _stack() -> Iterator[Finding]:
    owners = importlib.metadata.packages_distributions()
    for name in _STACK:
        packages = sorted(set(owners.get(name, ())))
        versions = ", ".join(f"{p} {importlib.metadata.version(p)}" for p in packages)
        if not packages:
            users = "oriented detectors" if name == "mmrotate" else "detectors"
            yield Finding(name, f"not installed; {users} need it, and equiplug.nn does not")
        elif len(packages) > 1:
            fix = f"pip uninstall {' '.join(packages)}, and install one of them again"
            yield Finding(name, f"{versions} have overwritten each other's files", fix)
        elif name == "mmcv":
            yield _mmcv(packages[0], versions)
        else:
            yield Finding(name, versions)


def _mmcv(package: str, version: str) -> Finding:
    import torch

    # Without torch in sight, as under pip's build isolation, mmcv builds with no ops.
    wanted = f"{package.removesuffix('-lite')}=={importlib.metadata.version(package)}"
    flags = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation --no-binary :all:"
    fix = f"{_PIP} 'setuptools>=80,<82' ninja && {_PIP} {flags} {wanted}"
    if torch.__version__ >= "2.14":  # mmcv's own build asks for C++17, and fails.
        fix = f"{_PIP} setuptools ninja uv && tools/build_mmcv.sh  # in a clone of equiplug"
    try:
        ops = importlib.import_module("mmcv._ext")
    except ImportError as error:
        if error.name == "mmcv._ext" and isinstance(error, ModuleNotFoundError):
            return Finding("mmcv", f"{version} was built without its ops", fix)
        if "libGL" in str(error):
            fix = f"{_PIP} --force-reinstall --no-deps opencv-python-headless"
            return Finding("mmcv", f"{version} cannot import OpenCV: {error}", fix)
        return Finding("mmcv", f"{version} has ops for another torch: {error}", fix)
    if torch.cuda.device_count() and ops.get_compiling_cuda_version() == "not available":
        state = f"{version} has ops for the CPU alone, so detectors fail on this machine's GPU"
        return Finding("mmcv", state, f"export FORCE_CUDA=1 && {fix}")
    return Finding("mmcv", f"{version}, with ops")


def _kernels() -> Iterator[Finding]:
    import torch

    from ..nn.self_test import TOLERANCE, kernel_errors
    from ..ops import library
    from ..ops.build import BUILD_ERRORS, NoCompiler
    from ..paths import PACKAGE

    try:
        path = library.library_path()
    except NoCompiler as error:
        yield Finding("kernels", error.cause, error.fix)
        return
    except BUILD_ERRORS as error:
        fix = "export CXX=g++  # The kernels need GCC, and a writable ~/.cache."
        yield Finding("kernels", f"cannot be built, so layers run in plain PyTorch: {error}", fix)
        return
    when = "at installation" if path.parent == PACKAGE else "on first use"
    yield Finding("kernels", f"built {when} for this torch: {path}")
    if path.parent != PACKAGE and any(PACKAGE.glob("_kernels_*.so")):
        yield Finding("kernels", "those built at installation are for another torch, and unused")
    for device in ["cpu", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]:
        if not library.has_kernels(torch.empty(0, device=device)):
            fix = f"install the CUDA {torch.version.cuda} toolkit, and export CUDA_HOME=ITS_FOLDER"
            yield Finding(
                device, "there are no kernels, so layers run in slower plain PyTorch", fix
            )
            continue
        errors = kernel_errors(device)
        wrong = {name: f"{error:.1e}" for name, error in errors.items() if not error < TOLERANCE}
        if wrong:
            fix = f"rm {shlex.quote(str(path))} && equiplug doctor"
            yield Finding(device, f"these differ from their references: {wrong}", fix)
        else:
            worst = max(errors.values())
            yield Finding(device, f"{len(errors)} layers match their references to {worst:.0e}")
