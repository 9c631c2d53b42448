# The stock baseline: MMRotate's Oriented R-CNN on an ImageNet ResNet-18, narrowed for a CPU.
_base_ = "mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py"
custom_imports = dict(imports=["equiplug.models"])  # for checkpoints named timm/...

model = dict(
    backbone=dict(depth=18, init_cfg=dict(checkpoint="timm/resnet18.a1_in1k")),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=64),
    rpn_head=dict(in_channels=64, feat_channels=64),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=64),
        bbox_head=dict(in_channels=64, fc_out_channels=256, num_classes=1),
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=300, max_per_img=300), rcnn=dict(sampler=dict(num=64))
    ),
    test_cfg=dict(rpn=dict(nms_pre=300, max_per_img=300)),
)

train_pipeline, val_pipeline = _base_.train_pipeline, _base_.val_pipeline
train_pipeline[3].scale = val_pipeline[1].scale = (320, 256)
dataset = dict(
    type="equiplug.OrientedDataset", data_root="data/hit-uav/", metainfo=dict(classes=("vehicle",))
)
loader = dict(batch_size=4, num_workers=0, persistent_workers=False)
train_dataloader = dict(
    loader,
    dataset=dict(
        dataset,
        ann_file="train/annfiles/",
        data_prefix=dict(img_path="train/images/"),
        pipeline=train_pipeline,
    ),
)
val_dataloader = test_dataloader = dict(
    loader,
    dataset=dict(
        dataset,
        ann_file="val/annfiles/",
        data_prefix=dict(img_path="val/images/"),
        pipeline=val_pipeline,
    ),
)
val_evaluator = test_evaluator = dict(
    _delete_=True, type="equiplug.OrientedMetric", eval_mode="area"
)
del dataset, loader

train_cfg = dict(max_epochs=7, val_interval=7)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=4e-4, weight_decay=0.05))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.04, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
randomness = dict(seed=0)
