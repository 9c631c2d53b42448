"""The model settings of ``fit``'s two detectors, for each size and set of pyramid levels."""

from typing import NamedTuple

from .config_text import Variable
from .rules import Choices

_IMAGENET = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True)


class _Size(NamedTuple):
    """A size of Clifford R-CNN."""

    #: Of the backbone's stages, from stride 4 on.
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    #: The channels of the pyramid, and the layers of the first stage's head.
    width: int
    head_depth: int
    #: The blocks in each stage of the ResNet that reads each box's pixels, and how many pixels.
    pixel_blocks: tuple[int, ...]
    pixel_size: tuple[int, int]
    #: The channels of the first stage's head, and what the number of passes is divided by.
    head_width: int = 16
    fewer_passes: int = 1


_ORIENTED_SIZES = dict(
    n=_Size((8, 8, 16, 16, 16), (0, 0, 1, 1, 1), 8, 1, (1, 1), (16, 32), 8, 2),
    s=_Size((8, 16, 16, 16, 16), (0, 1, 2, 1, 1), 16, 1, (2, 2), (32, 48)),
    m=_Size((16, 32, 64, 64, 64), (2, 3, 3, 2, 1), 64, 2, (2, 2, 2), (48, 64)),
)
#: The depth of the upright detector's ResNet, and the widths of its pyramid and its RoI head.
_UPRIGHT_SIZES = dict(n=(18, 32, 128), s=(18, 64, 256), m=(50, 256, 1024))


def model_settings(choices: Choices, size: str, heading: bool) -> dict:
    settings = (
        _clifford_rcnn(choices, size, heading) if choices.oriented else _faster_rcnn(choices, size)
    )
    preprocessor: dict = dict(_IMAGENET) if choices.oriented and not choices.grey else {}
    if choices.color != "none":
        light, hue = (choices.color in (name, "both") for name in ("light", "hue"))
        preprocessor |= dict(type="equiplug.ColorPreprocessor", light=light, hue=hue)
    return (dict(data_preprocessor=preprocessor) if preprocessor else {}) | settings


def _first_stages(count: int, out_indices: tuple[int, ...]) -> dict:
    """Cuts a ResNet short."""
    strides, dilations = (1, 2, 2, 2)[:count], (1,) * count
    return dict(num_stages=count, strides=strides, dilations=dilations, out_indices=out_indices)


def _clifford_rcnn(choices: Choices, size: str, heading: bool) -> dict:
    strides, stages = choices.strides, len(choices.strides) + 1
    shape, channels = _ORIENTED_SIZES[size], 1 if choices.grey else 3
    widths, depths, width = shape.widths[:stages], shape.depths[:stages], shape.width
    front = dict(heading=True) if heading else {}
    return dict(
        backbone=dict(
            in_channels=channels,
            widths=widths,
            depths=depths,
            out_indices=tuple(range(1, stages)),
        ),
        neck=[
            dict(
                type="equiplug.CliffordPoolNeck",
                in_channels=widths[1:],
                out_channels=width,
                orientations=8,
            ),
            dict(
                type="equiplug.CliffordFPN", in_channels=(width,) * len(strides), out_channels=width
            ),
        ],
        rpn_head=dict(
            in_channels=width,
            strides=strides,
            channels=shape.head_width,
            depth=shape.head_depth,
            **front,
        ),
        roi_head=dict(
            num_classes=Variable("len(classes)"),
            bbox_roi_extractor=dict(out_channels=2 * width, featmap_strides=strides),
            pixel_net=dict(blocks=shape.pixel_blocks, in_channels=channels),
            pixel_size=shape.pixel_size,
            **front,
        ),
        train_cfg=dict(
            rpn_proposal=dict(nms_pre=2 * choices.rois, max_per_img=choices.rois),
            rcnn=dict(sampler=dict(num=choices.rois)),
        ),
        test_cfg=dict(rcnn=dict(passes=choices.passes // shape.fewer_passes)),
    )


def _faster_rcnn(choices: Choices, size: str) -> dict:
    depth, width, hidden = _UPRIGHT_SIZES[size]
    stages = min(len(choices.strides) + 1, 4)
    backbone = dict(
        depth=depth,
        **_first_stages(stages, tuple(range(1, stages))),
        init_cfg=dict(checkpoint=f"timm/resnet{depth}.a1_in1k"),
    )
    channels = [(64 if depth < 50 else 256) << stage for stage in range(1, stages)]
    anchors = dict(ratios=choices.ratios, strides=choices.strides)
    return dict(
        backbone=backbone,
        neck=dict(in_channels=channels, out_channels=width, num_outs=len(choices.strides)),
        rpn_head=dict(in_channels=width, feat_channels=width, anchor_generator=anchors),
        roi_head=dict(
            bbox_roi_extractor=dict(out_channels=width, featmap_strides=choices.strides[:3]),
            bbox_head=dict(
                in_channels=width, fc_out_channels=hidden, num_classes=Variable("len(classes)")
            ),
        ),
    )
