# Made by `equiplug data digits`.
data_root = "data/digits/"
dataset = dict(
    type="equiplug.CocoFileDataset",
    data_root=data_root,
    metainfo=dict(classes=tuple("0123456789")),
    pipeline=[
        dict(type="LoadImageFromFile"),
        dict(type="mmdet.LoadAnnotations", with_bbox=True),
        dict(type="mmdet.Resize", scale_factor=1.0),  # the RoI head needs a recorded scale
        dict(type="mmdet.PackDetInputs"),
    ],
)

# On a CPU, loader processes would only take cores from the model.
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(dataset, ann_file="annotations/train.json", data_prefix=dict(img="train/")),
)
val_dataloader = dict(
    batch_size=16,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        dataset, ann_file="annotations/test.json", data_prefix=dict(img="test/"), test_mode=True
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="equiplug.CocoFileMetric", ann_file=data_root + "annotations/test.json")
test_evaluator = val_evaluator
del dataset
