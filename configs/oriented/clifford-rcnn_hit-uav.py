# Clifford R-CNN, sized for a CPU. Its boxes follow a rotation of the image by 90°.
_base_ = ["../_base_/clifford-rcnn.py", "../_base_/runtime.py", "../_base_/hit-uav-windows.py"]

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=25, val_interval=25)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.04, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", by_epoch=False),  # its length follows max_epochs
]
