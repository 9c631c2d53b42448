"""The three-layer colour-equivariant backbone of Lieuw A Soe's thesis."""

from collections import OrderedDict
from collections.abc import Sequence

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import CEConv2d, GroupBatchNorm2d, GroupMaxPool2d
from ..features import Backbone, Features, Kind


@MODELS.register_module()
class ColorCNN(BaseModule, Backbone):
    """3x3 CEConv, batch norm and ReLU for each width, with 2x2 max pooling between them.

    RGB (N, 3, H, W) to one (N, C, G, H', W') map. A hue turn rolls G.
    """

    def __init__(
        self,
        widths: Sequence[int] = (64, 64, 256),
        rotations: int = 3,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if not widths or rotations < 2:
            raise ValueError(f"needs widths and at least 2 rotations, not {widths} and {rotations}")
        self.stages = nn.Sequential()
        for index, (inputs, width) in enumerate(zip([3, *widths], widths, strict=False)):
            stage: OrderedDict[str, nn.Module] = OrderedDict()
            if index:
                stage["pool"] = GroupMaxPool2d(2)
            stage["conv"] = CEConv2d(
                rotations if index else 1, rotations, inputs, width, 3, separable=False, padding=1
            )
            stage["norm"] = GroupBatchNorm2d(width)
            stage["act"] = nn.ReLU()
            self.stages.append(nn.Sequential(stage))
        self.produces = Features(Kind.GROUP, rotations, (widths[-1],), (2 ** (len(widths) - 1),))

    def check_preprocessor(self, preprocessor: nn.Module) -> None:
        for name in ("mean", "std"):
            values = getattr(preprocessor, name, None)
            if values is not None and len(values.unique()) > 1:
                listed = ", ".join(f"{value:g}" for value in values.flatten().tolist())
                raise ValueError(
                    f"data_preprocessor has {name}=[{listed}], which treats red, green and blue "
                    f"differently and so breaks the hue symmetry of {type(self).__name__}. "
                    "Give all channels one value: mean=[127.5] * 3, std=[64.0] * 3"
                )

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.stages(images),)
