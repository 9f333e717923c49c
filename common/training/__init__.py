"""Tasks, the training loop, folds, cross-validation and studies."""
