# The detector that `equiplug fit` trains on oriented boxes.
_base_ = ["clifford-rcnn.py", "fit-runtime.py"]

model = dict(
    rpn_head=dict(joint_norm=True),
    roi_head=dict(
        pixel_net=dict(
            _delete_=True,
            type="equiplug.ShortResNet",
            blocks=(2, 2),
            frozen_stages=1,
            norm_eval=False,
            init_cfg=dict(type="Pretrained", checkpoint="timm/resnet18.a1_in1k"),
        ),
        batch_norm=True,
        context=(1.3, 1.6),
        bbox_coder=dict(scale_angle=True),
    ),
    train_cfg=dict(
        # A thin box that is a few degrees off has a low IoU, and is still worth refining.
        rcnn=dict(assigner=dict(pos_iou_thr=0.2), sampler=dict(pos_fraction=0.7))
    ),
    test_cfg=dict(
        # Objects that lie close together or across each other share a peak.
        rpn=dict(score_thr=0.2, peaks_only=False, nms=dict(iou_threshold=0.2)),
        rcnn=dict(score_thr=0.2, both_ends=False, prior_weight=0.3, nms=dict(class_agnostic=True)),
    ),
)
# One rate for all, since `paramwise_cfg` would update each parameter in calls of its own.
optim_wrapper = dict(optimizer=dict(lr=8e-3), paramwise_cfg=None)
val_evaluator = test_evaluator = dict(type="equiplug.OrientedMetric", eval_mode="area")
