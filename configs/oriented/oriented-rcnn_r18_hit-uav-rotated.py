# The stock baseline with rotation augmentation: half of the images are rotated by any angle.
_base_ = "oriented-rcnn_r18_hit-uav.py"

train_pipeline = _base_.train_pipeline
train_pipeline.insert(-1, dict(type="RandomRotate", prob=0.5, angle_range=180))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
