"""Runs an exported detector: python examples/onnx_detect.py detector.onnx photo.jpg"""

import json
import sys

import cv2
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
image = cv2.imread(sys.argv[2])  # uint8 (H, W, 3) in BGR order
for box, score, label in zip(*session.run(None, {"image": image}), strict=True):
    print(classes[label], f"{score:.2f}", box.astype(float).round(2).tolist())
