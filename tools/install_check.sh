#!/usr/bin/env bash
# Installs the last commit with plain pip, from a wheel, an sdist and a git URL. Each time it trains
# and predicts outside the checkout. The first run is killed and resumed, and the wheel also fits,
# predicts with and exports a model file.
set -euo pipefail
root=$(pwd) stack=$(python -c 'import site; print(site.getsitepackages()[0])')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet . "$work/source"
uv build --quiet --out-dir "$work/dist" "$work/source"
python -m venv "$work/env"
# The new environment borrows torch and the mm* packages, but not the editable equiplug.
echo "$stack" >"$("$work/env/bin/python" -c 'import site; print(site.getsitepackages()[0])')/stack.pth"
export PATH="$work/env/bin:$PATH"
mkdir "$work/my project" && cd "$work/my project"

config=faster-rcnn_ci_digits-quick
few=(--cfg-options train_cfg.max_epochs=3 {train,val}_dataloader.dataset.indices=32)
for source in "$work"/dist/*.whl "$work"/dist/*.tar.gz "git+file://$work/source"; do
  echo "==> pip install $source"
  pip install --quiet --force-reinstall --no-deps "$source"
  pip install --quiet "$source"
  python -c "import equiplug; assert not equiplug.__file__.startswith('$root')"
  if [ ! -d data ]; then
    equiplug doctor
    equiplug data scenes
    equiplug fit data/scenes --front top --minutes 0.5 --out fitted
    equiplug predict fitted/model.safetensors data/scenes/val/images --out fitted/found
    equiplug export fitted/model.safetensors --out fitted/detector.onnx
    equiplug data digits
    equiplug train $config --work-dir run "${few[@]}" >log 2>&1 &
    until [ -f run/epoch_1.pth ]; do kill -0 $! && sleep 0.05 || exit 1; done
    kill -KILL $!
  fi
  equiplug train $config --work-dir run --resume "${few[@]}" >log 2>&1 || { tail -n 30 log; exit 1; }
  grep -o 'resumed epoch.*' log || true
  equiplug predict $config run/epoch_3.pth data/digits/test/000001.png --out found 2>/dev/null
  rm -r run found
done
echo "All three installs train and predict"
