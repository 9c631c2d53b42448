# The thesis's fully colour-invariant Faster R-CNN (CI) on Experiment 2, at its widths and
# schedule. Where the thesis is silent, the heads follow torchvision's defaults, as it did.
_base_ = ["../_base_/runtime.py", "../_base_/digits.py"]
default_scope = "mmdet"

model = dict(
    type="FasterRCNN",
    # One mean and one std for all channels: per-channel values would break the symmetry.
    data_preprocessor=dict(
        type="DetDataPreprocessor", mean=[127.5] * 3, std=[64.0] * 3, bgr_to_rgb=True
    ),
    backbone=dict(type="equiplug.ColorCNN", widths=(64, 64, 256), rotations=3),
    rpn_head=dict(
        type="equiplug.ColorRPNHead",
        in_channels=256,
        feat_channels=256,
        rotations=3,
        pooling="coset_max",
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
            roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=2, use_torchvision=True),
            out_channels=256,
            featmap_strides=[4],
        ),
        bbox_head=dict(
            type="Shared2FCBBoxHead",
            in_channels=256,
            fc_out_channels=1024,
            num_classes=10,
            loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.7, neg_iou_thr=0.3),
            sampler=dict(
                type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=2000, max_per_img=2000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
        ),
        rcnn=dict(
            assigner=dict(
                type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False
            ),
            sampler=dict(type="RandomSampler", num=512, pos_fraction=0.25),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=1000, max_per_img=1000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
        ),
        rcnn=dict(score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=100),
    ),
)

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=200, val_interval=20)
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=5e-4)
)
visualizer = dict(type="equiplug.ZoomVisualizer", zoom=4, bbox_color=(255, 160, 0), line_width=2)
