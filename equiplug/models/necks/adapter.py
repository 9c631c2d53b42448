"""The one bridge from equivariant features to stock parts."""

from collections.abc import Sequence

from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import vector_lengths
from ..features import Consumer, Features, Kind, require_equal
from ..layers.reductions import REDUCTIONS, group_reduction

_MODES = (*REDUCTIONS, "lengths", "components")


@MODELS.register_module()
class FeatureAdapter(nn.Module, Consumer):
    """(N, C, G, H, W) maps to 4-D ones, contiguous because mmcv's RoI ops read raw memory.

    Args:
        mode: ``"coset_max"`` or ``"coset_avg"`` of a group axis, or ``"lengths"`` of vectors,
            give C invariant channels and keep the symmetry. ``"conv"`` learns C channels from
            a group axis, and ``"components"`` gives all C x G values: what follows either is
            not equivariant.
        channels: C, for ``"conv"``.
        rotations: G, for ``"conv"``.
    """

    def __init__(self, mode: str, channels: int = 0, rotations: int = 3) -> None:
        super().__init__()
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
        if mode == "conv" and channels < 1:
            raise ValueError("mode='conv' needs the number of channels")
        self.mode, self.channels, self.rotations = mode, channels, rotations
        self.reduce = group_reduction(mode, channels, rotations) if mode in REDUCTIONS else None

    def accept(self, features: Features) -> Features:
        channels = features.channels
        if self.mode == "lengths":
            features.require(self, Kind.VECTORS)
        elif self.mode != "components":
            features.require(self, Kind.GROUP, Kind.ORIENTATIONS)
        elif features.kind is Kind.SCALARS:
            raise ValueError("FeatureAdapter has nothing to do: the part before it gives scalars")
        else:
            channels = tuple(c * features.components for c in channels)
        if self.mode == "conv":
            require_equal(self, "rotations", self.rotations, features.components)
            for incoming in channels:
                require_equal(self, "channels", self.channels, incoming)
        return Features(channels=channels, strides=features.strides)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if self.mode == "components":
            return tuple(x.contiguous().flatten(1, 2) for x in maps)
        return tuple((self.reduce or vector_lengths)(x).contiguous() for x in maps)

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}"
