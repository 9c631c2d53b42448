# Experiment 4, on the data of `equiplug data chess`. Boards shrink to squares of 16 pixels.
_base_ = "faster-rcnn_ci_digits.py"

data_root = "data/chess/"
classes = ("king", "queen", "rook", "bishop", "knight", "pawn")
load, labels = dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)
resize, pack = dict(type="Resize", scale=(128, 128)), dict(type="PackDetInputs")
dataset = dict(
    data_root=data_root, metainfo=dict(classes=classes), pipeline=[load, labels, resize, pack]
)
train_dataloader = dict(batch_size=8, dataset=dataset)
# Labels come after the resize, because pictures show the original pixels.
val_dataloader = test_dataloader = dict(
    dataset=dict(dataset, pipeline=[load, resize, labels, pack])
)
val_evaluator = test_evaluator = dict(ann_file=data_root + "annotations/test.json")

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[3, 4, 5], ratios=[0.5, 1.0, 2.0])),
    roi_head=dict(bbox_head=dict(num_classes=len(classes))),
)
visualizer = dict(zoom=1)
