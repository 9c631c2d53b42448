runner_type = "equiplug.SafeRunner"  # for MMDetection's own tools; `equiplug train` always uses it
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=24),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2),
    visualization=dict(type="mmdet.DetVisualizationHook"),
)
env_cfg = dict(dist_cfg=dict(backend="nccl"))
log_processor = dict(type="LogProcessor", window_size=24)
randomness = dict(seed=0)

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
