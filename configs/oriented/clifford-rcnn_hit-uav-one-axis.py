# Trains only on vehicles within 10 degrees of the x axis, for half the time.
_base_ = "clifford-rcnn_hit-uav.py"

load, labels, resize, levels, window, flip, pack = _base_.train_dataloader.dataset.pipeline
steps = [levels, dict(type="equiplug.OneAxis"), resize, dict(window, turn=False), flip]
train_dataloader = dict(dataset=dict(pipeline=[load, labels, *steps, pack]))
train_cfg = dict(max_epochs=_base_.train_cfg.max_epochs // 2)
del load, labels, resize, levels, window, flip, pack, steps
