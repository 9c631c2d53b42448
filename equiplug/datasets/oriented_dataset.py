"""Oriented boxes from labels in any supported format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DATASETS

from ..errors import InputError
from .folder_dataset import FolderDataset
from .formats.files import IMAGES, by_stem
from .formats.folder import LabelledFolder
from .formats.fronts import FRONTS, half_turn_fault
from .formats.labels import LabelledImage
from .transforms.windows import RandomWindow

#: Version 1.0 has the first 15, version 1.5 the first 16.
DOTA_CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle"),
    *("large-vehicle", "ship", "tennis-court", "basketball-court", "storage-tank"),
    *("soccer-ball-field", "roundabout", "harbor", "swimming-pool", "helicopter"),
    *("container-crane", "airport", "helipad"),
)
#: In a test set with fewer objects, true headings may all lie within a half turn by chance.
_FEW_OBJECTS = 20


@DATASETS.register_module()
class OrientedDataset(FolderDataset):
    """Stands in for MMRotate's ``DOTADataset``, and gives four corners for each object.

    It has the arguments of ``FolderDataset``. Given only a folder of images, it lists them with no
    labels.

    Args:
        skip: By default, DOTA's classes.
        img_suffix: The only kind of image to list if there are no labels; by default any.
    """

    METAINFO = dict(classes=DOTA_CLASSES[:15])  # noqa: RUF012

    def __init__(
        self, skip: Sequence[str] = DOTA_CLASSES, img_suffix: str | None = None, **kwargs: Any
    ) -> None:
        self.suffixes = (f".{img_suffix.lower()}",) if img_suffix else IMAGES
        #: Why a detector cannot learn a heading from these labels, or be scored on it.
        self.heading_fault: str | None = None
        super().__init__(skip=skip, **kwargs)

    def load_data_list(self) -> list[dict]:
        if self.ann_file or self.split or self.image_list:
            return super().load_data_list()
        return [
            dict(img_id=stem, file_name=image.name, img_path=str(image), instances=[])
            for stem, image in by_stem(self.image_folder, self.suffixes).items()
        ]

    def on_labels_read(self, folder: LabelledFolder, source: str) -> None:
        if not self.test_mode or sum(len(x.names) for x in folder.images) >= _FEW_OBJECTS:
            self.heading_fault = half_turn_fault(folder.images, source)
        if self.front and self.heading_fault:
            raise InputError(self.heading_fault)
        if folder.file_without_front and not self.heading_fault:
            self.heading_fault = (
                f"{folder.file_without_front} gives each box an angle, which does not say which "
                "edge is its front. For a heading, set the data set's front to the edge of the "
                f"unrotated box that is: one of {', '.join(FRONTS)}. "
                "`equiplug data inspect --front top --draw DIR` shows where a choice points"
            )

    def boxes(self, image: LabelledImage) -> np.ndarray:
        return image.oriented_quads().reshape(-1, 8)

    def image_id(self, index: int, path: Path) -> str:
        return path.stem


def check_heading_labels(model: Any, dataset: Any) -> None:
    """Refuses to train or score a detector that has a heading on labels that have none."""
    if not any(getattr(module, "heading", False) for module in model.modules()):
        return
    if fault := getattr(dataset, "heading_fault", None):
        raise InputError(fault)
    steps = getattr(getattr(dataset, "pipeline", None), "transforms", ())
    if any(isinstance(step, RandomWindow) and step.cut == "upright" for step in steps):
        raise InputError(
            'RandomWindow(cut="upright") would teach the objects that it cuts a wrong heading: '
            'set cut="whole"'
        )
    # Wrappers such as ConcatDataset and RepeatDataset keep their parts under these names.
    for part in (*getattr(dataset, "datasets", ()), getattr(dataset, "dataset", None)):
        if part is not None:
            check_heading_labels(model, part)
