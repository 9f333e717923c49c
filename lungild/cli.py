"""The `lungild` command."""

from pathlib import Path
from typing import Annotated

import typer

from common import cli
from common.errors import InputError

app = cli.build("lungild", "Classify interstitial lung disease patterns on CT, and map whole scans.", "leakage")

ScanPath = Annotated[Path, typer.Argument(help="A DICOM folder or file, or a NIfTI, NRRD or MHA volume.")]
Series = Annotated[str | None, typer.Option(help="The DICOM series, where the folder holds several.")]


@app.command(epilog="Example: lungild info export/patient1")
def info(scan: ScanPath, series: Series = None, as_json: cli.AsJson = False) -> None:
    """Show what is read from a scan."""
    from common.files import to_json
    from common.loaders.scans import describe, read_scan

    facts = describe(read_scan(scan, series))
    if as_json:
        print(to_json(facts), end="")
        return
    for name, value in facts.items():
        if name in ("positions_mm", "gaps_mm", "median_hu") and value:
            value = f"{min(value):g} to {max(value):g}"
        print(f"{name}: {value}")


@app.command(epilog="Example: lungild segment export/patient1 --out lungs.nii.gz")
def segment(
    scan: ScanPath, out: Annotated[Path, typer.Option(help="The NIfTI file to write.")], series: Series = None
) -> None:
    """Find the lungs: 1 is the patient's right, 2 the left."""
    from lungild.lungs.finding import segment_file

    right, left = segment_file(scan, out, series=series)
    print(f"Right lung {right:,.0f} ml, left lung {left:,.0f} ml: {out}")


@app.command("map", epilog="Example: lungild map runs/first export/patient1 export/patient2 --out maps")
def map_(
    run: cli.Model,
    scans: Annotated[list[Path], typer.Argument(help="Scans, or one manifest with an image column.")],
    out: cli.Out,
    step: Annotated[int, typer.Option(min=1, max=32, help="Pixels of 0.4 mm between windows.")] = 4,
    lungs: Annotated[Path | None, typer.Option(help="A lung mask for the one scan, instead of finding it.")] = None,
    series: Series = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Also write a volume per class.")] = False,
    dicom_seg: Annotated[
        bool, typer.Option("--dicom-seg", help="Also write a DICOM SEG, with its study's tags.")
    ] = False,
    overwrite: cli.Overwrite = False,
    cluster: cli.Cluster = None,
) -> None:
    """Map and quantify whole scans. The same command skips the scans that are done."""
    from lungild.maps.cohort import map_scans, show

    extras = {"probabilities": probabilities, "dicom_seg": dicom_seg, "overwrite": overwrite}
    cohort = map_scans(run, scans, out, step=step, lungs=lungs, series=series, cluster=cluster, **extras)
    show(cohort, out)
    if cohort.failures:
        listing = "".join(f"\n  {name}: {reason}" for name, reason in cohort.failures.items())
        raise InputError(f"{len(cohort.failures)} scans were not mapped:{listing}")


def main() -> None:
    cli.run(app)
