"""A run's model against a reader who rated the same images."""
