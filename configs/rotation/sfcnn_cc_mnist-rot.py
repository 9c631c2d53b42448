_base_ = "sfcnn_mp_mnist-rot.py"

model = dict(
    neck=[
        dict(type="equiplug.CliffordPoolNeck", in_channels=(96,), out_channels=96, orientations=16),
        dict(type="equiplug.FeatureAdapter", mode="lengths"),
    ]
)
