"""Metrics, intervals, calibration, and scoring a frozen model."""
