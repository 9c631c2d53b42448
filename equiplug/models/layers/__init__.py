"""Blocks that several backbones, necks and heads share."""
