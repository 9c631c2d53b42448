"""The data set of small images that ``PatchClassifier`` trains and tests on."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.registry import DATASETS

from ..ops.checks import check_int
from .formats.patches import Patches, rotate_patch


@DATASETS.register_module()
class PatchDataset(torch.utils.data.Dataset):
    """Gives ``inputs`` (C, H, W) from 0 to 1, ``label``, ``angle`` and ``period``.

    Args:
        indices: How many patches to keep, from the first.
        turn: Whether to rotate each patch by a random angle whenever it is read.
        size: The side of the centre crop that is taken after any rotation.
        grayscale: Whether to average the channels.
        transforms: Pipeline steps that change the pixels alone.
    """

    def __init__(
        self,
        data_root: str,
        ann_file: str,
        indices: int | None = None,
        turn: bool = False,
        size: int | None = None,
        grayscale: bool = False,
        transforms: Sequence[dict] = (),
    ) -> None:
        path = Path(data_root, ann_file)
        self.patches = Patches.load(path)
        if indices is not None:
            check_int(indices, "indices")
        self.count = len(self.patches.labels[:indices])
        side = min(self.patches.images.shape[1:3])
        self.turn, self.size, self.grayscale = turn, size or side, grayscale
        if self.size > side:
            raise ValueError(f"size is {size}, but the patches in {path} have only {side} pixels")
        self.transforms = Compose(list(transforms))
        self.metainfo = dict(classes=self.patches.classes)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict:
        image = self.patches.images[index]
        rotation = np.random.uniform(0, 2 * math.pi) if self.turn else 0.0
        if rotation or image.shape[:2] != (self.size, self.size):
            image = rotate_patch(image, rotation, self.size)
        image = self.transforms(dict(img=image))["img"].reshape(image.shape)
        pixels = torch.from_numpy(image).permute(2, 0, 1) / 255
        return dict(
            inputs=pixels.mean(dim=0, keepdim=True) if self.grayscale else pixels,
            label=int(self.patches.labels[index]),
            angle=np.float32(self.patches.angles[index] + rotation),
            period=np.float32(self.patches.period),
        )
