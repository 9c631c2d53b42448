# Clifford R-CNN for grey images of one class, sized for a CPU.
default_scope = "mmrotate"

model = dict(
    type="equiplug.CliffordRCNN",
    data_preprocessor=dict(
        type="equiplug.GreyArrayPreprocessor", mean=[127.5], std=[64.0], boxtype2tensor=False
    ),
    backbone=dict(type="equiplug.TurnNet", in_channels=1, widths=(8, 16, 32), depths=(1, 2, 2)),
    neck=[
        dict(
            type="equiplug.CliffordPoolNeck", in_channels=(16, 32), out_channels=32, orientations=8
        ),
        dict(type="equiplug.CliffordFPN", in_channels=(32, 32), out_channels=32),
    ],
    rpn_head=dict(
        type="equiplug.CliffordRPNHead",
        in_channels=32,
        strides=(8, 16),
        bbox_coder=dict(type="equiplug.PointVectorCoder"),
        loss_cls=dict(type="equiplug.DenseQualityFocalLoss", loss_weight=2),
        loss_bbox=dict(type="equiplug.EuclideanLoss"),
    ),
    roi_head=dict(
        type="equiplug.CliffordRoIHead",
        num_classes=1,
        bbox_roi_extractor=dict(
            type="equiplug.CliffordRoIExtractor",
            out_channels=64,
            featmap_strides=(8, 16),
            out_size=(3, 5),
        ),
        pixel_net=dict(
            type="mmdet.ResNet",
            depth=18,
            num_stages=3,
            strides=(1, 2, 2),
            dilations=(1, 1, 1),
            out_indices=(2,),
            frozen_stages=1,
            norm_eval=False,
            init_cfg=dict(type="Pretrained", checkpoint="timm/resnet18.a1_in1k"),
        ),
        bbox_coder=dict(type="equiplug.BoxFrameCoder"),
        loss_cls=dict(type="equiplug.DenseQualityFocalLoss", loss_weight=4),
        loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=0.1, loss_weight=0.5),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(type="equiplug.GaussianPointAssigner")),
        rpn_proposal=dict(
            nms_pre=16, nms=dict(type="nms_rotated", iou_threshold=0.6), max_per_img=8
        ),
        rcnn=dict(
            assigner=dict(type="equiplug.RotatedIoUAssigner", pos_iou_thr=0.35),
            sampler=dict(type="equiplug.HardNegativeSampler", num=9, pos_fraction=2 / 3),
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=300,
            score_thr=0.15,
            nms=dict(type="nms_rotated", iou_threshold=0.6),
            max_per_img=300,
        ),
        rcnn=dict(score_thr=0.05, nms=dict(type="nms_rotated", iou_threshold=0.3), max_per_img=300),
    ),
)

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=5e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={"roi_head": dict(lr_mult=0.25)}),
    clip_grad=dict(max_norm=10),
)
visualizer = dict(type="mmrotate.RotLocalVisualizer", line_width=1, alpha=0.5)
