# The best colour-invariant detector that a quarter of an hour on one core gives on Experiment 2.
_base_ = "faster-rcnn_ci_digits-quick.py"

model = dict(backbone=dict(widths=(16, 32, 64)))

pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations", with_bbox=True),
    # Stretches each side on its own, which keeps the boxes tight.
    dict(
        type="RandomChoiceResize",
        scales=[(w, h) for w in range(48, 81, 4) for h in range(56, 73, 4)],
    ),
    dict(type="PackDetInputs"),
]
train_dataloader = dict(batch_size=8, dataset=dict(pipeline=pipeline))
train_cfg = dict(max_epochs=29, val_interval=29)
