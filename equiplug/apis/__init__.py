"""Runs a trained detector on image files."""
