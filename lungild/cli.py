"""The `lungild` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from common import cli
from common.errors import InputError


def _report_of_maps(folders: list[Path], out: Path, overwrite: bool) -> Path | None:
    from lungild.maps.index_page import report_of_maps

    return report_of_maps(folders, out, overwrite)


SUMMARY = "Map and measure interstitial lung disease patterns on CT. To start, see `lungild map --help`."
app = cli.build("lungild", SUMMARY, "leakage", other_report=_report_of_maps)

ScanPath = Annotated[Path, typer.Argument(help="A DICOM folder, ZIP archive or file, or a NIfTI, NRRD or MHA volume.")]
Series = Annotated[str | None, typer.Option(help="The DICOM series' number, if the folder holds several.")]


@app.command(epilog="Example: lungild info export/patient1")
def info(scan: ScanPath, series: Series = None, as_json: cli.AsJson = False) -> None:
    """Show a scan's slices, spacing, kernel and orientation."""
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
    scan: ScanPath,
    out: Annotated[Path, typer.Option(help="The NIfTI file to write.")],
    series: Series = None,
    overwrite: cli.Overwrite = False,
) -> None:
    """Write a lung mask: 1 is the patient's right lung, 2 the left."""
    from lungild.lungs.finding import segment_file

    right, left = segment_file(scan, out, series=series, overwrite=overwrite)
    print(f"Right lung {right:,.0f} ml, left lung {left:,.0f} ml: {out}")


@app.command("map", epilog="Example: lungild map builtin export/patient1 export/patient2 --out maps")
def map_(
    run: cli.Model,
    scans: Annotated[
        list[Path],
        typer.Argument(
            help="DICOM folders, ZIP archives or volume files, or a CSV or xlsx table with an image column."
        ),
    ],
    out: cli.Out,
    step: Annotated[
        int, typer.Option(min=1, max=32, help="For patch networks, not builtin: the window's step, in 0.4 mm pixels.")
    ] = 4,
    lungs: Annotated[
        Path | None, typer.Option(help="Your own lung mask, for one scan. Otherwise lungs are found automatically.")
    ] = None,
    series: Series = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write each pattern's probability as a NIfTI volume.")
    ] = False,
    dicom_seg: Annotated[
        bool, typer.Option("--dicom-seg", help="Also write a DICOM SEG for a PACS. It holds the patient id.")
    ] = False,
    keep: cli.Keep = None,
    overwrite: cli.Overwrite = False,
    cluster: cli.Cluster = None,
) -> None:
    """Label and measure the lung patterns in whole scans.

    Then open index.html in the --out folder. If you run the command again, finished scans are skipped.
    """
    from lungild.maps.cohort import map_scans
    from lungild.maps.terminal import show

    options: dict[str, Any] = {"probabilities": probabilities, "dicom_seg": dicom_seg, "keep": keep or ()}
    options |= {"step": step, "lungs": lungs, "series": series, "overwrite": overwrite, "cluster": cluster}
    cohort = map_scans(run, scans, out, **options)
    show(cohort, out)
    _require_no_failures(cohort.failures)


@app.command(epilog="Example: lungild quantify maps")
def quantify(
    folder: Annotated[Path, typer.Argument(help="The folder that was given to map as --out.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also rewrite tables that you edited. Yours are renamed.")
    ] = False,
) -> None:
    """Update the tables and pages after you correct a map."""
    from lungild.maps.cohort import quantify_folder
    from lungild.maps.terminal import show

    cohort = quantify_folder(folder, overwrite=overwrite)
    show(cohort, folder)
    _require_no_failures(cohort.failures)


def _require_no_failures(failures: dict[str, str]) -> None:
    if failures:
        listing = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise InputError(f"{len(failures)} {'scan' if len(failures) == 1 else 'scans'} failed:{listing}")


def main() -> None:
    cli.run(app)
