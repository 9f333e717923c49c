"""How far a percentage moves when only the scanning differs."""

LARGE_VOLUME_CHANGE_PERCENT = 10


def noise_points(name: str, region: str, lung_percent_change: float, other_acquisition: bool) -> float:
    return float("nan")
