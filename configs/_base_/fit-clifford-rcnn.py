# The detector that `equiplug fit` trains on oriented boxes.
_base_ = ["clifford-rcnn.py", "fit-runtime.py"]

model = dict(
    rpn_head=dict(joint_norm=True),
    test_cfg=dict(rcnn=dict(passes=3, nms=dict(class_agnostic=True))),
)
val_evaluator = test_evaluator = dict(type="equiplug.OrientedMetric", eval_mode="area")
