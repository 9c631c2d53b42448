# A network that a CPU trains in minutes: a shallow SFCNN under Clifford orientation pooling.
_base_ = [
    "../_base_/classifier-runtime.py",
    "../_base_/mnist-rot.py",
    "../_base_/schedule-cosine.py",
]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(
        type="equiplug.SFCNN",
        orientations=12,
        widths=(16, 24, 64),
        kernel_sizes=(9, 5, 5),
        paddings=(4, 0, 0),
        pool_after=(1, 2),
        blur=True,
        hidden=(96,),
    ),
    head=dict(type="equiplug.VectorHead", op="cc", orientations=12, in_channels=96, num_classes=10),
    angle_weight=1.0,
)

train_dataloader = dict(batch_size=32, dataset=dict(turn=True))
train_cfg = dict(max_epochs=5, val_interval=5)
optim_wrapper = dict(optimizer=dict(lr=0.01))
