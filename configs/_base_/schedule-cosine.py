# Ours, for short runs with batches of 32.
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=10, val_interval=10)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=0.005, weight_decay=0.05),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", by_epoch=False),  # its length follows max_epochs
]
