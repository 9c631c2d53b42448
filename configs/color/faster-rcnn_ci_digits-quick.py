# The thesis's fully colour-invariant Faster R-CNN (CI), at a quarter of its width.
_base_ = ["../_base_/runtime.py", "../_base_/digits.py"]
default_scope = "mmdet"

model = dict(
    type="FasterRCNN",
    # One mean and one std for all channels: per-channel values would break the symmetry.
    data_preprocessor=dict(
        type="DetDataPreprocessor", mean=[127.5] * 3, std=[64.0] * 3, bgr_to_rgb=True
    ),
    backbone=dict(type="equiplug.ColorCNN", widths=(16, 16, 64), rotations=3),
    rpn_head=dict(
        type="equiplug.ColorRPNHead",
        in_channels=64,
        feat_channels=32,
        rotations=3,
        anchor_generator=dict(
            type="AnchorGenerator",
            scales=[3, 5, 8],
            ratios=[1.0, 1.5, 3.0],
            strides=[4],
            center_offset=0.5,
        ),
    ),
    roi_head=dict(
        type="StandardRoIHead",
        bbox_roi_extractor=dict(
            type="equiplug.AdaptedRoIExtractor",
            mode="coset_max",
            roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=1, use_torchvision=True),
            out_channels=64,
            featmap_strides=[4],
        ),
        bbox_head=dict(
            type="Shared2FCBBoxHead",
            in_channels=64,
            fc_out_channels=256,
            num_classes=10,
            reg_class_agnostic=True,
            loss_bbox=dict(type="L1Loss"),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.6, neg_iou_thr=0.3, min_pos_iou=0.2),
            sampler=dict(type="RandomSampler", num=64, pos_fraction=0.5, add_gt_as_proposals=False),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=150, max_per_img=48, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
        ),
        rcnn=dict(
            assigner=dict(
                type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False
            ),
            sampler=dict(type="RandomSampler", num=16, pos_fraction=0.5),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=150, max_per_img=24, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
        ),
        rcnn=dict(score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=10),
    ),
)

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12, val_interval=12)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=10),
)
# Its length follows max_epochs.
param_scheduler = dict(type="OneCycleLR", eta_max=3e-3, pct_start=0.15, by_epoch=False)
visualizer = dict(type="equiplug.ZoomVisualizer", zoom=4, bbox_color=(255, 160, 0), line_width=2)
