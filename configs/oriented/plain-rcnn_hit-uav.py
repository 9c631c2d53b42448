# The control: Clifford R-CNN's heads and training, with plain convolutions before its RoI head.
_base_ = "clifford-rcnn_hit-uav.py"

model = dict(
    backbone=dict(
        _base_.model.roi_head.pixel_net,
        _delete_=True,
        in_channels=1,
        stem_channels=32,
        base_channels=32,
        out_indices=(1, 2),
        frozen_stages=-1,
        init_cfg=None,
    ),
    neck=dict(_delete_=True, type="mmdet.FPN", in_channels=[64, 128], out_channels=64, num_outs=2),
    rpn_head=dict(in_channels=64, channels=64, orientations=None),
)
