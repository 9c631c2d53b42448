# MMDetection's RetinaNet on COCO, made colour-invariant.
_base_ = "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py"

model = dict(
    data_preprocessor=dict(mean=None, std=None, pad_value=114),
    backbone=dict(type="equiplug.ColorResNet"),
)
