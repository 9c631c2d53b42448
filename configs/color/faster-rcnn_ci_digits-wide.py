# The thesis's widths in the backbone and the heads, with the quick config's samples and schedule.
_base_ = "faster-rcnn_ci_digits-quick.py"

model = dict(
    backbone=dict(widths=(64, 64, 256)),
    rpn_head=dict(in_channels=256, feat_channels=256),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=256),
        bbox_head=dict(in_channels=256, fc_out_channels=1024),
    ),
)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
