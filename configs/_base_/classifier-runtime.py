_base_ = "runtime.py"

default_hooks = dict(
    _delete_=True,  # drops the hook that draws boxes
    logger=dict(type="LoggerHook", interval=90),
    checkpoint=_base_.default_hooks.checkpoint,
)
log_processor = dict(window_size=90)
