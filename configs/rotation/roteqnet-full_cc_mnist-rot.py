# RotEqNet, equivariant to its output. Unsupervised angles need angle_weight=0 and logits="length".
_base_ = [
    "../_base_/classifier-runtime.py",
    "../_base_/mnist-rot.py",
    "../_base_/schedule-chapter.py",
]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(
        type="equiplug.RotEqNet",
        op="cc",
        widths=(16, 32, 36, 36, 64, 96),
        hidden=(96, 96),
        blur=True,
    ),
    head=dict(type="equiplug.VectorHead", op="cc", in_channels=96, num_classes=10, logits="linear"),
    angle_weight=1.0,
)
