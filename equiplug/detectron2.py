"""Registers the colour backbone in Detectron2. It needs no mm* package.

Call :func:`add_color_config` before reading a config whose ``MODEL.BACKBONE.NAME`` is
``build_color_backbone``.
"""

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone

from .nn import HueShifts


def add_color_config(cfg: CfgNode) -> None:
    """Adds ``MODEL.COLOR``, whose defaults suit the weights of Detectron2's ResNet-FPN configs."""
    cfg.MODEL.COLOR = CfgNode(
        dict(
            BACKBONE="build_resnet_fpn_backbone",
            ROTATIONS=3,
            POOL_AFTER="",
            POOLING="coset_max",
            PIXEL_MEAN=[103.53, 116.28, 123.675],
            PIXEL_STD=[1.0, 1.0, 1.0],
        )
    )


@BACKBONE_REGISTRY.register()
def build_color_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    """Builds ``MODEL.COLOR.BACKBONE``, and has it pool over the hue shifts of the image."""
    color, means, stds = cfg.MODEL.COLOR, set(cfg.MODEL.PIXEL_MEAN), set(cfg.MODEL.PIXEL_STD)
    if len(means) > 1 or len(stds) > 1:
        raise ValueError(
            "MODEL.PIXEL_MEAN and MODEL.PIXEL_STD treat the channels differently, which breaks the "
            "hue symmetry. Move them to MODEL.COLOR, and give all channels one value here"
        )
    if cfg.INPUT.FORMAT not in ("BGR", "RGB"):
        raise ValueError(f"a hue shift needs INPUT.FORMAT BGR or RGB, not {cfg.INPUT.FORMAT}")
    # The detector has normalised all channels alike, and padded with that grey.
    (grey,), (scale,) = means, stds
    mean = [(value - grey) / scale for value in color.PIXEL_MEAN]
    std = [value / scale for value in color.PIXEL_STD]
    backbone = BACKBONE_REGISTRY.get(color.BACKBONE)(cfg, input_shape)
    HueShifts(color.ROTATIONS, color.POOLING, mean, std).attach(backbone, color.POOL_AFTER or None)
    return backbone
