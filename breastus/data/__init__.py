"""Manifests and published layouts as samples."""
