# Experiment 5, on the data of `equiplug data voc128 SOURCE`.
_base_ = "faster-rcnn_ci_digits.py"

data_root = "data/voc128/"
classes = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip
dataset = dict(data_root=data_root, metainfo=dict(classes=classes))
train_dataloader = dict(batch_size=8, dataset=dataset)
val_dataloader = test_dataloader = dict(dataset=dataset)
val_evaluator = test_evaluator = dict(ann_file=data_root + "annotations/test.json")

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[5, 11, 22], ratios=[0.5, 1.0, 2.0])),
    roi_head=dict(bbox_head=dict(num_classes=len(classes))),
)
