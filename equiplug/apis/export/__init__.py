"""ONNX graphs of standard operators, for images of any size."""
