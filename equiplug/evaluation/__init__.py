"""Measures, tables and pictures of what a detector finds."""
