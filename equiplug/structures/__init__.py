"""Oriented boxes, their IoU and NMS, in NumPy."""
