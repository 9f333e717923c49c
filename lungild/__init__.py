"""Interstitial lung disease patterns on CT. The Python interface is `lungild.api`."""
