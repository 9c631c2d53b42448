# RotEqNet of the chapter's Table 5.1, with Clifford convolutions and an invariant output.
_base_ = [
    "../_base_/classifier-runtime.py",
    "../_base_/mnist-rot.py",
    "../_base_/schedule-chapter.py",
]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(type="equiplug.RotEqNet", op="cc", widths=(16, 32, 36, 36, 64, 96), blur=True),
    neck=dict(type="equiplug.FeatureAdapter", mode="lengths"),
    head=dict(type="equiplug.InvariantHead", in_channels=96, hidden=(96, 96), num_classes=10),
)
