# The group axis kept through the pyramid and the RPN, as in the thesis's CI.
_base_ = "faster-rcnn_ci-r50_fpn_1x_coco.py"

model = dict(
    backbone=dict(pool_after=None, mix=True),
    neck=dict(type="equiplug.ColorFPN"),
    rpn_head=dict(type="equiplug.ColorRPNHead"),
    roi_head=dict(bbox_roi_extractor=dict(type="equiplug.AdaptedRoIExtractor", mode="coset_max")),
)
