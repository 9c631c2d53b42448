_base_ = "clifford-rcnn_dota.py"

model = dict(roi_head=dict(num_classes=2))

# The data set skips DOTA's other classes.
_base_.train_dataloader.dataset.metainfo = dict(classes=("small-vehicle", "large-vehicle"))
_base_.val_dataloader.dataset.metainfo = _base_.train_dataloader.dataset.metainfo
_base_.test_dataloader.dataset.metainfo = _base_.train_dataloader.dataset.metainfo
