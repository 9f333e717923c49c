"""One scan, from its files to its folder. Finished work is not done again, and work done by hand is never lost."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from common import outputs
from common.errors import InputError
from common.files import digest, write_json
from common.loaders.geometry import Scan
from lungild.data.annotated import scan_of_row
from lungild.lungs import finding
from lungild.lungs.masks import read_lobes
from lungild.lungs.recipe import SegmenterRecipe
from lungild.maps import corrections, records, staging
from lungild.maps.labelling import Model
from lungild.maps.listing import Entry, Failure
from lungild.maps.quantify import Lobes
from lungild.maps.records import LABELS, LOBES, LUNGS, SLICER, Record
from lungild.maps.results import Labelled, write_results
from lungild.maps.sources import content_digest

FOUND_BY_RULES = (
    "Release 0.2.0 found these lungs by its rules. To find them with the lung segmenter, map with --overwrite."
)


def segmenter_digest() -> str:
    return digest(SegmenterRecipe.BUILTIN)


@dataclass(frozen=True, eq=False)
class ScanJob:
    """Calling it gives what was done, in words, or why the scan failed."""

    model: Model
    entry: Entry
    folder: Path
    extras: frozenset[str]  # of "probabilities" and "dicom_seg"
    overwrite: bool
    reading: Future[Scan] | None = None  # from `reading_ahead`

    @property
    def lungs_are_input(self) -> bool:
        """Whether the mask that was given is this folder's."""
        given, written = self.entry.lungs, self.folder / LUNGS
        return given is not None and given.exists() and written.exists() and given.samefile(written)

    @property
    def targets(self) -> list[Path]:
        """Its folder, and the files there that it may replace."""
        files = [path for pattern in records.OUTPUTS for path in self.folder.glob(pattern)]
        return [self.folder, *(path for path in files if not (path.name == LUNGS and self.lungs_are_input))]

    def __call__(self) -> str | Failure:
        try:
            return self._done()
        except InputError as error:
            return Failure(str(error), [path for path in (self.entry.image, self.entry.lungs, self.folder) if path])

    def _done(self) -> str:
        staging.complete(self.folder)  # a cluster runs a job again if its worker dies
        outputs.require_folder(self.folder, "scan's map", records.is_map, replaces=(), overwrite=self.overwrite)
        previous = records.read_record(self.folder)
        record = self._record(previous)
        edited = records.edited_files(self.folder, previous) if previous else []
        by_hand = {*edited, *previous.corrected} if previous else set()
        if previous is None or self.overwrite:
            return self._map(record, previous, by_hand, self.lungs_are_input)
        if not self._is_same_map(record, previous):
            raise InputError(
                f"{self.folder} holds a map of another scan, model, step, mask or lung segmenter. "
                "Choose another --out, or add --overwrite."
            )

        lost = records.lost_files(self.folder, previous)
        new_lungs = self.lungs_are_input and (LUNGS in edited or records.UNLABELLED in previous.classes)
        new_probabilities = "probabilities" in self.extras - set(previous.extras)
        if new_lungs or new_probabilities or corrections.needs_model(lost):
            if by_hand & {LABELS, SLICER}:
                raise InputError(
                    f"{self.folder} holds labels that were edited by hand, and the model would replace them. "
                    "Add --overwrite, which keeps them under another name."
                )
            return self._map(record, previous, by_hand, self.lungs_are_input or LUNGS in by_hand - set(lost))

        if previous.source:
            record.model_cautions = previous.model_cautions
        elif not self.entry.lungs:
            record.model_cautions.append(FOUND_BY_RULES)
        if edited or lost or record.extras != previous.extras or not previous.source:
            scan = self._read(record)
            corrections.requantify(self.folder, scan, record, previous, lungs_are_input=self.lungs_are_input)
            return "quantified again"
        listed = record.model_dump(include={"source", "columns", "row"})
        if listed != previous.model_dump(include=set(listed)):
            write_json(self.folder / records.RECORD, previous.model_dump() | listed)
        return "already mapped"

    def _record(self, previous: Record | None) -> Record:
        """Where the map comes from. Its findings are still empty."""
        entry, trained = self.entry, self.model.trained
        if self.lungs_are_input and previous:  # a correction, which leaves it the same map
            lungs_from = previous.lungs_from or segmenter_digest()
        else:
            lungs_from = content_digest(entry.lungs) if entry.lungs else segmenter_digest()
        listed: dict[str, Any] = {"columns": entry.columns, "row": entry.row}
        if entry.columns is None:
            listed = previous.model_dump(include=set(listed)) if previous else {}
        return Record(
            key=digest(trained.fingerprint, self.model.step, entry.source.content, entry.settings, lungs_from),
            extras=sorted(self.extras.union(previous.extras if previous and not self.overwrite else ())),
            model=trained.fingerprint,
            step=self.model.step,
            labels={},
            synthetic=trained.synthetic,
            quantities=[],
            densities=[],
            source=entry.source,
            lungs_from=lungs_from,
            model_cautions=self.model.cautions,
            **listed,
        )

    def _is_same_map(self, record: Record, previous: Record) -> bool:
        if previous.source:
            return record.key == previous.key
        return previous.key == self.entry.key_of_first_release(record.model, record.step)

    def _read(self, record: Record) -> Scan:
        scan = self.reading.result() if self.reading else scan_of_row(self.entry.image, self.entry.settings)
        if "dicom_seg" in record.extras and not scan.dicom_files:
            raise InputError(f"{self.entry.image} is not DICOM, which a SEG needs. Leave out --dicom-seg.")
        return scan

    def _map(self, record: Record, previous: Record | None, by_hand: set[str], keep_lungs: bool) -> str:
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(self._read, record)
            self.model.load()
            scan = reading.result()
        lungs = finding.find_lungs(scan, self.entry.image, self.folder / LUNGS if keep_lungs else self.entry.lungs)
        wanted = "probabilities" in record.extras
        labels, probabilities = self.model.label(scan, lungs, wanted)
        lobes = self._lobes(scan, previous)
        labelled = Labelled(scan, lungs, labels, self.model.trained.classes, lobes, probabilities if wanted else None)
        if keep_lungs and LUNGS in by_hand:
            record.corrected = [LUNGS]
        write_results(self.folder, labelled, record, previous, [LUNGS] if keep_lungs else [])
        return "mapped"

    def _lobes(self, scan: Scan, previous: Record | None) -> Lobes | None:
        if self.lungs_are_input and previous and previous.lobes and (self.folder / LOBES).exists():
            return Lobes(previous.lobes, corrections.read_values(self.folder / LOBES, scan, previous.lobes))
        masks = read_lobes(self.entry.lungs, scan) if self.entry.lungs else {}
        values = np.zeros(scan.hu.shape, np.uint8)
        for value, mask in enumerate(masks.values(), start=1):
            values[mask] = value
        return Lobes(list(masks), values) if masks else None


def reading_ahead(jobs: Iterable[ScanJob]) -> Iterator[ScanJob]:
    """The same jobs, with each new scan read while the one before it is mapped."""
    with ThreadPoolExecutor(1) as reader:
        waiting = []
        for job in jobs:
            if job.overwrite or not (job.folder / records.RECORD).exists():
                job = replace(job, reading=reader.submit(scan_of_row, job.entry.image, job.entry.settings))
            waiting.append(job)
            if len(waiting) > 1:
                yield waiting.pop(0)
        yield from waiting
