# DOTA 1.0 with `equiplug fit`'s size m and one finer level, for a GPU.
# It trains on the 1024x1024 tiles that MMRotate's img_split.py makes.
_base_ = "clifford-rcnn_hit-uav.py"

strides = (4, 8, 16, 32, 64)
model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        in_channels=3,
        widths=(16, 32, 64, 64, 64),
        depths=(2, 3, 3, 2, 1),
        out_indices=(0, 1, 2, 3, 4),
    ),
    neck=[
        dict(_base_.model.neck[0], in_channels=(16, 32, 64, 64, 64), out_channels=64),
        dict(_base_.model.neck[1], in_channels=(64,) * 5, out_channels=64),
    ],
    rpn_head=dict(in_channels=64, strides=strides, joint_norm=True),
    roi_head=dict(
        num_classes=15,
        bbox_roi_extractor=dict(out_channels=128, featmap_strides=strides),
        pixel_size=(48, 64),
        context=(1.3, 1.6),
        batch_norm=True,
        bbox_coder=dict(scale_angle=True),
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=512, max_per_img=512),
        rcnn=dict(assigner=dict(pos_iou_thr=0.2), sampler=dict(num=256, pos_fraction=0.7)),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=2000, max_per_img=2000),
        rcnn=dict(max_per_img=2000, passes=4, both_ends=False, prior_weight=0.3),
    ),
)

load = dict(type="LoadImageFromFile")
labels = dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox")
flip = dict(type="mmdet.RandomFlip", prob=0.5)
pack = dict(type="mmdet.PackDetInputs")
resize = dict(type="equiplug.ExactResize", factor=1)
# As in MMRotate's config, an object that a tile cuts (difficulty 2) is learned and scored with its
# whole box, and tiles without objects are scored but not trained on.
dataset = dict(data_root="data/split_ss_dota/", metainfo=None, diff_thr=100)
train_dataloader = dict(
    batch_size=2,
    num_workers=2,
    dataset=dict(
        dataset, filter_cfg=dict(filter_empty_gt=True), pipeline=[load, labels, flip, pack]
    ),
)
val_dataloader = dict(
    batch_size=1, num_workers=2, dataset=dict(dataset, pipeline=[load, resize, labels, pack])
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(eval_mode="11points")
optim_wrapper = dict(optimizer=dict(lr=1e-3), paramwise_cfg=None)
del load, labels, flip, pack, resize, dataset
