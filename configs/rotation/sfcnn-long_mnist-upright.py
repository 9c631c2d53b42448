# Our best network for upright digits: the light one, wider and trained for longer.
_base_ = "sfcnn-light_mnist-upright.py"

model = dict(
    backbone=dict(widths=(8, 32, 128), pool_dropout=0.15, dropout=0.2),
    head=dict(logits="linear"),
    # The network comes to read its angle from the axes of the pixel grid. These two counter that.
    angle_weight=0.1,
    test_rotations=3,
)

train_cfg = dict(max_epochs=8, val_interval=8)
optim_wrapper = dict(optimizer=dict(type="equiplug.FilterMuon", lr=0.008))
