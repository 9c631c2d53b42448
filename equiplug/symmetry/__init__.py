"""Measures whether a detector keeps its symmetry, for ``equiplug check``."""
