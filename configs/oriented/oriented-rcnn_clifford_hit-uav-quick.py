# A Clifford backbone and pyramid under MMRotate's stock Oriented R-CNN heads, sized for a CPU.
# The features are equivariant; the heads, which read their components, are not.
_base_ = ["../_base_/runtime.py", "../_base_/hit-uav.py"]
default_scope = "mmrotate"

model = dict(
    type="mmdet.FasterRCNN",
    data_preprocessor=dict(
        type="equiplug.GreyArrayPreprocessor", mean=[127.5], std=[64.0], boxtype2tensor=False
    ),
    backbone=dict(
        type="equiplug.CliffordNet",
        in_channels=1,
        widths=(8, 16, 32, 48),
        depths=(0, 1, 2, 2),
        out_indices=(1, 2, 3),
    ),
    neck=[
        dict(type="equiplug.CliffordFPN", in_channels=(16, 32, 48), out_channels=16),
        dict(type="equiplug.FeatureAdapter", mode="components"),
    ],
    rpn_head=dict(
        type="OrientedRPNHead",
        in_channels=32,
        feat_channels=48,
        anchor_generator=dict(
            type="mmdet.AnchorGenerator",
            scales=[4],
            ratios=[0.5, 1.0, 2.0],
            strides=[4, 8, 16],
            center_offset=0.5,
            use_box_type=True,
        ),
        bbox_coder=dict(
            type="MidpointOffsetCoder", angle_version="le90", target_stds=[1, 1, 1, 1, 0.5, 0.5]
        ),
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        type="mmdet.StandardRoIHead",
        bbox_roi_extractor=dict(
            type="RotatedSingleRoIExtractor",
            roi_layer=dict(type="RoIAlignRotated", out_size=7, sample_num=1, clockwise=True),
            out_channels=32,
            featmap_strides=[4],
        ),
        bbox_head=dict(
            type="mmdet.Shared2FCBBoxHead",
            predict_box_type="rbox",
            in_channels=32,
            fc_out_channels=256,
            num_classes=1,
            reg_class_agnostic=True,
            reg_predictor_cfg=dict(type="mmdet.Linear"),
            cls_predictor_cfg=dict(type="mmdet.Linear"),
            bbox_coder=dict(
                type="DeltaXYWHTRBBoxCoder",
                angle_version="le90",
                edge_swap=True,
                proj_xy=True,
                target_stds=(0.1, 0.1, 0.2, 0.2, 0.1),
            ),
            loss_cls=dict(type="mmdet.CrossEntropyLoss"),
            loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=1.0),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="mmdet.MaxIoUAssigner",
                pos_iou_thr=0.55,
                neg_iou_thr=0.3,
                min_pos_iou=0.2,
                iou_calculator=dict(type="RBbox2HBboxOverlaps2D"),
            ),
            sampler=dict(
                type="mmdet.RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=100, max_per_img=128, nms=dict(type="nms", iou_threshold=0.8), min_bbox_size=0
        ),
        rcnn=dict(
            assigner=dict(
                type="mmdet.MaxIoUAssigner",
                pos_iou_thr=0.5,
                neg_iou_thr=0.5,
                match_low_quality=False,
                iou_calculator=dict(type="RBboxOverlaps2D"),
            ),
            sampler=dict(type="mmdet.RandomSampler", num=64, pos_fraction=0.5),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=400, max_per_img=300, nms=dict(type="nms", iou_threshold=0.8), min_bbox_size=0
        ),
        rcnn=dict(score_thr=0.05, nms=dict(type="nms_rotated", iou_threshold=0.1), max_per_img=100),
    ),
)

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=20, val_interval=20)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.04, by_epoch=False, end=200),
    dict(type="CosineAnnealingLR", by_epoch=False),  # its length follows max_epochs
]
visualizer = dict(type="RotLocalVisualizer", line_width=1, alpha=0.5)
