"""The three-layer backbone of Lieuw A Soe's thesis, in all its variants."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import CEConv2d, GroupBatchNorm2d, GroupMaxPool2d
from ...ops.checks import check_int
from ..features import Backbone, Features, Kind, normalisation
from ..layers.reductions import group_reduction

_LUMA = (0.299, 0.587, 0.114)


@MODELS.register_module()
class ColorCNN(BaseModule, Backbone):
    """3x3 CEConv, batch norm and ReLU for each width, with 2x2 max pooling between them.

    RGB (N, 3, H, W) to one (N, C, G, H', W') map, on which a hue shift rolls G.

    Args:
        rotations: The size of G. With 1 the convolutions are plain, and so is the output.
        pooling: Drops G at the end: ``"coset_max"`` or ``"coset_avg"`` for an invariant map,
            ``"conv"`` for the thesis's convolution over G.
        grayscale: Whether a plain backbone sees only the luma of each pixel.
    """

    def __init__(
        self,
        widths: Sequence[int] = (64, 64, 256),
        rotations: int = 3,
        pooling: str | None = None,
        grayscale: bool = False,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_int(len(widths), "the number of widths")
        check_int(rotations, "rotations")
        if pooling and rotations == 1:
            raise ValueError(f"pooling={pooling!r} needs a group axis, and rotations is 1")
        if grayscale and rotations > 1:
            raise ValueError(f"grayscale leaves no hue to shift, and rotations is {rotations}")
        self.rotations, self.grayscale = rotations, grayscale
        pairs = zip([3, *widths], widths, strict=False)
        self.stages = nn.Sequential(*(self._stage(*pair, i == 0) for i, pair in enumerate(pairs)))
        self.reduce = group_reduction(pooling, widths[-1], rotations) if pooling else nn.Identity()
        kind = (Kind.SCALARS, 1) if pooling or rotations == 1 else (Kind.GROUP, rotations)
        self.produces = Features(*kind, (widths[-1],), (2 ** (len(widths) - 1),))

    def _stage(self, inputs: int, width: int, first: bool) -> nn.Sequential:
        n = self.rotations
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        if not first:
            layers["pool"] = GroupMaxPool2d(2) if n > 1 else nn.MaxPool2d(2)
        if n > 1:
            layers["conv"] = CEConv2d(1 if first else n, n, inputs, width, 3, False, padding=1)
            layers["norm"] = GroupBatchNorm2d(width)
        else:
            layers["conv"] = nn.Conv2d(inputs, width, 3, padding=1)
            layers["norm"] = nn.BatchNorm2d(width)
        layers["act"] = nn.ReLU()
        return nn.Sequential(layers)

    def check_preprocessor(self, preprocessor: nn.Module) -> None:
        for name, values in normalisation(preprocessor).items():
            if self.rotations > 1 and len(set(values)) > 1:
                raise ValueError(
                    f"data_preprocessor has {name}={values}, which treats red, green and blue "
                    f"differently and so breaks the hue symmetry of {type(self).__name__}. "
                    "Give all channels one value: mean=[127.5] * 3, std=[64.0] * 3"
                )

    def forward(self, images: Tensor) -> tuple[Tensor]:
        if self.grayscale:
            luma = (images * images.new_tensor(_LUMA).view(3, 1, 1)).sum(dim=1, keepdim=True)
            images = luma.expand_as(images)
        x = self.reduce(self.stages(images.contiguous(memory_format=torch.channels_last)))
        return (x.contiguous() if self.produces.kind is Kind.SCALARS else x,)
