# The HIT-UAV detector, briefly, on scenes made by `equiplug data scenes`.
_base_ = "oriented-rcnn_clifford_hit-uav-quick.py"

scenes = dict(data_root="data/scenes/")
# The scenes are small already.
train_pipeline = _base_.train_dataloader.dataset.pipeline
test_pipeline = _base_.val_dataloader.dataset.pipeline
train_pipeline[3] = test_pipeline[1] = dict(type="mmdet.Resize", scale_factor=1.0)

train_dataloader = dict(dataset=dict(scenes, pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(scenes, pipeline=test_pipeline))
test_dataloader = val_dataloader
train_cfg = dict(max_epochs=6)
