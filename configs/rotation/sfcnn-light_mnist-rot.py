# The best network that two CPU cores train in a few minutes: SFCNN with smaller kernels and an
# earlier pooling, under Clifford orientation pooling.
_base_ = ["../_base_/classifier-runtime.py", "../_base_/mnist-rot.py"]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(
        type="equiplug.SFCNN",
        orientations=12,
        widths=(8, 16, 24, 32, 48),
        kernel_sizes=(5, 5, 3, 3, 5),
        paddings=(0, 1, 1, 1, 0),
        pool_after=(1, 3),
        hidden=(64,),
    ),
    head=dict(type="equiplug.VectorHead", op="cc", orientations=12, in_channels=64, num_classes=10),
    angle_weight=1.0,
)

train_dataloader = dict(batch_size=32, dataset=dict(turn=True))
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=14, val_interval=14)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=0.01, weight_decay=0.05),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", by_epoch=False),  # its length follows max_epochs
]
