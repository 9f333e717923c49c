"""The shipped breast model, and its training."""
