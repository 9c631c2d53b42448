# MMDetection's Faster R-CNN on PASCAL VOC, made colour-invariant.
_base_ = "mmdet::pascal_voc/faster-rcnn_r50_fpn_1x_voc0712.py"

model = dict(backbone=dict(type="equiplug.ColorResNet"))
