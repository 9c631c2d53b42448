"""Compares a lifted timm ResNet with the original, on a folder of photographs."""

import argparse
from pathlib import Path

import torch
import torchvision
from mmdet.structures import DetDataSample
from mmengine import Config, MMLogger, init_default_scope
from mmengine.registry import MODELS
from PIL import Image
from torchvision.models.feature_extraction import create_feature_extractor
from torchvision.transforms.functional import normalize, pil_to_tensor

from equiplug.datasets.formats.files import JPEG, by_stem
from equiplug.datasets.formats.images import read_image
from equiplug.engine.checkpoints import read_weights
from equiplug.evaluation.agreement import hue_roll_agreement
from equiplug.models import ColorResNet
from equiplug.paths import carried


def feature_error(lifted: ColorResNet, checkpoint: str, photos: list[torch.Tensor]) -> float:
    """The largest difference in any stage's slice 0, relative to that stage's largest value."""
    plain = torchvision.models.get_model(f"resnet{lifted.depth}")
    plain.load_state_dict(read_weights(checkpoint))
    stages = create_feature_extractor(plain.eval(), [f"layer{i}" for i in range(1, 5)])
    errors = []
    for photo in photos:
        normalised = normalize(photo / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        pairs = zip(lifted(photo[None].float()), stages(normalised[None]).values(), strict=True)
        errors += [((x[:, :, 0] - y).abs().max() / y.abs().max()).item() for x, y in pairs]
    return max(errors)


def detector_agreement(lifted: ColorResNet, photos: list[torch.Tensor]) -> tuple[int, int]:
    """For the shipped Faster R-CNN on these weights. Its heads are untrained."""
    cfg = Config.fromfile(carried("configs") / "color/faster-rcnn_ci-r50_fpn_1x_coco.py").model
    cfg.backbone.update(depth=lifted.depth, init_cfg=lifted.init_cfg)
    cfg.neck.in_channels = list(lifted.produces.channels)
    cfg.test_cfg.rcnn.score_thr, cfg.test_cfg.rpn.max_per_img = 0, 100
    init_default_scope("mmdet")
    detector = MODELS.build(cfg)
    detector.init_weights()
    batches = []
    for photo in photos:
        meta = dict(img_shape=photo.shape[1:], ori_shape=photo.shape[1:], scale_factor=(1, 1))
        batches.append(dict(inputs=[photo.flip(0)], data_samples=[DetDataSample(metainfo=meta)]))
    return hue_roll_agreement(detector, batches)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="folder of JPEG files")
    parser.add_argument("--count", type=int, default=5, help="how many to use (default: 5)")
    args = parser.parse_args()
    paths = list(by_stem(args.photos, JPEG).values())[: args.count]
    photos = [pil_to_tensor(Image.fromarray(read_image(path)[..., ::-1])) for path in paths]
    torch.manual_seed(0)
    MMLogger.get_instance("lift_check", log_level="ERROR")
    for depth in (18, 50):
        checkpoint = f"timm/resnet{depth}.a1_in1k"
        init_cfg = dict(type="Pretrained", checkpoint=checkpoint)
        lifted = ColorResNet(depth, pool_after=None, init_cfg=init_cfg)
        lifted.init_weights()
        lifted.eval()
        error = feature_error(lifted, checkpoint, photos)
        kept, total = detector_agreement(lifted, photos)
        print(f"{checkpoint}: feature error {error:.1e}; {kept} of {total} detections stay put")


if __name__ == "__main__":
    main()
