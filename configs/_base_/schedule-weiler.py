# That of Weiler and Cesa's SFCNN, with batches of 64. Clipping is ours.
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=40, val_interval=40)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="Adam", lr=0.015), clip_grad=dict(max_norm=5)
)
param_scheduler = [dict(type="ExponentialLR", gamma=0.8, begin=14)]
