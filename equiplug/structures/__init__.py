"""Oriented boxes and their overlaps, in NumPy."""
