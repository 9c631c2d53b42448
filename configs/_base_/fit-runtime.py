# How `equiplug fit` trains either of its detectors.
_base_ = "runtime.py"

default_hooks = dict(
    logger=dict(log_metric_by_epoch=False),
    checkpoint=dict(by_epoch=False, interval=150, max_keep_ckpts=1),
)
log_processor = dict(by_epoch=False)
train_dataloader = dict(num_workers=0, sampler=dict(type="InfiniteSampler", shuffle=True))
val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(test_mode=True),
)
train_cfg = dict(type="equiplug.TimedTrainLoop")
