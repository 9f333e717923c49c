"""What the two applications share: loaders, splits, training, metrics, run folders and the report."""
