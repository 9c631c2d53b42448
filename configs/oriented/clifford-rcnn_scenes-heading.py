# Boxes with a front, on scenes made by `equiplug data scenes`, where a windscreen shows it.
_base_ = "clifford-rcnn_hit-uav.py"

model = dict(rpn_head=dict(heading=True), roi_head=dict(heading=True))

# The scenes are small already.
train_pipeline = _base_.train_dataloader.dataset.pipeline
test_pipeline = _base_.val_dataloader.dataset.pipeline
train_pipeline[2].factor = test_pipeline[1].factor = 1
train_pipeline[4].update(size=96, cut="whole")
train_dataloader = dict(dataset=dict(data_root="data/scenes/", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data_root="data/scenes/", pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(heading=True)
train_cfg = dict(max_epochs=8)
