# The best network that one core trains in about 40 minutes: an SFCNN with small filters.
_base_ = [
    "../_base_/classifier-runtime.py",
    "../_base_/mnist-rot.py",
    "../_base_/schedule-muon.py",
]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(
        type="equiplug.SFCNN",
        orientations=12,
        widths=(16, 24, 32, 32, 48, 96),
        kernel_sizes=(7, 5, 5, 5, 3, 4),
        paddings=(0, 1, 2, 1, 1, 0),
        blur=True,
        hidden=(96,),
        pool_dropout=0.1,
        dropout=0.1,
    ),
    head=dict(
        type="equiplug.VectorHead",
        op="cc",
        orientations=12,
        in_channels=96,
        num_classes=10,
        logits="linear",
    ),
    angle_weight=1.0,
)

train_dataloader = dict(batch_size=32, dataset=dict(turn=True))
train_cfg = dict(max_epochs=12, val_interval=12)
