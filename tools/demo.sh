#!/usr/bin/env bash
# Trains and tests one config, showing only progress and scores: demo.sh CONFIG WORK_DIR
set -euo pipefail
config=$1 dir=$2
mkdir -p "$dir"
log=$dir/demo.log
trap 'tail -n 30 "$log"; echo "Failed; the whole log is $log"' ERR

python -u tools/train.py "$config" --work-dir "$dir" \
  --cfg-options val_cfg=None val_dataloader=None val_evaluator=None 2>&1 | tee "$log" |
  sed -un 's/.*Saving checkpoint at \([0-9]*\) epochs/    epoch \1 done/p'
python tools/test.py "$config" "$(cat "$dir/last_checkpoint")" --work-dir "$dir" \
  --show-dir "$dir/pictures" 2>&1 | tee -a "$log" | grep -E '^coco/.*AP(_50|_75)?:'
echo "Pictures, with labels on the left and detections on the right: $dir/pictures"
