# CIB: a colour-invariant backbone under plain heads.
_base_ = "faster-rcnn_ci_digits.py"

model = dict(
    backbone=dict(pooling="coset_max"),
    rpn_head=dict(rotations=1),
    roi_head=dict(
        bbox_roi_extractor=dict(
            _delete_=True,
            type="SingleRoIExtractor",
            roi_layer=_base_.model.roi_head.bbox_roi_extractor.roi_layer,
            out_channels=256,
            featmap_strides=[4],
        )
    ),
)
