"""Heads that predict a patch's class, or its class and angle, from the last feature map."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import (
    CliffordOrientationPool,
    MaxOrientationPool,
    SteerableGroupConv2d,
    VectorBatchNorm2d,
    vector_lengths,
)
from ...ops.constants import constant
from ...ops.polar import directions
from ..features import Consumer, Features, Kind, require_equal
from ..layers.vector_layer import VectorLayer


class HeadOutput(NamedTuple):
    logits: Tensor  # (N, classes)
    #: (N, classes, 2): the patch's direction if it were of each class.
    vectors: Tensor | None = None


@MODELS.register_module()
class InvariantHead(nn.Module, Consumer):
    """Applies global max-pooling and fully connected layers to (N, C, H, W) invariants."""

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        hidden: Sequence[int] = (96, 96),
        dropout: float = 0,
    ) -> None:
        super().__init__()
        self.in_channels, self.num_classes = in_channels, num_classes
        self.layers = nn.Sequential()
        widths = [in_channels, *hidden]
        for inputs, width in zip(widths, hidden, strict=False):
            linear = nn.Linear(inputs, width, bias=False)
            self.layers += nn.Sequential(
                nn.Dropout(dropout), linear, nn.BatchNorm1d(width), nn.ReLU()
            )
        self.layers += nn.Sequential(nn.Dropout(dropout), nn.Linear(widths[-1], num_classes))

    def accept(self, features: Features) -> Features:
        features.require(self, Kind.SCALARS)
        for channels in features.channels[-1:]:  # a stock backbone declares none
            require_equal(self, "in_channels", self.in_channels, channels)
        return Features()

    def forward(self, maps: Sequence[Tensor]) -> HeadOutput:
        return HeadOutput(self.layers(maps[-1].amax(dim=(2, 3))))


@MODELS.register_module()
class VectorHead(nn.Module, Consumer):
    """One vector for each class, from the spatial mean of the last map, and each class's logit.

    Args:
        op: How orientations are pooled: ``"mp"``, ``"cc"`` or, for vectors, ``"steerable"``.
            On orientation channels ``"cc"`` is ``CliffordOrientationPool``.
        orientations: G if the input has orientation channels; ``None`` for vectors.
        sine_cosine: Whether the angle comes from Georgiou's extra branch instead: a plain linear
            layer on the input's first harmonic. It can be supervised where max-pooling's angle
            cannot, but it is not equivariant.
        bins: For vectors, the number of orientations in training.
        test_bins: For vectors, the number of orientations in evaluation.
        logits: ``"length"`` for the length of the class's vector, as Georgiou has it, or
            ``"linear"`` for a linear layer on the input's invariants. A shape that a half turn
            leaves unchanged, such as a car or an 8, has no direction, so its vector is short
            however well it matches. ``"linear"`` suits those, but needs supervised angles.
    """

    #: The batch norm starts lengths near one, which would be too little for a confident softmax.
    LOGIT_SCALE = 4

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        op: str = "cc",
        orientations: int | None = None,
        sine_cosine: bool = False,
        dropout: float = 0,
        bins: int = 16,
        test_bins: int = 32,
        logits: str = "length",
    ) -> None:
        super().__init__()
        if logits not in ("length", "linear"):
            raise ValueError(f"logits must be 'length' or 'linear', not {logits!r}")
        self.in_channels, self.num_classes = in_channels, num_classes
        self.orientations = orientations
        self.angle_has_gradient = sine_cosine or op != "mp"
        self.branch = nn.Linear(2 * in_channels, 2) if sine_cosine else None
        self.classifier = None
        if logits == "linear":
            self.classifier = nn.Sequential(
                nn.BatchNorm1d(in_channels),
                nn.Dropout(dropout),
                nn.Linear(in_channels, num_classes),
            )
        self.output: nn.Module | None
        if self.classifier and self.branch:
            self.output = None  # Nothing would read the vectors.
        elif orientations is None:
            layer = VectorLayer(op, in_channels, num_classes, 1, 0, bins, test_bins, dropout)
            layer.norm = VectorBatchNorm2d(num_classes)  # a ReLU would erase the weaker classes
            self.output = layer
        else:
            pool = _orientation_pool(op, in_channels, num_classes, orientations)
            self.output = nn.Sequential(nn.Dropout(dropout), pool, VectorBatchNorm2d(num_classes))

    def accept(self, features: Features) -> Features:
        features.require(self, Kind.VECTORS, Kind.ORIENTATIONS)
        incoming = features.components if features.kind is Kind.ORIENTATIONS else None
        require_equal(self, "orientations", self.orientations, incoming)
        require_equal(self, "in_channels", self.in_channels, features.channels[-1])
        return Features()

    def forward(self, maps: Sequence[Tensor]) -> HeadOutput:
        x = maps[-1].mean(dim=(3, 4), keepdim=True)
        if self.output:
            vectors = self.output(x)
        if self.classifier:
            invariants = maps[-1].amax(dim=2) if self.orientations else vector_lengths(maps[-1])
            logits = self.classifier(invariants.mean(dim=(2, 3)))
        else:
            logits = self.LOGIT_SCALE * vector_lengths(vectors).flatten(1)
        if self.branch is None:
            return HeadOutput(logits, vectors.flatten(2))
        harmonic = x.flatten(2)  # a vector is its own first harmonic
        if self.orientations:
            table = constant(directions, self.orientations, like=x).to(x.dtype)
            harmonic = torch.matmul(harmonic, table) * (2 / self.orientations)
        direction = self.branch(harmonic.flatten(1))
        return HeadOutput(logits, direction[:, None].expand(-1, self.num_classes, -1))


def _orientation_pool(op: str, channels: int, classes: int, orientations: int) -> nn.Module:
    if op == "mp":
        conv = SteerableGroupConv2d(channels, classes, 1, orientations=orientations)
        return nn.Sequential(conv, MaxOrientationPool())
    if op != "cc":
        raise ValueError(f"op must be mp or cc on orientation channels, not {op!r}")
    return CliffordOrientationPool(channels, classes, orientations)
