#!/usr/bin/env bash
# Builds mmcv, with its ops, against the torch of the environment on the PATH.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Most of the build is parsing torch's headers, so precompile them: 2.5 minutes instead of 12.
flags="-DNDEBUG -fwrapv -O3 -g0"
include=$(python -c "import torch; print(torch.__path__[0])")/include
echo '#include <torch/types.h>' >"$scratch/torch.h"
${CXX:-c++} -x c++-header $flags -fPIC -std=c++17 -I"$include" \
  -I"$include/torch/csrc/api/include" "$scratch/torch.h" -o "$scratch/torch.h.gch"
export CFLAGS="$flags -include $scratch/torch.h"
export CXXFLAGS=$CFLAGS
export MAX_JOBS=${MAX_JOBS:-$(getconf _NPROCESSORS_ONLN)}

# In an isolated build mmcv sees no torch and silently leaves out its ops.
# A cached wheel may have been built against another torch.
uv pip install --no-build-isolation --no-cache --no-deps --reinstall onedl-mmcv==2.3.6
python -c "import mmcv.ops"
