# SFCNN of the chapter's Table 5.1, with the maximum over orientations and an invariant output.
_base_ = [
    "../_base_/classifier-runtime.py",
    "../_base_/mnist-rot.py",
    "../_base_/schedule-chapter.py",
]

model = dict(
    type="equiplug.PatchClassifier",
    backbone=dict(type="equiplug.SFCNN", orientations=16, widths=(24, 32, 36, 36, 64, 96)),
    neck=dict(type="equiplug.FeatureAdapter", mode="coset_max"),
    head=dict(type="equiplug.InvariantHead", in_channels=96, hidden=(96, 96), num_classes=10),
)
