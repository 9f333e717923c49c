"""Samples, their splits, duplicates among them, and augmentation."""
