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
    #: How many stages of a ResNet-18 read each box's pixels, and how many pixels.
    pixel_stages: int
    pixel_size: tuple[int, int]


_ORIENTED_SIZES = dict(
    n=_Size((8, 16, 16, 16, 16), (0, 0, 1, 1, 1), 16, 1, 2, (24, 32)),
    s=_Size((8, 16, 16, 16, 16), (0, 1, 2, 1, 1), 16, 1, 2, (32, 48)),
    m=_Size((16, 32, 64, 64, 64), (2, 3, 3, 2, 1), 64, 2, 3, (48, 64)),
)
#: The depth of the upright detector's ResNet, and the widths of its pyramid and its RoI head.
_UPRIGHT_SIZES = dict(n=(18, 32, 128), s=(18, 64, 256), m=(50, 256, 1024))


def model_settings(choices: Choices, size: str, heading: bool) -> dict:
    return (
        _clifford_rcnn(choices, size, heading) if choices.oriented else _faster_rcnn(choices, size)
    )


def _first_stages(count: int, out_indices: tuple[int, ...]) -> dict:
    """Cuts a ResNet short."""
    strides, dilations = (1, 2, 2, 2)[:count], (1,) * count
    return dict(num_stages=count, strides=strides, dilations=dilations, out_indices=out_indices)


def _clifford_rcnn(choices: Choices, size: str, heading: bool) -> dict:
    strides, stages = choices.strides, len(choices.strides) + 1
    widths, depths, width, head_depth, pixel_stages, pixel_size = _ORIENTED_SIZES[size]
    widths, depths = widths[:stages], depths[:stages]
    front = dict(heading=True) if heading else {}
    return dict(
        **({} if choices.grey else dict(data_preprocessor=_IMAGENET)),
        backbone=dict(
            in_channels=1 if choices.grey else 3,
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
        rpn_head=dict(in_channels=width, strides=strides, depth=head_depth, **front),
        roi_head=dict(
            num_classes=Variable("len(classes)"),
            bbox_roi_extractor=dict(out_channels=2 * width, featmap_strides=strides),
            pixel_net=_first_stages(pixel_stages, (pixel_stages - 1,)),
            pixel_size=pixel_size,
            **front,
        ),
        train_cfg=dict(
            rpn_proposal=dict(nms_pre=2 * choices.rois, max_per_img=choices.rois),
            rcnn=dict(sampler=dict(num=choices.rois)),
        ),
        test_cfg=dict(rcnn=dict(passes=choices.passes)),
    )


def _faster_rcnn(choices: Choices, size: str) -> dict:
    depth, width, hidden = _UPRIGHT_SIZES[size]
    stages = min(len(choices.strides) + 1, 4)
    backbone = dict(
        depth=depth,
        rotations=3 if choices.hue_invariant else 1,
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
