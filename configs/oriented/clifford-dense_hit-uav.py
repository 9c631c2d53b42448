# The first stage of Clifford R-CNN alone, as a one-stage detector. It needs no pretrained weights.
_base_ = "clifford-rcnn_hit-uav.py"

model = dict(
    _delete_=True,
    type="mmdet.SingleStageDetector",
    data_preprocessor=_base_.model.data_preprocessor,
    backbone=_base_.model.backbone,
    neck=_base_.model.neck,
    bbox_head=dict(_base_.model.rpn_head, num_classes=1),
    test_cfg=dict(
        nms_pre=300,
        score_thr=0.05,
        nms=dict(type="nms_rotated", iou_threshold=0.3),
        max_per_img=300,
    ),
)
