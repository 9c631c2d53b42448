_base_ = "runtime.py"

default_hooks = dict(logger=dict(interval=90), visualization=None)
log_processor = dict(window_size=90)
