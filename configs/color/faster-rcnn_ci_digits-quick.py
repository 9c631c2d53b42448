# The fully colour-invariant Faster R-CNN at a quarter of its width, for a CPU.
_base_ = "faster-rcnn_ci_digits.py"

model = dict(
    backbone=dict(widths=(16, 16, 64)),
    rpn_head=dict(in_channels=64, feat_channels=32),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=1), out_channels=64),
        bbox_head=dict(
            in_channels=64,
            fc_out_channels=256,
            reg_class_agnostic=True,
            loss_bbox=dict(_delete_=True, type="L1Loss"),
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.6, min_pos_iou=0.2), sampler=dict(num=64)),
        rpn_proposal=dict(nms_pre=150, max_per_img=48),
        rcnn=dict(sampler=dict(num=16, pos_fraction=0.5)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=150, max_per_img=24), rcnn=dict(max_per_img=10)),
)

train_cfg = dict(max_epochs=12, val_interval=12)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=3e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.04, by_epoch=False, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False),  # its length follows max_epochs
]
