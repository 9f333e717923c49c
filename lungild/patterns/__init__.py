"""The pattern classifiers: their networks, tasks and studies, and how they map a slice."""
