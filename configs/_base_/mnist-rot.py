# Made by `equiplug data mnist-rot`.
dataset = dict(type="equiplug.PatchDataset", data_root="data/mnist-rot/")
# On a CPU, loader processes would only take cores from the model.
loader = dict(num_workers=0, collate_fn=dict(type="default_collate"))

train_dataloader = dict(
    loader,
    batch_size=128,
    drop_last=True,  # a batch of one has no batch statistics
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(dataset, ann_file="train.npz"),
)
test_dataloader = dict(
    loader,
    batch_size=128,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(dataset, ann_file="test.npz"),
)
val_dataloader = test_dataloader
val_evaluator = test_evaluator = dict(type="equiplug.PatchMetric")
del dataset, loader
