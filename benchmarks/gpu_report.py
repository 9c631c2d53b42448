"""Runs the kernel tests, the layer benchmarks and detectors' steps on a GPU, and writes a page."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import torch

from equiplug.ops.library import has_kernels

HERE = Path(__file__).parent
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
#: The compilers take minutes, and see only the reference implementations.
TESTS = ["tests/ops", "tests/nn", "-k", "(cuda or test_gpu) and not compile and not library"]
SANITIZED = ["tests/ops/test_gpu.py", "tests/ops/test_rotated_iou.py", "-k", "waits or cuda"]
DETECTORS = ["Clifford R-CNN", "Oriented R-CNN", "ReDet"]


class Part:
    """A process that starts at once. One that fails or runs out of time does not stop the rest."""

    failed = False

    def __init__(self, *command: object, **environment: str) -> None:
        self.out, self.errors = (tempfile.TemporaryFile("w+") for _ in range(2))  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=HERE.parent,
            env={"OMP_NUM_THREADS": "1", **os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=self.out,
            stderr=self.errors,
        )

    def finish(self, seconds: float, lines: int = 0) -> str:
        """Gives the process its turn, and returns its output or the last ``lines`` of that."""
        try:
            self.process.communicate(b"\n", timeout=seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self.out.seek(0), self.errors.seek(0)
        output, errors = self.out.read().strip(), self.errors.read()
        if not self.process.wait():
            return "; ".join(output.splitlines()[-lines:]) if lines else output
        Part.failed = True
        details = f"{output[-4000:] * bool(lines)}\n{errors[-2000:]}"
        return f"{output * (not lines)}\n\n**Failed or ran out of time:**\n```\n{details}\n```"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/gpu-report.md"))
    args, start = parser.parse_args(), time.perf_counter()
    if not torch.cuda.is_available() or not has_kernels(torch.empty(0, device="cuda")):
        sys.exit("This needs a GPU and the CUDA kernels. `equiplug doctor` says what is missing.")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_text("")

    def write(text: str) -> None:
        print(text, flush=True)
        with args.out.open("a") as page:
            print(text, file=page)

    workers = ["-n", min(6, os.cpu_count() // 2)] if find_spec("xdist") else []
    checks = {"The op and layer tests": Part(*PYTEST, *TESTS, *workers)}
    for tool in ("memcheck", "racecheck") if shutil.which("compute-sanitizer") else ():
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", 1]
        sanitizer += ["--kernel-name", "kns=equiplug", "--report-api-errors", "no"]
        checks[tool] = Part(*sanitizer, *PYTEST, *SANITIZED, PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    layers = Part(sys.executable, HERE / "gpu_layers.py", "--wait")
    names = DETECTORS if find_spec("mmrotate") else []
    steps = [Part(sys.executable, HERE / "gpu_steps.py", name, "--wait") for name in names]

    write(f"# {torch.cuda.get_device_name()}\n")
    write(f"torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}\n\n## Tests\n")
    for name, part in checks.items():
        deadline = max(start + 180 - time.perf_counter(), 1)
        write(f"- {name}: {part.finish(deadline, lines=1 + name.endswith('check'))}")
    if len(checks) == 1:
        write("- compute-sanitizer is not on the PATH.")
    write(f"\n## Layers\n\n{layers.finish(130)}")
    write("\n## A training step on two 1024x1024 images\n")
    if steps:
        write("| | precision | step (ms) | device busy (ms) | launches | waits | memory (GB) |")
        write("|---" * 7 + "|")
    for part in steps:
        write(part.finish(50))
    if not steps:
        write("This needs the mm* packages.")
    write(f"\nThis report took {time.perf_counter() - start:.0f} seconds.")
    sys.exit(Part.failed)


if __name__ == "__main__":
    main()
