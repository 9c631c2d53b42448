# HIT-UAV at half size, for the detectors whose boxes turn with the image. Labels stay corners.
_base_ = "hit-uav.py"

load = dict(type="LoadImageFromFile", color_type="grayscale")
labels = dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox")
resize = dict(type="equiplug.ExactResize", factor=0.5)
augment = [
    dict(type="equiplug.RandomLevels", invert=0.3),
    dict(type="equiplug.RandomWindow", size=160, cut="upright"),
    dict(type="mmdet.RandomFlip", prob=0.5),
]
pack = dict(type="mmdet.PackDetInputs")

train_dataloader = dict(batch_size=6, dataset=dict(pipeline=[load, labels, resize, *augment, pack]))
val_dataloader = dict(dataset=dict(pipeline=[load, resize, labels, pack]))
test_dataloader = val_dataloader
val_evaluator = dict(_delete_=True, type="equiplug.OrientedMetric", eval_mode="area")
test_evaluator = val_evaluator
del load, labels, resize, augment, pack
