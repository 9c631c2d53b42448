"""Generates or converts the data sets of ``equiplug data``."""
