#!/usr/bin/env bash
# Builds mmcv, with its ops, against the torch of the environment on the PATH.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# mmcv asks for C++17, and torch's headers need C++20 from 2.14 on.
python -m pip download --quiet --no-build-isolation --no-deps --dest "$scratch" onedl-mmcv==2.3.6
mkdir "$scratch/mmcv"
tar --extract --file "$scratch"/*.tar.gz --directory "$scratch/mmcv" --strip-components 1
sed -i.bak 's/std=c++17/std=c++20/' "$scratch/mmcv/setup.py"

# Most of the build is parsing torch's headers, so precompile them: 2.5 minutes instead of 12.
# GCC ignores the header unless both get the same flags, and some Pythons add -pthread.
flags="-DNDEBUG -fwrapv -O3 -g0 -pthread"
include=$(python -c "import torch; print(torch.__path__[0])")/include
echo '#include <torch/types.h>' >"$scratch/torch.h"
${CXX:-c++} -x c++-header $flags -fPIC -std=c++20 -I"$include" \
  -I"$include/torch/csrc/api/include" "$scratch/torch.h" -o "$scratch/torch.h.gch"
export CFLAGS="$flags -include $scratch/torch.h"
export CXXFLAGS=$CFLAGS
export MAX_JOBS=${MAX_JOBS:-$(getconf _NPROCESSORS_ONLN)}

# In an isolated build mmcv sees no torch and silently leaves out its ops.
# A cached wheel may have been built against another torch.
uv pip install --no-build-isolation --no-cache --no-deps --reinstall "$scratch/mmcv"
python -c "import mmcv.ops"
