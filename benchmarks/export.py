"""Compares a model file in torch with its ONNX graph in onnxruntime: boxes, and time on one thread.

    python benchmarks/export.py MODEL.safetensors DETECTOR.onnx IMAGE...

Every image but the first is cropped to a random size, so that most sides are odd.
"""

import math
import sys
import time

import cv2
import numpy as np
import onnxruntime
import torch

import equiplug
from equiplug.apis.detector import Detections
from equiplug.apis.export.check import count_agreeing


def rotated(found, height):
    """Oriented detections after their image is rotated clockwise by 90°."""
    x, y, w, h, angle = found.boxes.T
    return found._replace(boxes=np.stack([height - y, x, w, h, angle + math.pi / 2], axis=1))


def main(model, graph, *paths):
    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    predictor = equiplug.load(model, "cpu", tile=2**16)  # the graph does not tile

    def in_torch(image):
        result = predictor(image)
        return Detections(result.boxes, result.scores, result.labels)

    def in_onnxruntime(image):
        return Detections(*session.run(None, dict(image=np.ascontiguousarray(image))))

    rng, counts, seconds = np.random.default_rng(0), np.zeros((2, 2), int), np.zeros(2)
    for index, path in enumerate(paths):
        image = cv2.imread(path)
        if index:
            height, width = (image.shape[:2] * rng.uniform(0.7, 1, 2)).astype(int)
            image = image[:height, :width]
        found = []
        for engine, detect in enumerate([in_torch, in_onnxruntime]):
            detect(image)
            start = time.process_time()
            found.append(detect(image))
            seconds[engine] += time.process_time() - start
        pairs = [found]
        if predictor.oriented:
            pairs.append([rotated(found[1], len(image)), in_onnxruntime(np.rot90(image, -1))])
        for row, pair in enumerate(pairs):
            total = max(len(x.scores) for x in pair)
            counts[row] += count_agreeing(*pair, predictor.heading), total
    print("torch and onnxruntime agree on {} of {} boxes".format(*counts[0]))
    if predictor.oriented:
        print("{} of {} ONNX boxes follow a rotation by 90°".format(*counts[1]))
    print("ms an image: torch {:.0f}, onnxruntime {:.0f}".format(*1000 * seconds / len(paths)))


if __name__ == "__main__":
    main(*sys.argv[1:])
