"""Compiles the kernels if torch is in sight. Otherwise they compile on first use."""

import importlib.util
import runpy
from pathlib import Path

from setuptools import find_packages, setup


def kernels() -> dict:
    if importlib.util.find_spec("torch") is None:
        return {}
    from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

    build = runpy.run_path("equiplug/ops/build.py")
    recipe = build["Recipe"](Path("csrc"), cuda=build["wants_cuda"]())
    extension = (CUDAExtension if recipe.cuda else CppExtension)(
        f"equiplug.{recipe.name}",
        recipe.sources,
        extra_compile_args={"cxx": recipe.cxx_flags, "nvcc": recipe.nvcc_flags},
        extra_link_args=recipe.link_flags,
    )
    return {"ext_modules": [extension], "cmdclass": {"build_ext": BuildExtension}}


CARRIED = {"equiplug.csrc": "csrc", "equiplug.configs": "configs"}

setup(
    packages=[*find_packages(include=["equiplug*"]), *CARRIED],
    package_dir=CARRIED,
    package_data={"equiplug.csrc": ["*", "*/*"], "equiplug.configs": ["*/*.py"]},
    include_package_data=False,
    **kernels(),
)
