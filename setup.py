"""Compiles the kernels if it can. Otherwise they compile on first use."""

import importlib.util
import os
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

    class OptionalBuild(BuildExtension):
        """The layers work without kernels, so a failure stops only a build that insists on CUDA."""

        def run(self) -> None:
            try:
                super().run()
            except Exception as error:
                if os.environ.get("FORCE_CUDA") == "1":
                    raise
                self.warn(f"installing without compiled kernels: {error}")
                self.extensions = []

    return {"ext_modules": [extension], "cmdclass": {"build_ext": OptionalBuild}}


CARRIED = {"equiplug.csrc": "csrc", "equiplug.configs": "configs"}

setup(
    packages=[*find_packages(include=["equiplug*"]), *CARRIED],
    package_dir=CARRIED,
    package_data={
        "equiplug.csrc": ["*", "*/*"],
        "equiplug.configs": ["*/*.py", "*/*.md", "*/*.yaml"],
    },
    include_package_data=False,
    **kernels(),
)
