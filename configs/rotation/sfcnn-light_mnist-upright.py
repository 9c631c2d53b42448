# Sees upright digits only. Made by `equiplug data mnist-rot --upright --out data/mnist-upright`.
_base_ = "sfcnn-light_mnist-rot.py"

train_dataloader = dict(dataset=dict(data_root="data/mnist-upright/", turn=False))
val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/mnist-upright/"))

# Narrower, noisier and slower to learn, or it would come to rely on the axes of the pixel grid.
model = dict(
    backbone=dict(orientations=16, widths=(8, 16, 64), pool_dropout=0.1, dropout=0.1),
    head=dict(orientations=16),
)
optim_wrapper = dict(optimizer=dict(lr=0.004))
