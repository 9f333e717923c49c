"""Backbones, the U-Net, model files and the trained model."""
