"""The `breastus` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from common import cli
from common.errors import InputError

app = cli.build(
    "breastus",
    "Tell the histological class of a breast lesion on ultrasound.",
    "depth",
    task_help="histology (the default) or malignancy.",
)


@app.command(epilog="Example: breastus predict builtin image.png --sheets sheets")
def predict(
    run: cli.Model,
    images: Annotated[list[Path], typer.Argument(help="Images, or one manifest or data set folder.")],
    box: Annotated[list[str] | None, typer.Option(metavar="X,Y,W,H", help="The lesion's box, once per image.")] = None,
    mask: Annotated[list[Path] | None, typer.Option(help="A mask of the lesions, once per image.")] = None,
    point: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="A pixel in the lesion, once per image.")
    ] = None,
    cropped: Annotated[bool, typer.Option("--cropped", help="Each image is already cropped to one lesion.")] = False,
    frame: Annotated[int | None, typer.Option(help="The frame of a cine loop, from 1.")] = None,
    combine: Annotated[
        bool,
        typer.Option("--combine", help="The images, or a manifest's rows of one `lesion`, are views of one lesion."),
    ] = False,
    sheets: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a sheet for each lesion here.")] = None,
    outlines: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each image's outlines as a mask.")] = None,
    heatmaps: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each lesion's heat map alone.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the table as this CSV file.")] = None,
    keep: cli.Keep = None,
    overwrite: cli.Overwrite = False,
    as_json: cli.AsJson = False,
) -> None:
    """Find the lesions, or take those marked, and give each one's likelihood of malignancy and class."""
    from breastus.prediction import table as tables
    from breastus.prediction import terminal
    from common import console, files

    table = tables.predict(
        run,
        images,
        boxes=[_numbers(text, "--box", "x,y,width,height") for text in box or ()],
        masks=mask or (),
        points=[_numbers(text, "--point", "x,y") for text in point or ()],
        cropped=cropped,
        frame=frame,
        combine=combine,
        outlines=outlines,
        sheets=sheets,
        heatmaps=heatmaps,
        out=out,
        keep=keep or (),
        overwrite=overwrite,
    )
    if as_json:
        print(files.to_json(table.to_dict("records")), end="")
    else:
        terminal.show(table)
    for name, path in (("Table", out), ("Sheets", sheets), ("Outlines", outlines), ("Heat maps", heatmaps)):
        if path:
            console.say(f"{name}: {path}")


def _numbers(text: str, option: str, form: str) -> Any:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) != len(form.split(",")):
        raise InputError(f"{option} is {text!r}; it must be the numbers {form}, in pixels.")
    return numbers


# This takes the place of the shared `compare`, to which it adds --reader.
@app.command(epilog="Example: breastus compare runs/external --reader birads --out reader.html")
def compare(
    first: cli.RunFolder,
    second: Annotated[Path | None, typer.Argument(help="Another run, tested on the same cases.")] = None,
    reader: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A kept column of BI-RADS categories or scores.")
    ] = None,
    scale: Annotated[str | None, typer.Option(help="birads or score, where that column does not tell.")] = None,
    out: Annotated[Path | None, typer.Option(help="With --reader, also write this HTML page.")] = None,
    overwrite: cli.Overwrite = False,
) -> None:
    """Test a run's AUC against another run's, or against a reader's."""
    from breastus.validation.compare import show_reader
    from common.report.comparison import show_comparison
    from common.runs import Run

    if reader is not None and second is None:
        show_reader(first, reader, scale, out, overwrite)
    elif second is None or reader is not None:
        raise InputError("give either a second run or --reader COLUMN, such as --reader birads.")
    elif out or scale or overwrite:
        raise InputError("--out, --scale and --overwrite go with --reader. Leave them out to compare two runs.")
    else:
        show_comparison(Run.open(first), Run.open(second))


@app.command(epilog="Example: breastus download --out data")
def download(
    out: cli.Out = Path("data"),
    url: Annotated[str | None, typer.Option(help="A mirror of the published archive.")] = None,
    overwrite: cli.Overwrite = False,
) -> None:
    """Fetch the public BUS-BRA data set (134 MB, CC BY 4.0), and verify its checksum."""
    from breastus.data.layouts import BUSBRA_URL, download_busbra

    folder = download_busbra(out, url or BUSBRA_URL, overwrite=overwrite)
    print(f"BUS-BRA, by Gómez-Flores, Gregorio-Calas and Pereira (2024): {folder}")


def main() -> None:
    cli.run(app)
