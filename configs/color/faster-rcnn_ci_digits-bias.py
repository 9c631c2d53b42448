# Experiment 3, on the data of `equiplug data digits-bias --spread S`.
_base_ = "faster-rcnn_ci_digits.py"

data_root = "data/digits-bias/"
dataset = dict(data_root=data_root)
train_dataloader = dict(dataset=dataset)
val_dataloader = test_dataloader = dict(dataset=dataset)
val_evaluator = test_evaluator = dict(ann_file=data_root + "annotations/test.json")
