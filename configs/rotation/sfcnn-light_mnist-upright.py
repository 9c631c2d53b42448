# Sees upright digits only. Made by `equiplug data mnist-rot --upright --out data/mnist-upright`.
_base_ = "sfcnn-light_mnist-rot.py"

train_dataloader = dict(dataset=dict(data_root="data/mnist-upright/", turn=False))
val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/mnist-upright/"))
