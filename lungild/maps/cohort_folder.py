"""The folder of a cohort's maps: whether it may be written, and the record of its tables and page."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from common import outputs
from common.errors import InputError
from common.files import exclusive, read_json, write_json, write_text
from lungild.maps import staging
from lungild.maps.records import FileName, read_records

RECORD, INDEX, PLOTS = "cohort.json", "index.html", "changes"
TABLES = ("scans.csv", "quantities.csv", "densities.csv", "changes.csv", "failures.csv")
NAMES = (RECORD, INDEX, PLOTS, *TABLES)
# By these, the tables of 0.2.0 are known. It wrote no record of them.
_HEADERS = {
    "quantities.csv": b"scan,region,class,ml,percent,estimate,synthetic",
    "densities.csv": b"scan,region,ml,mean_hu,sd_hu,skewness,kurtosis,perc15_hu,laa950_percent,haa_percent,"
    b"estimate,synthetic",
    "failures.csv": b"scan,reason",
}


class CohortRecord(BaseModel):
    model: str  # the tables cover the maps of this model and step
    step: int
    failures: dict[str, str]  # of the last `map`
    files: dict[FileName, str]  # their digests


def read_record(out: Path) -> CohortRecord | None:
    """None where the folder is no cohort's. For one that has no record, what can be told from its maps."""
    if (out / RECORD).exists():
        try:
            return CohortRecord.model_validate(read_json(out / RECORD))
        except InputError, ValidationError:
            return None
    maps = list(read_records(out).values())
    if not maps:
        return None
    tables = [name for name, header in _HEADERS.items() if _first_line(out / name) == header]
    return CohortRecord(model=maps[0].model, step=maps[0].step, failures={}, files=staging.digests(out, tables))


def _first_line(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.readline(1000).rstrip()


@contextmanager
def claimed(out: Path, inputs: Sequence[Path], overwrite: bool) -> Iterator[CohortRecord | None]:
    """Hold the folder, if all that is written at its top may be. Yields its record."""
    replaces = (*NAMES, f"{PLOTS}/*.svg")
    outputs.require_folder(
        out, "folder of maps", lambda _: bool(read_record(out)), replaces=replaces, inputs=inputs, overwrite=overwrite
    )
    with exclusive(out):
        for stage in [out / staging.STAGE, *out.glob(f"*/{staging.STAGE}")]:
            staging.complete(stage.parent)
        record = read_record(out)
        written = record.files.items() if record else {}.items()
        for name, digest in staging.digests(out, [INDEX, *TABLES]).items():
            if (name, digest) not in written and not overwrite:
                raise InputError(
                    f"{out / name} was changed since `map` wrote it, or `map` did not write it. "
                    "Rename it, or add --overwrite."
                )
        for name in NAMES:
            if (out / name).exists() and (out / name).is_dir() != (name == PLOTS):
                raise InputError(f"{out / name} is in the way of what `map` writes. Rename it.")
        yield record


def mark(out: Path, record: CohortRecord) -> None:
    """Before the first scan, so that the folder is known after a kill."""
    with staging.replacing(out, RECORD, staging.digests(out, [RECORD]) if read_record(out) else {}) as stage:
        write_json(stage / RECORD, record.model_dump())


def write(out: Path, record: CohortRecord, texts: Mapping[str, str]) -> None:
    """Replace the files that `record` lists by `texts`."""
    with staging.replacing(out, RECORD, record.files | staging.digests(out, [RECORD])) as stage:
        for name, text in texts.items():
            write_text(stage / name, text)
        write_json(stage / RECORD, record.model_dump() | {"files": staging.digests(stage)})
