"""DOTA's files as they are published, or roLabelImg's."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log
from mmengine.registry import DATASETS

from ..errors import InputError
from .formats.dota import pair_files
from .formats.files import IMAGES, by_stem
from .formats.images import ChecksImages
from .formats.labels import SUFFIXES, read_objects, unknown_class

#: Version 1.0 has the first 15, version 1.5 the first 16.
DOTA_CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle"),
    *("large-vehicle", "ship", "tennis-court", "basketball-court", "storage-tank"),
    *("soccer-ball-field", "roundabout", "harbor", "swimming-pool", "helicopter"),
    *("container-crane", "airport", "helipad"),
)


@DATASETS.register_module()
class OrientedDataset(ChecksImages, BaseDataset):
    """Stands in for MMRotate's ``DOTADataset``, and gives the same four corners for each object.

    It keeps the classes in ``metainfo``, whatever their letter case. Without ``ann_file`` it lists
    images with no labels.

    Args:
        skip: The other classes that the files may hold; by default DOTA's. Any class beyond
            these is an error, so that a misspelt one cannot vanish.
        diff_thr: Objects of a higher difficulty are neither learned nor scored.
        img_suffix: The only kind of image to list if there are no labels; by default any.
    """

    METAINFO = dict(classes=DOTA_CLASSES[:15])  # noqa: RUF012

    def __init__(
        self,
        skip: Sequence[str] = DOTA_CLASSES,
        diff_thr: int = 100,
        img_suffix: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.skip, self.diff_thr = {name.casefold() for name in skip}, diff_thr
        self.suffixes = (f".{img_suffix.lower()}",) if img_suffix else IMAGES
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        folder, skipped = Path(self.data_prefix["img_path"]), Counter[str]()
        if not self.ann_file:
            return [_entry(image, []) for image in by_stem(folder, self.suffixes).values()]
        pairs = pair_files(folder, Path(self.ann_file), SUFFIXES)
        if not pairs:
            raise InputError(f"{self.ann_file} holds no label file")
        entries = [_entry(image, self._instances(labels, skipped)) for image, labels in pairs]
        if skipped:
            print_log(f"{self.ann_file}: left out {dict(skipped)}", logger="current")
        return entries

    def _instances(self, path: Path, skipped: Counter[str]) -> list[dict]:
        classes = {name.casefold(): i for i, name in enumerate(self._metainfo["classes"])}
        instances = []
        for name, corners, difficulty in read_objects(path):
            if name.casefold() in classes:
                label, ignored = classes[name.casefold()], int(difficulty > self.diff_thr)
                instances.append(dict(bbox=corners, bbox_label=label, ignore_flag=ignored))
            elif name.casefold() in self.skip:
                skipped[name] += 1
            else:
                raise unknown_class(path, name, classes)
        return instances

    def filter_data(self) -> list[dict]:
        if self.test_mode or not (self.filter_cfg or {}).get("filter_empty_gt"):
            return self.data_list
        return [entry for entry in self.data_list if entry["instances"]]

    def get_cat_ids(self, idx: int) -> list[int]:
        return [instance["bbox_label"] for instance in self.get_data_info(idx)["instances"]]


def _entry(image: Path, instances: list[dict]) -> dict:
    return dict(img_id=image.stem, file_name=image.name, img_path=str(image), instances=instances)
