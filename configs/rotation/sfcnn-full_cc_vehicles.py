# SFCNN of the chapter's Table 5.5.
_base_ = [
    "../_base_/classifier-runtime.py",
    "../_base_/vehicle-patches.py",
    "../_base_/schedule-chapter.py",
]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(
        type="equiplug.SFCNN",
        orientations=16,
        widths=(4, 8, 8, 8, 16),
        kernel_sizes=(9, 7, 7, 5, 7),
        paddings=(0, 0, 0, 0, 0),
        pool_after=(2,),
    ),
    head=dict(
        type="equiplug.VectorHead",
        op="cc",
        orientations=16,
        in_channels=16,
        num_classes=2,
        logits="linear",
    ),
    angle_weight=0.3,  # at 1, these narrow networks spend themselves on the angle
)
