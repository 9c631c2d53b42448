# Made by `equiplug data vehicle-patches SOURCE`. For colour, drop grayscale and set in_channels=3.
_base_ = "mnist-rot.py"

patches = dict(data_root="data/vehicle-patches/", size=48, grayscale=True)
# From day to day, thermal vehicles are brighter or darker than the ground.
levels = dict(type="equiplug.RandomLevels", invert=0.5)
train_dataloader = dict(dataset=dict(patches, turn=True, transforms=[levels]))
val_dataloader = test_dataloader = dict(dataset=patches)
# The chapter tests on vehicles alone, so its accuracy is this recall.
val_evaluator = test_evaluator = dict(recall=["vehicle"])
del patches, levels
