"""What a run takes over from the model file that it starts from."""

from pathlib import Path

from ...datasets.transforms.pipelines import pipeline_of
from ...engine.model_file import read_model
from ...errors import InputError
from .config_text import Variable


class Start:
    """The model keeps its architecture and its channels. The rules choose the rest as usual."""

    def __init__(self, path: Path, oriented: bool) -> None:
        self.path = path.resolve()
        cfg, checkpoint = read_model(path)
        self.model = cfg.to_dict()["model"]
        self.grey = pipeline_of(cfg.test_dataloader)[0].get("color_type") == "grayscale"
        self._classes, self._oriented = checkpoint["meta"]["dataset_meta"]["classes"], oriented
        kind, boxes = ("CliffordRCNN", "oriented") if oriented else ("FasterRCNN", "upright")
        if not self.model["type"].endswith(kind) or (cfg.default_scope == "mmrotate") != oriented:
            raise InputError(
                f"the labels are {boxes} boxes, for which --from takes a {kind} that predicts "
                f"such boxes, unlike {path}"
            )

    def order(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """Each class that the model knows keeps its place, if their number is the same."""
        if len(classes) != len(self._classes):
            return classes
        new = (name for name in classes if name not in self._classes)
        return tuple(name if name in classes else next(new) for name in self._classes)

    def model_settings(self, heading: bool) -> dict:
        head: dict = dict(num_classes=Variable("len(classes)"))
        if not self._oriented:
            return dict(roi_head=dict(bbox_head=head))
        return dict(rpn_head=dict(heading=heading), roi_head=dict(head, heading=heading))
