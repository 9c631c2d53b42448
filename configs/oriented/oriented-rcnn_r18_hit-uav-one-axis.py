# Trains only on vehicles within 10 degrees of the x axis, for half the time.
_base_ = "oriented-rcnn_r18_hit-uav.py"

train_pipeline = _base_.train_pipeline
train_pipeline.insert(2, dict(type="equiplug.OneAxis"))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
train_cfg = dict(max_epochs=4, val_interval=4)
