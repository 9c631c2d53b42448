# Clifford R-CNN on an ImageNet ResNet-18 that is lifted to rotations by 90°.
_base_ = "clifford-rcnn_hit-uav.py"

model = dict(
    backbone=dict(
        _base_.model.roi_head.pixel_net,
        _delete_=True,
        type="equiplug.TurnResNet",
        out_indices=(1, 2),
        norm_eval=True,
    ),
    neck=[
        dict(
            type="equiplug.CliffordPoolNeck",
            in_channels=(128, 256),
            out_channels=48,
            orientations=4,
        ),
        dict(type="equiplug.CliffordFPN", in_channels=(48, 48), out_channels=32),
    ],
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
