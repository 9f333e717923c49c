"""The `breastus` command."""

from pathlib import Path
from typing import Annotated

import typer

from common import cli
from common.errors import InputError

app = cli.build(
    "breastus",
    "Tell the histological class of a breast lesion on ultrasound.",
    "depth",
    task_help="histology (the default) or malignancy.",
)


@app.command(epilog="Example: breastus predict runs/cv lesion.png --box 91,24,104,80 --heatmaps maps")
def predict(
    run: cli.Model,
    images: Annotated[list[Path], typer.Argument(help="Images, or one manifest or data set folder.")],
    box: Annotated[list[str] | None, typer.Option(metavar="X,Y,W,H", help="The lesion's box, once per image.")] = None,
    mask: Annotated[list[Path] | None, typer.Option(help="The lesion's mask, once per image.")] = None,
    frame: Annotated[int | None, typer.Option(help="The frame of a cine loop, from 1.")] = None,
    combine: Annotated[
        bool,
        typer.Option("--combine", help="The images, or a manifest's rows of one `lesion`, are views of one lesion."),
    ] = False,
    heatmaps: Annotated[Path | None, typer.Option(help="Write a Grad-CAM picture of each image here.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the table as this CSV file.")] = None,
    keep: cli.Keep = None,
    overwrite: cli.Overwrite = False,
    as_json: cli.AsJson = False,
) -> None:
    """Give each class's probability and the likelihood of malignancy."""
    from breastus import api
    from common import console, files

    boxes = [_box(text) for text in box or ()]
    table = api.predict(
        run,
        images,
        boxes=boxes,
        masks=mask or (),
        frame=frame,
        combine=combine,
        heatmaps=heatmaps,
        out=out,
        keep=keep or (),
        overwrite=overwrite,
    )
    if as_json:
        print(files.to_json(table.to_dict("records")), end="")
    else:
        console.show(table)
    if out:
        console.say(f"Table: {out}")
    if heatmaps:
        console.say(f"Heat maps: {heatmaps}")


def _box(text: str) -> tuple[float, float, float, float]:
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--box is {text!r}; it must be four numbers, x,y,width,height.") from None
    return x, y, width, height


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
