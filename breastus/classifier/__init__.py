"""The lesion classifiers: their networks, tasks and studies."""
