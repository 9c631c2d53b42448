# MMDetection's Faster R-CNN on COCO, made colour-invariant.
_base_ = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"

model = dict(backbone=dict(type="equiplug.ColorResNet"))
