"""What the data sets for oriented and for upright boxes share."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from ..errors import InputError
from .formats.class_names import name_key
from .formats.files import read_lines
from .formats.folder import LabelledFolder, read_folder, read_labels
from .formats.fronts import check_front
from .formats.labels import LabelledImage
from .transforms.loading import with_image_reader


class FolderDataset(BaseDataset):
    """Labelled images, chosen by one of ``split``, ``image_list`` and ``ann_file``.

    It keeps the classes in ``metainfo``, whatever their letter case.

    Args:
        split: One of the splits that ``data_root`` states (train, val or test), or ``"all"``.
        image_list: A text file with an image's path on each line. Both it and its paths are
            relative to ``data_root``.
        ann_file: A folder of label files, or a COCO or CSV file, for the images in ``data_prefix``.
        front: The edge of the unrotated box that is the front: top, right, bottom or left.
        skip: The other classes that the labels may hold. Any class beyond these is an error, so
            that a misspelt one cannot vanish.
        diff_thr: Objects of a higher difficulty are neither learned nor scored. By default that
            holds for VOC's difficult objects and for none of DOTA's.
    """

    def __init__(
        self,
        split: str | None = None,
        image_list: str | None = None,
        front: str | None = None,
        skip: Sequence[str] = (),
        diff_thr: int | None = None,
        pipeline: Sequence[Any] = (),
        backend_args: dict | None = None,
        **kwargs: Any,
    ) -> None:
        check_front(front)
        if backend_args:  # MMDetection's configs pass None
            raise InputError("this data set reads local files only, so backend_args must be None")
        has_files = kwargs.get("ann_file") or any((kwargs.get("data_prefix") or {}).values())
        if sum(map(bool, (split, image_list, has_files))) > 1:
            raise InputError(
                "a data set takes only one of split, image_list, and ann_file with data_prefix. "
                'To clear inherited ones, set ann_file="" and data_prefix=dict(_delete_=True)'
            )
        if isinstance(skip, str):
            raise InputError(f"skip must be a list of classes, such as [{skip!r}]")
        self.split, self.image_list, self.front, self.diff_thr = split, image_list, front, diff_thr
        self.skip = {name_key(name) for name in skip}
        self._has_classes = "classes" in (kwargs.get("metainfo") or {})
        super().__init__(pipeline=with_image_reader(pipeline), **kwargs)

    def boxes(self, image: LabelledImage) -> np.ndarray:
        """One row for each object, in the form that the pipeline loads."""
        raise NotImplementedError

    def image_id(self, index: int, path: Path) -> object:
        return index

    def on_labels_read(self, folder: LabelledFolder, source: str) -> None:
        """Lets a subclass check the labels of the whole folder."""

    def load_data_list(self) -> list[dict]:
        folder, source = self._read()
        self.on_labels_read(folder, source)
        for line in folder.describe_skipped():
            print_log(line, logger="current")
        if not self._has_classes and not (self.ann_file and "classes" in self._metainfo):
            self._metainfo["classes"] = folder.classes
        images = self._select(folder)
        labels = self._number_classes(images, folder.numbered)
        return [self._entry(index, image, labels) for index, image in enumerate(images)]

    @property
    def image_folder(self) -> Path:
        """MMRotate calls this prefix ``img_path``, and MMDetection ``img``."""
        return Path(self.data_prefix.get("img", self.data_prefix.get("img_path", "")))

    def _read(self) -> tuple[LabelledFolder, str]:
        root = Path(self.data_root or "")
        if self.split or self.image_list:
            folder, source = read_folder(root), str(root)
        elif self.ann_file:
            labels = Path(self.ann_file)
            above = [up for up in labels.parents[:3] if up.is_relative_to(root)]
            folder, source = read_labels(labels, self.image_folder, above), self.ann_file
        else:
            raise InputError('give the data set a split such as "train", an image_list or ann_file')
        return folder.with_front(self.front) if self.front else folder, source

    def _select(self, folder: LabelledFolder) -> list[LabelledImage]:
        if self.image_list:
            return self._listed(folder, self.image_list)
        if self.split in (None, "all"):
            return folder.images
        if self.split not in folder.splits:
            choices = [*folder.splits, "all"]
            raise InputError(f"{self.data_root} has no split {self.split!r}; choose from {choices}")
        return folder.splits[self.split]

    def _listed(self, folder: LabelledFolder, image_list: str) -> list[LabelledImage]:
        root = Path(self.data_root or "")
        root = root if root.is_dir() else root.parent
        by_path = {os.path.abspath(image.path): image for image in folder.images}
        images = []
        for number, entry in read_lines(root / image_list):
            if (image := by_path.get(os.path.abspath(root / entry))) is None:
                raise InputError(
                    f"{root / image_list}, line {number}: {root / entry} is not a labelled image"
                )
            images.append(image)
        if not images:
            raise InputError(f"{root / image_list} lists no image")
        return images

    def _number_classes(self, images: Sequence[LabelledImage], numbered: bool) -> dict[str, int]:
        """The label of each name in the files. Those that are skipped have none."""
        classes = self._metainfo["classes"]
        known = {name_key(name): label for label, name in enumerate(classes)}
        if numbered and not any(name.isdecimal() for name in classes):
            known = {str(label): label for label in range(len(classes))}
        labels, skipped = {}, {}
        for name, count in Counter(name for image in images for name in image.names).items():
            if name_key(name) in known:
                labels[name] = classes.index(name) if name in classes else known[name_key(name)]
            elif name_key(name) in self.skip:
                skipped[name] = count
            else:
                source = next(image.label_file for image in images if name in image.names)
                raise unknown_class(source, name, classes)
        if skipped:
            print_log(f"Left out the boxes of other classes: {skipped}", logger="current")
        return labels

    def _entry(self, index: int, image: LabelledImage, labels: dict[str, int]) -> dict:
        ignored = image.ignored
        if self.diff_thr is not None:  # a crowd has no difficulty, and stays ignored
            ignored = np.where(image.difficulties > 0, image.difficulties > self.diff_thr, ignored)
        objects = zip(image.names, self.boxes(image).tolist(), ignored.tolist(), strict=True)
        return dict(
            img_id=self.image_id(index, image.path),
            file_name=image.path.name,
            img_path=str(image.path),
            width=image.size[0],
            height=image.size[1],
            instances=[
                dict(bbox=box, bbox_label=labels[name], ignore_flag=int(flag))
                for name, box, flag in objects
                if name in labels
            ],
        )

    def filter_data(self) -> list[dict]:
        settings = {} if self.test_mode else dict(self.filter_cfg or {})
        drop_empty, min_size = settings.pop("filter_empty_gt", False), settings.pop("min_size", 0)
        if settings:
            raise InputError(f"filter_cfg takes filter_empty_gt and min_size, not {min(settings)}")
        kept = [
            entry
            for entry in self.data_list
            if (entry["instances"] or not drop_empty)
            and (not min_size or min(entry["width"], entry["height"]) >= min_size)
        ]
        if self.data_list and not kept:
            raise InputError(f"filter_cfg leaves none of the {len(self.data_list)} images")
        return kept

    def get_cat_ids(self, idx: int) -> list[int]:
        return [instance["bbox_label"] for instance in self.get_data_info(idx)["instances"]]


def unknown_class(path: Path | str, name: str, classes: Iterable[str]) -> InputError:
    return InputError(
        f"{path} has the class {name!r}. Add it to the data set's metainfo.classes "
        f"{list(classes)} to learn it, or to its skip to leave it out"
    )
