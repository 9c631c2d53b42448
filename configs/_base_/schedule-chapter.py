# Georgiou's Section 5.5.3, with batches of 128. Clipping is ours: Eq. 5.10 has spikes.
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=320, val_interval=320)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="Adam", lr=1e-3), clip_grad=dict(max_norm=5)
)
param_scheduler = [dict(type="MultiStepLR", milestones=[30], gamma=0.01)]
