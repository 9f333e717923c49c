"""The page for stepping through a mapped scan."""

from lungild.maps import overlays
from lungild.maps.mapped import Map


def page(result: Map) -> str:
    return overlays.page(result)
