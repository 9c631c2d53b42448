# Trains on every fourth image, for half the time.
_base_ = "clifford-rcnn_hit-uav.py"

epochs = 2 * _base_.train_cfg.max_epochs
train_dataloader = dict(dataset=dict(indices=list(range(0, 416, 4))))
train_cfg = dict(max_epochs=epochs, val_interval=epochs)
