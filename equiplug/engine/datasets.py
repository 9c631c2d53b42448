"""What the runner needs to know of a config's data sets: their classes and their images' sizes."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.formats.images import image_size
from ..errors import InputError

_SAMPLED_IMAGES = 100
#: The heads that have an output for each class. An RPN and a semantic head count otherwise.
_CLASS_HEADS = ("bbox_head", "bbox_head_init", "bbox_head_refine", "roi_head", "mask_head", "head")


def dataset_configs(cfg: dict) -> Iterator[dict]:
    """The data set of a dataloader's config, and every data set that this one wraps."""
    for part in [cfg.get("dataset"), *cfg.get("datasets", ())]:
        if isinstance(part, dict):
            yield part
            yield from dataset_configs(part)


def classes_of(dataset: Any) -> tuple[str, ...]:
    return tuple(getattr(dataset, "metainfo", {}).get("classes") or ())


def set_classes(dataloader: dict, classes: Sequence[str]) -> None:
    """Makes the dataloader's config number its labels in this order."""
    for dataset in dataset_configs(dataloader):
        if "dataset" not in dataset and "datasets" not in dataset:
            dataset["metainfo"] = dict(dataset.get("metainfo") or {}, classes=tuple(classes))


def in_trained_order(dataset: Any, trained: Sequence[str]) -> tuple[str, ...]:
    """The classes that the model was trained on, spelt as the data set spells them."""
    own = {_simplified(name): name for name in classes_of(dataset)}
    known = set(map(_simplified, trained))
    # MMDetection's COCO reader would close the gaps that absent classes leave in the numbers.
    if not (own.keys() == known if hasattr(dataset, "cat_ids") else own.keys() <= known):
        raise InputError(
            f"the model was trained on the classes {_listed(trained)}, but the data to score it "
            f"on has {_listed(classes_of(dataset))}"
        )
    return tuple(own.get(_simplified(name), name) for name in trained)


def _simplified(name: str) -> str:
    """Older checkpoints of MMDetection write ``traffic_light`` for ``traffic light``."""
    return str(name).casefold().replace("_", " ")


def _listed(classes: Sequence[str]) -> str:
    return ", ".join(map(repr, classes[:20])) + (", ..." if len(classes) > 20 else "")


def check_num_classes(part: Any, classes: Sequence[str], place: str = "model") -> None:
    """Refuses a model's config whose heads count other classes than these."""
    if isinstance(part, list | tuple):
        for index, item in enumerate(part):
            check_num_classes(item, classes, f"{place}.{index}")
    elif isinstance(part, dict) and classes:
        is_head = place.rstrip(".0123456789").rpartition(".")[2] in _CLASS_HEADS
        if is_head and part.get("num_classes") not in (None, len(classes)):
            raise InputError(
                f"{place}.num_classes is {part['num_classes']}, but the classes are "
                f"{_listed(classes)}: set it to {len(classes)}, or correct metainfo.classes"
            )
        for key, item in part.items():
            check_num_classes(item, classes, f"{place}.{key}")


def image_sizes(dataset: Any) -> dict[str, Any]:
    """``image_size``, the (width, height) of the median image by area, and ``longest_side``.

    They come from the headers of evenly spaced images. Without image files there are none.
    """
    count = len(dataset) if hasattr(dataset, "get_data_info") else 0
    sizes = []
    for index in np.linspace(0, count - 1, min(count, _SAMPLED_IMAGES)).round():
        path = dataset.get_data_info(int(index)).get("img_path")
        if isinstance(path, str | Path) and Path(path).is_file():
            with contextlib.suppress(InputError):  # the pipeline reports a damaged file
                sizes.append(tuple(image_size(Path(path))))
    if not sizes:
        return {}
    sizes.sort(key=lambda size: size[0] * size[1])
    return dict(image_size=sizes[len(sizes) // 2], longest_side=max(map(max, sizes)))
