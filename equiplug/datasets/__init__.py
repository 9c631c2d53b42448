"""Readers, generators and writers behind ``equiplug data``."""
