"""Many scans into one folder. A bad scan is listed with its reason, and the rest go on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from common import console, outputs, parallel
from common.arguments import Location, as_names, as_path, as_paths, as_whole_number
from common.errors import InputError
from common.networks.trained import TrainedModel
from lungild.data.annotated import scan_of_row
from lungild.maps import cohort_folder, corrections, index_page, records
from lungild.maps.cohort_folder import CohortRecord
from lungild.maps.labelling import Model
from lungild.maps.listing import Failure, list_scans, readable
from lungild.maps.naming import names_of
from lungild.maps.one_scan import ScanJob, reading_ahead
from lungild.maps.sources import find_scan, route_of
from lungild.maps.tables import Cohort, gather
from lungild.recipes import DEFAULT_STEP, LungRecipe


def map_scans(
    run: Location,
    scans: Location | Iterable[Location],
    out: Location,
    *,
    step: int = DEFAULT_STEP,
    lungs: Location | None = None,
    series: str | int | None = None,
    probabilities: bool = False,
    dicom_seg: bool = False,
    keep: str | Iterable[str] = (),
    overwrite: bool = False,
    cluster: str | None = None,
) -> Cohort:
    """Map and quantify whole scans. Calling again skips those that are done.

    Args:
        run: A `Run`, a run folder, a model file, or "builtin".
        scans: One or many DICOM folders, ZIP archives or volume files; or manifests with an `image` column.
        out: The folder to write: a folder for each scan, the tables, and `index.html`.
        step: For a patch network, the pixels of 0.4 mm between windows, from 1 to 32.
        lungs: A mask of the one scan's lungs or lobes, in place of finding them.
        series: The DICOM series, where a folder holds several.
        probabilities: Also write a volume of each class's probability.
        dicom_seg: Also write a DICOM SEG, which keeps the tags that tie it to its study.
        keep: Further manifest columns that may reach the outputs.
        overwrite: Map anew, whatever `out` holds. Files that may hold work done by hand are renamed.
        cluster: The address of a Dask scheduler, whose workers then map the scans.

    Returns:
        The tables of all that `out` holds from this model. A scan that cannot be mapped is in `failures`.
    """
    paths, out = as_paths(scans, "scans"), as_path(out, "out")
    mask = None if lungs is None else as_path(lungs, "lungs")
    if not isinstance(series, str | int | None):
        raise InputError(f"series is of type {type(series).__name__}; it must be a series' number, as 3 or '3:2'.")
    if not isinstance(cluster, str | None):
        raise InputError(f"cluster is of type {type(cluster).__name__}; it must be an address, as 'tcp://host:8786'.")
    model = Model(TrainedModel.open(run, LungRecipe), as_whole_number(step, "--step", 1, 32))
    listing = list_scans(paths, mask, "" if series is None else str(series), as_names(keep))
    extras = frozenset(name for name, wanted in (("probabilities", probabilities), ("dicom_seg", dicom_seg)) if wanted)
    inputs = [*listing.inputs, *model.trained.inputs]

    def planned_jobs(known: Mapping[str, records.Record]) -> list[ScanJob]:
        names = names_of(listing.entries, known, cohort_folder.NAMES)
        pairs = zip(names, listing.entries, strict=True)
        jobs = [ScanJob(model, entry, out.absolute() / name, extras, overwrite) for name, entry in pairs]
        outputs.require_apart([path for job in jobs for path in job.targets], inputs)
        return jobs

    if not cohort_folder.read_record(out):
        planned_jobs({})  # refuses before anything is written
    with cohort_folder.claimed(out, inputs, overwrite) as previous:
        jobs = planned_jobs(records.read_records(out))
        record = previous or CohortRecord(model=model.trained.fingerprint, step=model.step, failures={}, files={})
        cohort_folder.mark(out, record)
        failures = dict(listing.failures)
        for done, (index, outcome) in enumerate(parallel.completed(jobs, cluster, reading_ahead), start=1):
            name = jobs[index].folder.name
            if isinstance(outcome, Failure):
                failures[name] = outcome
            else:  # until a scan succeeds, the tables stay those of the earlier model
                record.model, record.step = model.trained.fingerprint, model.step
            console.say(f"{done} of {len(jobs)}: {name} {'failed' if isinstance(outcome, Failure) else outcome}")
        record.failures = {name: failure.without_folders for name, failure in failures.items()}
        return _finish(out, record, failures, listing.notes)


def quantify_folder(folder: Location, *, overwrite: bool = False) -> Cohort:
    """Write the tables and pages of a folder of maps again, taking back labels and lungs that were edited by hand.

    It runs no network, and reads only the scans whose maps were edited.

    Args:
        folder: The `out` of `map_scans`.
        overwrite: Write the tables even if they were changed since. Those are renamed.

    Returns:
        The tables. A scan whose corrections cannot be taken is in `failures`, and keeps its earlier numbers.
    """
    out = as_path(folder, "folder")
    if not cohort_folder.read_record(out):
        raise InputError(f"{out} is not a folder of maps. Give the folder that `map` wrote, its --out.")
    with cohort_folder.claimed(out, (), overwrite) as record:
        assert record is not None
        cohort_folder.mark(out, record)
        failures = {}
        for name, previous in records.read_records(out).items():
            if not corrections.is_due(out / name, previous):
                continue
            record.failures.pop(name, None)
            if failure := _take_corrections(out / name, previous):
                failures[name] = failure
            console.say(f"{name} {'failed' if failure else 'quantified again'}")
        cohort = _finish(out, record, failures, ())
    # The scans that `map` failed on stay in failures.csv, but are no failure of this call.
    return replace(cohort, failures={name: why for name, why in cohort.failures.items() if name not in record.failures})


def _take_corrections(folder: Path, record: records.Record) -> Failure | None:
    source = record.source
    image = find_scan(source.route, source.content, folder) if source else None
    if source is None or image is None:
        cause = "has moved or changed" if source else "is unknown, as release 0.2.0 did not record it"
        return Failure(f"its scan {cause}. Give the scan to `map` again, which also applies your corrections.")
    try:
        updated = record.model_copy(update={"source": source.model_copy(update={"route": route_of(image)})})
        corrections.requantify(folder, scan_of_row(image, source.settings), updated, record)
    except InputError as error:
        return Failure(str(error), [image, folder])
    return None


def _finish(out: Path, record: CohortRecord, failures: Mapping[str, Failure], notes: Sequence[str]) -> Cohort:
    """Write the tables and the page. They name no folder, but the reasons that are returned do."""
    stored = record.failures | {name: failure.without_folders for name, failure in failures.items()}
    cohort = gather(out, record.model_copy(update={"failures": stored}))
    cohort = replace(cohort, notes=[*notes, *cohort.notes])
    plots = index_page.plots(cohort)
    page = {cohort_folder.INDEX: index_page.page(cohort, out, out, plots)}
    cohort_folder.write(out, record, cohort.csv_files() | dict(plots.values()) | page)
    return replace(
        cohort, failures=cohort.failures | {name: readable(failure.reason) for name, failure in failures.items()}
    )
