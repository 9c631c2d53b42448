"""`make test-detectron2` runs these."""

import json

import numpy as np
import pytest
import torch
from helpers import ROOT, relative_error
from PIL import Image, ImageDraw

pytest.importorskip("detectron2")

from detectron2 import model_zoo
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultPredictor, DefaultTrainer
from detectron2.evaluation import COCOEvaluator
from detectron2.modeling import build_model
from detectron2.utils.env import seed_all_rng

from equiplug.detectron2 import add_color_config

SMALL = {
    "MODEL.DEVICE": "cpu",
    "MODEL.WEIGHTS": "",
    "MODEL.BACKBONE.FREEZE_AT": 0,
    "MODEL.RESNETS.NORM": "BN",
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 8,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 16,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 4,
    "MODEL.FPN.OUT_CHANNELS": 16,
    "MODEL.FPN.NORM": "BN",
    "MODEL.RPN.POST_NMS_TOPK_TRAIN": 64,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 32,
    "MODEL.ROI_HEADS.NUM_CLASSES": 1,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 32,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 64,
    "INPUT.MIN_SIZE_TRAIN": (90,),
    "INPUT.MIN_SIZE_TEST": 90,
    "DATALOADER.NUM_WORKERS": 0,
    "SOLVER.IMS_PER_BATCH": 4,
    "SOLVER.CLIP_GRADIENTS.ENABLED": True,
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": "norm",
    "SOLVER.WARMUP_ITERS": 20,
    "SOLVER.MAX_ITER": 200,
    "SOLVER.STEPS": (170,),
}


def config(color, changes=None):
    cfg = model_zoo.get_config("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    add_color_config(cfg)
    if color:
        cfg.merge_from_file(str(ROOT / "configs/detectron2/faster_rcnn_color_R_50_FPN_1x.yaml"))
    cfg.merge_from_list([x for pair in (SMALL | (changes or {})).items() for x in pair])
    return cfg


def register_discs(folder, colour):
    """Discs of one colour on noise, in images that need padding."""
    rng, images, objects = np.random.default_rng(0), [], []
    for i in range(24):
        picture = Image.fromarray(rng.integers(80, 140, (90, 90), np.uint8)).convert("RGB")
        x, y, side = rng.integers([0, 0, 24], [48, 48, 42]).tolist()
        ImageDraw.Draw(picture).ellipse([x, y, x + side, y + side], colour)
        picture.save(folder / f"{colour}{i}.png")
        images.append(dict(id=i, file_name=f"{colour}{i}.png", width=90, height=90))
        box = dict(bbox=[x, y, side, side], area=side**2, iscrowd=0)
        objects.append(dict(box, id=i + 1, image_id=i, category_id=1))
    labels = dict(info={}, images=images, annotations=objects, categories=[dict(id=1, name="disc")])
    (folder / f"{colour}.json").write_text(json.dumps(labels))
    register_coco_instances(colour, {}, str(folder / f"{colour}.json"), str(folder))


def test_trained_on_red_it_finds_blue_as_well(tmp_path):
    seed_all_rng(0)
    for colour in ("red", "blue"):
        register_discs(tmp_path, colour)
    splits = {"DATASETS.TRAIN": ("red",), "DATASETS.TEST": ("red", "blue")}
    cfg = config(True, splits | {"OUTPUT_DIR": str(tmp_path)})
    trainer = DefaultTrainer(cfg)
    trainer.train()
    cfg.MODEL.WEIGHTS = str(tmp_path / "model_final.pth")
    evaluators = [COCOEvaluator(name, output_dir=str(tmp_path)) for name in cfg.DATASETS.TEST]
    scores = DefaultTrainer.test(cfg, DefaultPredictor(cfg).model, evaluators)
    assert scores["red"]["bbox"]["AP50"] > 80
    assert scores["blue"]["bbox"]["AP"] == pytest.approx(scores["red"]["bbox"]["AP"], abs=0.1)


@torch.no_grad()
def test_stock_weights_load_and_give_the_maximum_over_the_shifts():
    stock, ours = (
        build_model(config(False)),
        build_model(config(True, {"MODEL.COLOR.POOL_AFTER": ""})),
    )
    ours.load_state_dict(stock.state_dict())

    def features(model, image):
        return model.eval().backbone(model.preprocess_image([dict(image=image)]).tensor)["p3"]

    image = torch.randint(256, (3, 64, 64))
    shifts = torch.stack([features(stock, image.roll(steps, 0)) for steps in range(3)])
    assert relative_error(shifts[1], shifts[0]) > 0.01
    assert relative_error(features(ours, image), shifts.amax(0)) < 1e-5
    padded = image[:, :50, :41]
    assert relative_error(features(ours, padded.roll(1, 0)), features(ours, padded)) < 1e-5


def test_a_mean_for_each_channel_is_refused():
    with pytest.raises(ValueError, match=r"Move them to MODEL\.COLOR"):
        build_model(config(True, {"MODEL.PIXEL_MEAN": [103.53, 116.28, 123.675]}))
