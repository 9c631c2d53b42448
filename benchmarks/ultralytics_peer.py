"""Trains an Ultralytics detector for ``oriented.py``, in a Python that has Ultralytics.

    python ultralytics_peer.py yolo26n|yolo-r18 DATA.yaml OUT SETTINGS_AS_JSON

It writes ``detections.json`` for the val images, and ``model.onnx`` and ``crowd.onnx``.
"""

import json
import os
import sys
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "1"

import torch
import yaml
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from ultralytics import YOLO

#: Ultralytics' head and a two-level neck on ResNet-18 up to stride 16.
RESNET = dict(
    nc=1,
    backbone=[
        [-1, 1, "TorchVision", [256, "resnet18", None, True, 3, True]],
        [0, 1, "Index", [128, 6]],
        [0, 1, "Index", [256, 7]],
    ],
    head=[
        [2, 1, "Conv", [128, 1]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 1], 1, "Concat", [1]],
        [-1, 1, "C3k2", [64, False]],
        [[6, 3], 1, "OBB", ["nc", 1]],
    ],
)
#: For short runs from above: a step for every batch, any rotation, and no time lost on reports.
SETTINGS = dict(
    optimizer="AdamW",
    lr0=2e-3,
    warmup_epochs=1,
    warmup_bias_lr=0,
    batch=8,
    nbs=8,
    degrees=180,
    flipud=0.5,
    scale=0.25,
    close_mosaic=0,
    cache="ram",
    workers=0,
    val=False,
    plots=False,
    save=False,
    amp=False,
    deterministic=False,
)


def load_imagenet(trainer) -> None:
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    for index, name in {0: "conv1", 1: "bn1", 4: "layer1", 5: "layer2", 6: "layer3"}.items():
        part = {k.partition(".")[2]: v for k, v in weights.items() if k.startswith(f"{name}.")}
        for model in (trainer.model, trainer.ema.ema):
            model.model[0].m[index].load_state_dict(part)
    trainer.model.model[0].m[:5].requires_grad_(False)  # as in ours; it saves a third of a step


def main(name: str, data: str, out: str, settings_json: str) -> None:
    settings, source = SETTINGS | json.loads(settings_json), "yolo26n-obb.yaml"
    if name == "yolo-r18":
        source = f"{out}/resnet-obb.yaml"
        Path(source).write_text(yaml.safe_dump(RESNET))
    model = YOLO(source, task="obb")
    # Ultralytics sets a number of threads of its own.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))
    # It also leaves channels-last memory to GPUs, though a CPU gains from it too.
    model.add_callback("on_train_start", lambda x: x.model.to(memory_format=torch.channels_last))
    if name == "yolo-r18":
        model.add_callback("on_train_start", load_imagenet)
    model.train(data=data, project=out, name="run", device="cpu", **settings)

    options, found = dict(imgsz=settings["imgsz"], device="cpu"), {}
    images = Path(data).parent / "images/val"
    for result in model.predict(images, conf=0.001, iou=0.3, stream=True, **options):
        boxes = result.obb.xywhr, result.obb.conf, result.obb.cls.long()
        found[Path(result.path).name] = [values.tolist() for values in boxes]
    Path(out, "detections.json").write_text(json.dumps(found))
    # A graph of one size is the quickest. One suits the last image, and one the crowded image.
    for graph, sides in dict(model=result.orig_shape, crowd=(1024, 1024)).items():
        size = [side * settings["imgsz"] // max(result.orig_shape) for side in sides]
        exported = model.export(format="onnx", imgsz=size, device="cpu")
        Path(exported).replace(Path(out, f"{graph}.onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])
