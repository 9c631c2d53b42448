"""Oriented boxes, their IoU and NMS, on NumPy arrays."""
