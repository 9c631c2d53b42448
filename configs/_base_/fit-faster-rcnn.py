# The detector that `equiplug fit` trains on upright boxes: Faster R-CNN on an ImageNet ResNet-18.
_base_ = "fit-runtime.py"
default_scope = "mmdet"

model = dict(
    type="FasterRCNN",
    data_preprocessor=dict(type="DetDataPreprocessor", bgr_to_rgb=True, pad_value=114),
    backbone=dict(
        type="equiplug.ColorResNet",
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        rotations=1,  # the plain network, on our Winograd kernels
        frozen_stages=1,
        norm_eval=False,
        init_cfg=dict(type="Pretrained", checkpoint="timm/resnet18.a1_in1k"),
    ),
    neck=dict(type="FPN", in_channels=[128, 256], out_channels=64, num_outs=2),
    rpn_head=dict(
        type="equiplug.ColorRPNHead",
        rotations=1,
        in_channels=64,
        feat_channels=64,
        anchor_generator=dict(
            type="AnchorGenerator", scales=[2.8, 4], ratios=[0.5, 1.0, 2.0], strides=[8, 16]
        ),
    ),
    roi_head=dict(
        type="StandardRoIHead",
        bbox_roi_extractor=dict(
            type="SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=5, sampling_ratio=1, use_torchvision=True),
            out_channels=64,
            featmap_strides=[8, 16],
            finest_scale=24,
        ),
        bbox_head=dict(
            type="Shared2FCBBoxHead",
            in_channels=64,
            fc_out_channels=256,
            roi_feat_size=5,
            num_classes=1,
            reg_class_agnostic=True,
            loss_bbox=dict(type="L1Loss"),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="MaxIoUAssigner", pos_iou_thr=0.55, neg_iou_thr=0.3, min_pos_iou=0.2
            ),
            sampler=dict(
                type="RandomSampler", num=128, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=150, max_per_img=100, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
        ),
        rcnn=dict(
            assigner=dict(
                type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False
            ),
            sampler=dict(type="RandomSampler", num=48, pos_fraction=0.4),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            score_thr=0.1,
            nms_pre=2000,
            max_per_img=1000,
            nms=dict(type="nms", iou_threshold=0.7),
            min_bbox_size=0,
        ),
        rcnn=dict(score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=1000),
    ),
)

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3))),
    clip_grad=dict(max_norm=10),
)
val_evaluator = test_evaluator = dict(type="equiplug.CocoFileMetric")
visualizer = dict(type="DetLocalVisualizer")
