# DOTA 1.0 at full size, for a GPU, on the 1024x1024 tiles that MMRotate's img_split.py makes.
_base_ = "clifford-rcnn_hit-uav.py"

strides = (4, 8, 16, 32, 64)
model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        in_channels=3,
        widths=(16, 32, 64, 96, 96),
        depths=(2, 3, 4, 2, 1),
        out_indices=(0, 1, 2, 3, 4),
    ),
    neck=[
        dict(_base_.model.neck[0], in_channels=(16, 32, 64, 96, 96), out_channels=64),
        dict(_base_.model.neck[1], in_channels=(64,) * 5, out_channels=64),
    ],
    rpn_head=dict(in_channels=64, strides=strides, channels=32),
    roi_head=dict(
        num_classes=15,
        bbox_roi_extractor=dict(out_channels=128, featmap_strides=strides, out_size=(5, 7)),
        pixel_size=(48, 64),
        hidden=1024,
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=512, max_per_img=512),
        rcnn=dict(sampler=dict(num=256, pos_fraction=0.5)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=2000, max_per_img=2000), rcnn=dict(max_per_img=2000)),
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
optim_wrapper = dict(optimizer=dict(lr=1e-3))
del load, labels, flip, pack, resize, dataset
