"""Many scans into one table. A bad scan is listed with its reason, and the rest go on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from common import console, parallel
from common.arguments import as_whole_number
from common.errors import InputError
from common.files import exclusive, file_name, read_json, write_csv
from common.loaders.manifests import Manifest, Row
from common.loaders.tables import read_table
from common.loaders.volumes import SUFFIXES
from common.networks.trained import TrainedModel
from lungild.data.annotated import PICTURE_COLUMNS
from lungild.maps.one_scan import RECORD, Model, ScanJob
from lungild.recipes import DEFAULT_STEP, LungRecipe


@dataclass(frozen=True)
class Cohort:
    quantities: pd.DataFrame
    densities: pd.DataFrame
    failures: dict[str, str]  # scan → reason


def map_scans(
    run: str | Path,
    scans: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    step: int = DEFAULT_STEP,
    lungs: str | Path | None = None,
    series: str | None = None,
    probabilities: bool = False,
    dicom_seg: bool = False,
    overwrite: bool = False,
    cluster: str | None = None,
) -> Cohort:
    """Map scans, or a manifest's images, into `out/<scan>/`. The tables cover all that `out` holds of this model."""
    out, model = Path(out), Model(TrainedModel.open(run, LungRecipe), as_whole_number(step, "--step", 1, 32))
    paths = [Path(scans)] if isinstance(scans, str | Path) else [Path(scan) for scan in scans]
    listed, failures = _listed(paths, Path(lungs) if lungs else None, series)
    names = _names([image for image, _, _ in listed], [row for _, row, _ in listed])
    for image, _, _ in listed:
        if out.resolve().is_relative_to(image):
            raise InputError(f"--out {out} lies inside the scan {image}. Choose a folder outside it.")
    jobs = [
        ScanJob(model, image, row, mask, out.resolve() / name, probabilities, dicom_seg, overwrite)
        for name, (image, row, mask) in zip(names, listed, strict=True)
    ]
    with exclusive(out):
        for done, (index, record) in enumerate(parallel.completed(jobs, cluster), start=1):
            if "error" in record:
                failures[names[index]] = record["error"]
            state = "failed" if "error" in record else "already mapped" if record.get("skipped") else "mapped"
            console.say(f"{done} of {len(jobs)}: {names[index]} {state}")
        records = {path.parent.name: read_json(path) for path in sorted(out.glob(f"*/{RECORD}"))}
        # A scan that was refused keeps its earlier map; one of another model or step has no place in this table.
        records = {
            name: own
            for name, own in records.items()
            if (own["model"], own["step"]) == (model.trained.fingerprint, step)
        }
        tables = {}
        for kind in ("quantities", "densities"):
            rows = [
                {"scan": name} | row | {"synthetic": own["synthetic"]}
                for name, own in records.items()
                for row in own[kind]
            ]
            tables[kind] = pd.DataFrame(rows)
            if rows:
                write_csv(out / f"{kind}.csv", tables[kind])
        (out / "failures.csv").unlink(missing_ok=True)
        if failures:
            write_csv(out / "failures.csv", pd.DataFrame(failures.items(), columns=["scan", "reason"]))
    return Cohort(tables["quantities"], tables["densities"], failures)


def _listed(
    paths: list[Path], lungs: Path | None, series: str | None
) -> tuple[list[tuple[Path, Row, Path | None]], dict[str, str]]:
    """Each scan's image, settings and mask; and the manifest rows that name no file."""
    scans, failures = [], {}
    for path in dict.fromkeys(paths):
        if path.suffix.lower() not in (".csv", ".xlsx"):
            scans.append((path.absolute(), {"series": series or ""}, lungs and lungs.resolve()))
            continue
        manifest = Manifest(path, read_table(path, ("image",)))
        for number, row in manifest.rows.to_dict("index").items():
            try:
                mask = manifest.file(row, "lungs") if row.get("lungs") else lungs
                settings = {"series": series or ""} | {
                    key: row[key] for key in ("series", *PICTURE_COLUMNS) if row.get(key)
                }
                scans.append((manifest.file(row, "image").absolute(), settings, mask and mask.resolve()))
            except InputError as error:
                failures[f"row {number}"] = str(error)
    if lungs and len(scans) > 1:
        raise InputError("--lungs fits one scan. For several, give a manifest with image and lungs columns.")
    return scans, failures


def _names(images: list[Path], rows: list[Row]) -> list[str]:
    """The file or folder name; with as many parent folders, and then the series, as tell the scans apart."""
    parts = []
    for image, row in zip(images, rows, strict=True):
        *parents, name = (image.resolve() if image.name in ("", "..") else image).parts
        suffix = next((s for s in (*SUFFIXES, ".dcm", ".png") if name.lower().endswith(s)), "")
        several_series = row["series"] and images.count(image) > 1
        parts.append(
            [*parents[1:], name[: len(name) - len(suffix)] + f"-series-{row['series']}" * bool(several_series)]
        )
    depths = [1] * len(parts)
    while True:
        names = [file_name("-".join(own[-depth:])) for own, depth in zip(parts, depths, strict=True)]
        uses = Counter(name.casefold() for name in names)
        clashing = [index for index, name in enumerate(names) if uses[name.casefold()] > 1]
        if not clashing:
            return names
        if all(depths[index] >= len(parts[index]) for index in clashing):
            raise InputError(f"{images[clashing[0]]} is listed twice, or beside a file of the same name. Give it once.")
        for index in clashing:
            depths[index] += 1


def show(cohort: Cohort, out: Path) -> None:
    if cohort.quantities.empty:
        return
    whole = cohort.quantities[cohort.quantities["region"] == "lung"]
    table = whole.pivot_table("percent", "scan", "class", sort=False).map("{:.1f}%".format).head(30)
    console.show(table.reset_index(names="scan name"))
    if whole["synthetic"].any():
        print("Note: SYNTHETIC: the model was trained on phantoms.")
    if whole["estimate"].any():
        print("Note: volumes from scans with gaps between slices are estimates, and marked so.")
    print(f"Maps and quantities.csv: {out}")
