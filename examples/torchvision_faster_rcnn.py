"""A colour-invariant Faster R-CNN from torchvision and ``equiplug.nn``, with no mm* package."""

import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.rpn import AnchorGenerator

from equiplug import nn

backbone = torch.nn.Sequential(
    nn.CEConv2d(1, 3, 3, 16, 3, padding=1),
    nn.GroupBatchNorm2d(16),
    torch.nn.ReLU(),
    nn.GroupMaxPool2d(2),
    nn.CEConv2d(3, 3, 16, 32, 3, padding=1),
    nn.GroupBatchNorm2d(32),
    torch.nn.ReLU(),
    nn.GroupMaxPool2d(2),
    nn.GroupCosetMaxPool(),
)
backbone.out_channels = 32
detector = FasterRCNN(
    backbone,
    num_classes=2,
    min_size=64,
    # One mean and one deviation for all channels: ImageNet's three would favour a hue.
    image_mean=[0.5] * 3,
    image_std=[0.25] * 3,
    rpn_anchor_generator=AnchorGenerator([[16, 32]], [[1.0]]),
    rpn_post_nms_top_n_train=32,
    rpn_post_nms_top_n_test=32,
    box_score_thresh=0,
)

torch.manual_seed(0)
red = torch.rand(3, 64, 64) / 4
red[0, 12:40, 20:44] = 1
target = dict(boxes=torch.tensor([[20.0, 12, 44, 40]]), labels=torch.tensor([1]))
optimizer = torch.optim.AdamW(detector.parameters(), lr=3e-4)
for _ in range(20):
    optimizer.zero_grad()
    sum(detector([red], [target]).values()).backward()
    optimizer.step()

# It has seen only red, and finds the same in green and in blue.
with torch.no_grad():
    found = detector.eval()([nn.turn_hue(red, steps) for steps in range(3)])
for name, result in zip(["red", "green", "blue"], found, strict=True):
    print(name, result["boxes"][0].round().tolist(), f"{result['scores'][0]:.3f}")
