"""Checkpoints that survive, and the runner that writes them."""
