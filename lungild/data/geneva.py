"""The Geneva ILD database (Depeursinge et al., 2012) and its Talisman patches, in their own layouts."""

import re
from pathlib import Path

import numpy as np

from common.errors import InputError, reading
from common.loaders import dicom
from common.loaders.geometry import Scan
from common.loaders.manifests import Manifest, Row, listed, visible_files
from common.loaders.outlines import Regions, by_value, on_slice
from common.loaders.polygons import fill_polygon

PATTERNS = """healthy emphysema ground_glass fibrosis micronodules consolidation bronchial_wall_thickening reticulation
    macronodules cysts peripheral_micronodules bronchiectasis air_trapping early_fibrosis increased_attenuation
    tuberculosis pcp""".split()  # noqa: SIM905
TEXT_TREE, VOLUME_TREE, LUNG_TREE = "ILD_DB_txtROIs", "ILD_DB_volumeROIs", "ILD_DB_lungMasks"
_TALISMAN = re.compile(r"(?i)(.+)_patch\d+_patient(-?\d+(?:_\d+)?)\.tiff?")
Polygons = dict[int, list[tuple[str, np.ndarray]]]


def database(folder: Path) -> Manifest | None:
    """A row per annotated slice, from the mask tree if it is there and else from the text files."""
    trees = [folder] if folder.name in (TEXT_TREE, VOLUME_TREE) else [folder / VOLUME_TREE, folder / TEXT_TREE]
    tree = next((tree for tree in trees if tree.is_dir()), None)
    if tree is None:
        return None
    rows: list[Row] = []
    for scan_folder in sorted({path.parent for path in tree.rglob("CT*.dcm")}):
        place = scan_folder.relative_to(tree)
        patient = "/".join(place.parts[: 2 if place.parts[0] == "HRCT_pilot" else 1])
        slices = _numbered(scan_folder)
        lungs = _masks(tree.parent / LUNG_TREE / place / "lung_mask")
        labels = _masks(scan_folder / "roi_mask")
        for text in sorted(scan_folder.glob("[!.]*.txt")) if not labels else ():
            series = _series_of(text, {series for series, _ in slices})
            labels |= {(series, number): text for number in read_polygons(text)}
        for (series, number), path in sorted(labels.items()):
            image = _look_up(slices, series, number) or scan_folder / f"CT-{series or 0:04}-{number:04}.dcm"
            row = {"patient": patient, "image": image, "labels": path, "lungs": _look_up(lungs, series, number) or ""}
            cells = {column: str(cell.resolve() if isinstance(cell, Path) else cell) for column, cell in row.items()}
            rows.append(cells | {"slice": str(number)})
    return listed(folder, rows)


def _numbered(folder: Path) -> dict[tuple[int | None, int], Path]:
    """Slices by series and number. Those named by UID are numbered as their headers order them."""
    found: dict[tuple[int | None, int], Path] = {}
    by_uid = []
    for path in folder.glob("CT*.dcm"):
        if match := re.fullmatch(r"CT-(\d+)-(\d+)", path.stem):
            found[int(match[1]), int(match[2])] = path
        else:
            by_uid.append((int(dicom.read_dataset(path, pixels=False).get("InstanceNumber") or 0), path))
    return found | {(None, number): path for number, (_, path) in enumerate(sorted(by_uid), start=1)}


def _masks(folder: Path) -> dict[tuple[int | None, int], Path]:
    named = ((re.fullmatch(r"\w+_mask_(\d+)_(\d+)", path.stem), path) for path in folder.glob("*.dcm"))
    return {(int(match[1]), int(match[2])): path for match, path in named if match}


def _look_up(files: dict[tuple[int | None, int], Path], series: int | None, number: int) -> Path | None:
    """Where a folder holds one series, the slice number alone decides."""
    only = {present for present, _ in files}
    return files.get((only.pop() if len(only) == 1 else series, number))


def _series_of(text: Path, present: set[int | None]) -> int | None:
    if len(present) == 1:
        return next(iter(present))
    named = re.findall(r"\d+", text.stem) + re.findall(r"(?im)^series\s*:\s*(\d+)\s*$", text.read_text("latin-1"))
    if series := next((int(number) for number in named if int(number) in present), None):
        return series
    raise InputError(f"{text} lies beside several series and names none. Put each series in its own folder.")


def read_polygons(path: Path) -> Polygons:
    """Labels with their (x, y) points in millimetres from the image's top left, by slice number."""
    polygons: Polygons = {}
    with reading(path, "Geneva ROI"):
        state: dict[str, str] = {}
        lines = (line for line in path.read_text("latin-1").splitlines() if line.strip())
        for line in lines:
            key, _, value = (part.strip() for part in line.lower().partition(":"))
            state[key] = value
            if key == "nb_points_on_contour":
                points = np.array([next(lines).split()[:2] for _ in range(int(value))], float)
                polygons.setdefault(int(state["slice_number"]), []).append((state["label"], points))
    return polygons


def is_annotation(path: Path) -> bool:
    return path.suffix.lower() == ".txt" or bool(re.fullmatch(r"(roi|lung)_mask_\d+_\d+\.dcm", path.name))


def read_regions(path: Path, scan: Scan, slice_number: int) -> Regions:
    """One slice's annotation, from a text file or a mask."""
    if path.suffix.lower() == ".txt":
        for name, points_mm in read_polygons(path).get(slice_number, ()):
            mask = fill_polygon(points_mm / scan.grid.spacing_mm[::-1] - 0.5, scan.grid.size)
            yield name, on_slice(path, mask, scan.grid)
        return
    for value, mask in by_value(path, on_slice(path, dicom.stored_frames(path)[0], scan.grid)):
        named = path.name.startswith("roi") and 1 <= int(value) <= len(PATTERNS)
        yield PATTERNS[int(value) - 1] if named else value, mask


def talisman(folder: Path) -> Manifest | None:
    """A row per ready patch. Those of no known patient serve for training only."""
    rows = [
        {"patient": match[2], "patch": path.relative_to(folder).as_posix(), "label": match[1]}
        | {"fold": "train" if match[2].startswith("-1") else ""}
        for path in visible_files(folder)
        if (match := _TALISMAN.fullmatch(path.name))
    ]
    return listed(folder, rows)
