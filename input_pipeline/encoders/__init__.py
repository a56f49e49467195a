"""Pretrained models that read photos and texts."""
