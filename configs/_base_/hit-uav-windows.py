# HIT-UAV at half size, for the detectors whose boxes turn with the image. Labels stay corners.
_base_ = "hit-uav.py"

load = dict(type="LoadImageFromFile", color_type="grayscale")
labels = dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox")
resize = dict(type="equiplug.ExactResize", factor=0.5)
augment = [
    dict(type="equiplug.RandomWindow", size=128),
    dict(type="mmdet.RandomFlip", prob=0.5),
    dict(type="equiplug.RandomLevels", invert=0.3),
]
pack = dict(type="mmdet.PackDetInputs")
dataset = dict(type="equiplug.OrientedDataset", img_suffix=None)

train_dataloader = dict(
    batch_size=8, dataset=dict(dataset, pipeline=[load, labels, resize, *augment, pack])
)
val_dataloader = dict(dataset=dict(dataset, pipeline=[load, resize, labels, pack]))
test_dataloader = val_dataloader
val_evaluator = dict(_delete_=True, type="equiplug.OrientedMetric", eval_mode="area")
test_evaluator = val_evaluator
del load, labels, resize, augment, pack, dataset
