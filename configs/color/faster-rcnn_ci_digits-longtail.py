# Experiment 1, on the data of `equiplug data digits-longtail`.
_base_ = "faster-rcnn_ci_digits.py"

data_root = "data/digits-longtail/"
classes = (
    "G3", "G7", "B1", "B7", "B2", "R7", "B4", "B9", "G1", "G9", "R2", "R8", "G6", "G0", "B3",
    "B0", "R9", "R3", "R1", "R5", "G4", "G5", "G2", "R6", "R4", "B6", "B5", "G8", "B8", "R0",
)  # fmt: skip
dataset = dict(data_root=data_root, metainfo=dict(classes=classes))
train_dataloader = dict(batch_size=8, dataset=dataset)
val_dataloader = test_dataloader = dict(dataset=dataset)
val_evaluator = test_evaluator = dict(ann_file=data_root + "annotations/test.json")

model = dict(roi_head=dict(bbox_head=dict(num_classes=len(classes))))
