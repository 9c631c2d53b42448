"""COCO-format files, read with the checks that pycocotools lacks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.datasets.api_wrappers import COCO
from mmengine.fileio import get_local_path
from mmengine.registry import DATASETS

from ..errors import InputError
from .folder_dataset import unknown_class
from .formats.class_names import name_key
from .formats.coco import image_annotation, read_coco
from .formats.images import image_size
from .formats.validation import check_strays, validate
from .transforms.loading import with_image_reader


class CocoIndex(COCO):
    """Numbers the classes as the config lists them, where pycocotools follows the file."""

    def __init__(self, path: str, backend_args: dict | None = None) -> None:
        super().__init__()
        with get_local_path(path, backend_args=backend_args) as local:
            self.dataset = read_coco(Path(local))
        self.path = path
        self.createIndex()
        self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs

    def get_cat_ids(self, cat_names: Sequence[str]) -> list[int]:
        ids = {name_key(category["name"]): id_ for id_, category in self.cats.items()}
        if missing := [name for name in cat_names if name_key(name) not in ids]:
            raise InputError(f"{self.path} has no class {missing[0]!r}; it has {list(ids)[:100]}")
        return [ids[name_key(name)] for name in cat_names]


@DATASETS.register_module()
class CocoFileDataset(CocoDataset):
    """MMDetection's ``CocoDataset``, for files as people save them.

    Args:
        skip: The classes to leave out. Any other that has boxes must be in ``metainfo``, in any
            letter case, so that a misspelt one cannot vanish.
    """

    def __init__(
        self, skip: Sequence[str] = (), pipeline: Sequence[Any] = (), **kwargs: Any
    ) -> None:
        self.skip = skip
        super().__init__(pipeline=with_image_reader(pipeline), **kwargs)

    def COCOAPI(self, path: str) -> CocoIndex:
        index = CocoIndex(path)
        known = {name_key(name) for name in (*self.metainfo["classes"], *self.skip)}
        for category in (index.cats[id_] for id_ in index.cat_img_map):
            if name_key(category["name"]) not in known:
                raise unknown_class(path, category["name"], self.metainfo["classes"])
        self._validate(index)
        return index

    def _validate(self, index: CocoIndex) -> None:
        names = {id_: category["name"] for id_, category in index.cats.items()}
        kept, without_area = 0, list[str]()
        for id_, image in index.imgs.items():
            annotation = image_annotation(Path(self.ann_file), image, index.imgToAnns[id_], names)
            path = Path(self.data_prefix["img"], image["file_name"])
            size = None if "://" in self.data_prefix["img"] else image_size(path)
            kept += len(validate(annotation, path, size, without_area).names)
        check_strays(without_area, kept)
