# RotEqNet of the chapter's Table 5.5.
_base_ = [
    "../_base_/classifier-runtime.py",
    "../_base_/vehicle-patches.py",
    "../_base_/schedule-chapter.py",
]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(
        type="equiplug.RotEqNet",
        op="cc",
        widths=(4, 8, 8, 8, 16),
        kernel_sizes=(9, 7, 7, 5, 7),
        paddings=(0, 0, 0, 0, 0),
        pool_after=(2,),
        blur=True,
    ),
    head=dict(type="equiplug.VectorHead", op="cc", in_channels=16, num_classes=2, logits="linear"),
    angle_weight=0.1,  # at more, these narrow networks spend themselves on the angle
)
