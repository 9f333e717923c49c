"""Whole scans and cohorts as maps, tables and pages."""
