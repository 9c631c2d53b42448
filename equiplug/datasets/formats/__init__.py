"""Reads and writes images and label files."""
