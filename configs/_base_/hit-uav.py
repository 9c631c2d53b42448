# Made by `equiplug data hit-uav SOURCE`. The images are thermal, so they load as one channel.
load = dict(type="LoadImageFromFile", color_type="grayscale")
labels = [
    dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
]
resize = dict(type="mmdet.Resize", scale=(320, 256), keep_ratio=True)
flip = dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"])
pack = dict(type="mmdet.PackDetInputs")
dataset = dict(
    type="equiplug.OrientedDataset",
    data_root="data/hit-uav/",
    metainfo=dict(classes=("vehicle",), palette=[(255, 160, 0)]),
)

# On a CPU, loader processes would only take cores from the model.
train_dataloader = dict(
    batch_size=4,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        dataset,
        ann_file="train/annfiles/",
        data_prefix=dict(img_path="train/images/"),
        pipeline=[load, *labels, resize, flip, pack],
    ),
)
val_dataloader = dict(
    batch_size=4,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        dataset,
        ann_file="val/annfiles/",
        data_prefix=dict(img_path="val/images/"),
        test_mode=True,
        # Labels come after the resize, because detections are scored in the original pixels.
        pipeline=[load, resize, *labels, pack],
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="DOTAMetric", metric="mAP")
test_evaluator = val_evaluator
del load, labels, resize, flip, pack, dataset
