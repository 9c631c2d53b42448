"""The one bridge from equivariant features to stock parts."""

from collections.abc import Callable, Sequence

from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import vector_lengths
from ...ops import coset_avg_pool, coset_max_pool
from ..features import Consumer, Features, Kind

_INVARIANTS: dict[str, tuple[Kind, Callable[[Tensor], Tensor]]] = {
    "coset_max": (Kind.GROUP, coset_max_pool),
    "coset_avg": (Kind.GROUP, coset_avg_pool),
    "lengths": (Kind.VECTORS, vector_lengths),
}


@MODELS.register_module()
class FeatureAdapter(nn.Module, Consumer):
    """(N, C, G, H, W) maps to 4-D ones, contiguous because mmcv's RoI ops read raw memory.

    Args:
        mode: ``"coset_max"`` or ``"coset_avg"`` of a group axis, or ``"lengths"`` of vectors,
            give C invariant channels and keep the symmetry. ``"components"`` gives all C x G
            values as channels, and what follows is not equivariant.
    """

    def __init__(self, mode: str) -> None:
        super().__init__()
        modes = [*_INVARIANTS, "components"]
        if mode not in modes:
            raise ValueError(f"mode must be one of {', '.join(modes)}, not {mode!r}")
        self.mode = mode

    def accept(self, features: Features) -> Features:
        channels = features.channels
        if self.mode in _INVARIANTS:
            features.require(self, _INVARIANTS[self.mode][0])
        elif features.kind is Kind.SCALARS:
            raise ValueError(
                "FeatureAdapter has nothing to do: the part before it puts out scalars"
            )
        else:
            channels = tuple(c * features.components for c in channels)
        return Features(channels=channels, strides=features.strides)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if self.mode in _INVARIANTS:
            return tuple(_INVARIANTS[self.mode][1](x).contiguous() for x in maps)
        return tuple(x.contiguous().flatten(1, 2) for x in maps)

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}"
