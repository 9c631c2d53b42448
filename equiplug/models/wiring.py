"""Checks that the parts of a detector fit together, while the detector is built.

Stock detector classes never show one part to another, so the check listens to torch's hook
for a module being attached to its parent. Models without a part of ours pass untouched.
"""

from collections.abc import Iterator

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from .features import Backbone, Consumer, Features, Kind

_HEADS = ("rpn_head", "bbox_head", "roi_head", "head")


def check_detectors_when_built() -> None:
    register_module_module_registration_hook(_on_attach)


def _on_attach(detector: nn.Module, name: str, part: nn.Module | None) -> None:
    if name not in ("data_preprocessor", "backbone", "neck", *_HEADS):
        return
    parts = {**dict(detector.named_children()), name: part}
    backbone, preprocessor = parts.get("backbone"), parts.get("data_preprocessor")
    if backbone is None or preprocessor is None:
        return
    features = Features()
    if not isinstance(backbone, Backbone):
        backbone = getattr(backbone, "hue_shifts", None)
    if isinstance(backbone, Backbone):
        backbone.check_preprocessor(preprocessor)
        features = backbone.produces
    neck = parts.get("neck")
    for stage in neck if isinstance(neck, nn.Sequential) else filter(None, [neck]):
        features = _feed(stage, features)
    for head in _HEADS:
        for reader in _readers(parts.get(head)):
            _feed(reader, features)


def _readers(head: nn.Module | None) -> Iterator[nn.Module]:
    """The modules that see a head's input: its RoI extractors, or else the head itself."""
    if head is not None:
        extractors = [m for name, m in head.named_children() if name.endswith("roi_extractor")]
        for reader in extractors or [head]:
            yield from reader if isinstance(reader, nn.ModuleList) else [reader]


def _feed(part: nn.Module, features: Features) -> Features:
    if isinstance(part, Consumer):
        return part.accept(features)
    if features.kind is not Kind.SCALARS:
        raise ValueError(
            f"{type(part).__name__} takes {Kind.SCALARS.value}, but the part before it puts out "
            f"{features.kind.value}. Add dict(type='equiplug.FeatureAdapter', mode=...) to the "
            "neck, or use equiplug.AdaptedRoIExtractor in a RoI head"
        )
    return Features()
