# The plain baseline for faster-rcnn_ci_digits-long.py: hue jitter, and the same training time.
_base_ = "faster-rcnn_ci_digits-long.py"

model = dict(
    backbone=dict(widths=(64, 64, 64), rotations=1),
    rpn_head=dict(rotations=1),
    roi_head=dict(
        bbox_roi_extractor=dict(
            _delete_=True,
            type="SingleRoIExtractor",
            roi_layer=_base_.model.roi_head.bbox_roi_extractor.roi_layer,
            out_channels=64,
            featmap_strides=[4],
        )
    ),
)

load, *rest = _base_.pipeline
pipeline = [load, dict(type="equiplug.ShiftHue", jitter=180), *rest]
train_dataloader = dict(dataset=dict(pipeline=pipeline))
train_cfg = dict(max_epochs=33, val_interval=33)
del load, rest
