"""The CUDA backend, compiled for the host: a loop walks its grid, and CPU tensors go to it."""

import hashlib
import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import torch
from torch.utils import cpp_extension

from equiplug.ops import build, library, timed_forms

#: What the backend uses of CUDA.
RUNTIME = """
#include <torch/library.h>
#define __host__
#define __device__
#define __global__
#define __launch_bounds__(threads)
#define C10_CUDA_KERNEL_LAUNCH_CHECK()
static thread_local struct { unsigned x; } gridDim, blockIdx, threadIdx;
namespace c10::cuda {
int getCurrentCUDAStream() { return 0; }
int getDefaultCUDAStream() { return 0; }
}
// The last thread goes first, since a GPU promises no order.
template <class Kernel>
void walk(unsigned blocks, unsigned threads, int, int, const Kernel& kernel) {
  gridDim.x = blocks;
  for (blockIdx.x = gridDim.x; blockIdx.x--;)
    for (threadIdx.x = threads; threadIdx.x--;) kernel();
}
#include "../ops.cpp"
"""


def source():
    layers, boxes = ((library.SOURCES / "cuda" / x).read_text() for x in ("backend.cu", "boxes.cu"))
    # A loop cannot wait at a barrier, so blocks that have one get a single thread.
    boxes = re.sub(r"kThreads = \d+", "kThreads = 1", boxes).replace("kThreads", "kBoxThreads")
    # With few blocks, each thread takes several sites.
    layers = re.sub(r"kMaxBlocks = [^;]+", "kMaxBlocks = 3", layers)
    text = (layers + boxes).replace(", CUDA, m)", ", CPU, m)")
    text = re.sub(r"#include <c10/cuda/.*", "", text)
    launch = r"(\S+)<<<(.*?)>>>(\(.*?\));"
    return RUNTIME + re.sub(launch, r"walk(\2, [&] { \1\3; });", text, flags=re.S)


def compiled():
    text = source()
    key = build.Recipe(library.SOURCES, cuda=False).stem + text
    path = (
        library.cache_folder() / f"gpu_on_host_{hashlib.sha256(key.encode()).hexdigest()[:12]}.so"
    )
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        folders = [library.SOURCES / "cuda", *cpp_extension.include_paths()]
        abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-Og", "-fPIC", "-shared", abi]
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            command += [*(f"-I{x}" for x in folders), "-xc++", "-", "-o", f"{scratch}/built.so"]
            command += [f"-L{cpp_extension.library_paths()[0]}", "-lc10", "-ltorch_cpu"]
            subprocess.run(command, input=text, text=True, check=True)
            Path(scratch, "built.so").replace(path)
    return path


def install():
    path = compiled()
    torch.ops.load_library(str(path))
    library.library_path = lambda: path
    library.CPU_PLAYS_GPU = True
    # Real timings would be slow, and would not repeat. With these, the forms take turns to win.
    times = itertools.cycle([3, 1, 4, 5, 2])
    timed_forms.seconds = lambda job, device: next(times)
