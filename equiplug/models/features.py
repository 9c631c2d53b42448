"""What the parts of a detector hand to one another."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum

from torch import nn


class Kind(Enum):
    SCALARS = "scalars (N, C, H, W)"
    GROUP = "a group axis (N, C, G, H, W)"
    ORIENTATIONS = "orientation channels (N, C, G, H, W)"
    VECTORS = "vectors (N, C, 2, H, W)"


@dataclass(frozen=True)
class Features:
    """A tuple of feature maps, finest first. What a stock part puts out is ``Features()``."""

    kind: Kind = Kind.SCALARS
    #: The size of the third axis.
    components: int = 1
    channels: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    def require(self, part: object, *kinds: Kind) -> None:
        if self.kind not in kinds:
            wanted = " or ".join(kind.value for kind in kinds)
            raise ValueError(
                f"{type(part).__name__} takes {wanted}, but the part before it puts out "
                f"{self.kind.value}"
            )


def require_equal(part: object, argument: str, given: object, incoming: object) -> None:
    if given != incoming:
        raise ValueError(
            f"{type(part).__name__} has {argument}={given}, but the part before it puts out "
            f"{incoming}"
        )


class Backbone(ABC):
    """A part that takes images."""

    produces: Features

    @abstractmethod
    def check_preprocessor(self, preprocessor: nn.Module) -> None:
        """Raises ``ValueError`` if the preprocessor would break this backbone's symmetry.

        A backbone may instead take over the step that would break it.
        """


class RotationBackbone(Backbone):
    """A backbone whose features rotate with the image."""

    def check_preprocessor(self, preprocessor: nn.Module) -> None:
        divisor = getattr(preprocessor, "pad_size_divisor", 1)
        if divisor != 1:
            raise ValueError(
                f"data_preprocessor has pad_size_divisor={divisor}, which pads only the right and "
                f"bottom and so breaks the rotation symmetry of {type(self).__name__}. "
                "Set pad_size_divisor=1: the backbone takes images of any size"
            )


class Consumer(ABC):
    """A neck or head."""

    @abstractmethod
    def accept(self, features: Features) -> Features:
        """What this part puts out given ``features``. Raises ``ValueError`` if they do not fit."""


def normalisation(preprocessor: nn.Module) -> dict[str, list[float]]:
    """The ``mean`` and ``std`` that a preprocessor applies, if it does."""
    found = {name: getattr(preprocessor, name, None) for name in ("mean", "std")}
    return {
        name: [round(value, 5) for value in values.flatten().tolist()]
        for name, values in found.items()
        if values is not None
    }
