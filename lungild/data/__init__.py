"""Annotated scans as labelled slices and patches."""
