"""One self-contained HTML page for any set of runs and studies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from common import console
from common.errors import InputError
from common.evaluation import metrics
from common.files import read_arrays, read_json, to_csv, write_text
from common.report import figures, prose, style, tables
from common.runs import Run, find_runs

WORST_PATIENTS = 8


def write_report(runs: Sequence[str | Path], out: str | Path) -> Path:
    """`runs` are run folders, or folders holding runs or studies."""
    paths, out = [Path(path) for path in runs], Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {out}; it must name an .html file.")
    found = {run.folder.resolve(): run for run in find_runs(paths)}
    uses = Counter(folder.name for folder in found)
    # Real data first: a phantom's figures are never the headline.
    ordered = sorted(found.items(), key=lambda own: own[1].info["synthetic"])
    sections = {}
    for folder, run in ordered:
        in_study = (folder.parent / "study.json").exists()
        sections[folder] = _Section("/".join(folder.parts[-2 if in_study or uses[folder.name] > 1 else -1 :]), run)
    studies = sorted({record.resolve() for path in paths for record in path.rglob("study.json")})
    page = style.render(
        "common.report",
        "report.html.jinja",
        summary=_table(tables.summary([(own.name, own.run) for own in sections.values()]), "summary"),
        synthetic=any(run.info["synthetic"] for run in found.values()),
        published=[
            (prose.PAPERS[name], tables.PUBLISHED[name])
            for name in sorted({r.info["application"] for r in found.values()})
        ],
        studies=[_study(record, sections) for record in studies],
        sections=[own.content() for own in console.track(sections.values(), "Drawing", len(sections))],
    )
    write_text(out, page)
    return out


def _table(table: pd.DataFrame, name: str, shown: int | None = None, synthetic: bool = False) -> dict[str, Any]:
    download = style.data_url("text/csv;charset=utf-8", to_csv(table.assign(Data="synthetic") if synthetic else table))
    return {
        "name": name,
        "columns": list(table),
        "rows": table.astype(object)[:shown].to_numpy().tolist(),
        "csv": download,
    }


def _figure(svg: str, name: str, caption: str) -> dict[str, str]:
    return {"name": name, "caption": caption, "svg": style.data_url("image/svg+xml", svg)}


def _png(image: np.ndarray) -> str:
    return style.data_url("image/png", style.encoded(image))


@dataclass(frozen=True)
class _Section:
    name: str
    run: Run

    @cached_property
    def bands(self) -> dict[str, tuple[np.ndarray, float]]:
        """The ROC band and AUC of each class, and first of the headline: malignancy, or the classes' mean."""
        run = self.run
        truth, probabilities, patient = metrics.unpack(run.predictions, run.classes)
        per_class = run.metrics["per_class"]
        bands = {
            name: (figures.roc_band((truth == label, probabilities[:, label], patient)), per_class[name]["auc"])
            for label, name in enumerate(run.classes)
            if per_class[name]["auc"] is not None and not per_class[name]["too_few"]
        }
        if run.metrics["auc"] is None:
            return bands
        if (positive := np.isin(run.classes, run.info["positive_classes"])).any():
            band = figures.roc_band((positive[truth], probabilities[:, positive].sum(axis=1), patient))
            return {"malignancy": (band, run.metrics["auc"])} | (bands if len(run.classes) > 2 else {})
        return {
            "mean of the classes": (np.mean([band for band, _ in bands.values()], axis=0), run.metrics["auc"])
        } | bands

    def content(self) -> dict[str, Any]:
        run, synthetic = self.run, self.run.info["synthetic"]
        pictures = read_arrays(run.folder / "pictures.npz")
        by_id = run.predictions.set_index("id")
        mistakes = []
        for sample, picture in zip(pictures["ids"], pictures["mistakes"], strict=True):
            row = by_id.loc[sample]
            called = max(run.classes, key=lambda name: row[f"p_{name}"])
            caption = f"{row['truth']}, called {called} ({row[f'p_{called}']:.0%}). {sample}, patient {row['patient']}"
            mistakes.append((_png(picture), caption))
        patients = tables.patients(run)
        headline = pd.DataFrame(prose.headline(run).items(), columns=["Measure", "Value"])
        return {
            "name": self.name,
            "synthetic": synthetic,
            "cautions": prose.cautions(run),
            "methods": prose.methods(run),
            "headline": _table(headline, "measures", None, synthetic),
            "per_class": _table(tables.per_class(run), "classes", None, synthetic),
            "data": _table(tables.data(run), "data", None, synthetic),
            "subgroups": _table(tables.subgroups(run), "subgroups", None, synthetic),
            "patients": _table(patients, "patients", WORST_PATIENTS, synthetic),
            "patient_accuracy": patients["Accuracy"].mean(),
            "patients_all_right": (patients["Accuracy"] == 1).mean(),
            "figures": self._figures(),
            "kernels": _png(_kernel_sheet(pictures["kernels"])) if len(pictures["kernels"]) else None,
            "mistakes": mistakes,
            "info": run.info,
        }

    def _figures(self) -> list[dict[str, str]]:
        run, synthetic = self.run, self.run.info["synthetic"]
        truth, probabilities, _ = metrics.unpack(run.predictions, run.classes)
        bins = metrics.reliability(probabilities.argmax(axis=1) == truth, probabilities.max(axis=1))
        drawn = [
            _figure(
                figures.confusion(np.array(run.metrics["confusion"]), run.classes, synthetic),
                "confusion",
                "Confusion matrix: counts, and shares of each true class.",
            ),
            _figure(figures.roc(self.bands, synthetic), "roc", "ROC curves with 95% bands, and their AUC."),
            _figure(
                figures.calibration(bins, synthetic),
                "calibration",
                "Calibration. A dot's area shows its share of the samples.",
            ),
        ]
        if len(run.history):
            folds = {f"fold {fold}": own for fold, own in run.history.groupby("fold", sort=False)}
            loss = figures.curves(folds, ("val_loss", "loss"), "Loss", synthetic)
            drawn.append(
                _figure(loss, "loss", "Validation loss (solid) and training loss (dashed). The dot is the epoch kept.")
            )
            score = figures.curves(folds, ("val_f_avg",), "Validation F_avg", synthetic)
            drawn.append(_figure(score, "validation", "Validation F_avg."))
        return drawn


def _kernel_sheet(kernels: np.ndarray) -> np.ndarray:
    """Sixteen to a row; mid-grey is zero."""
    scaled = 127.5 + 127 * kernels / (np.abs(kernels).max(axis=(1, 2), keepdims=True) + 1e-12)
    tiles = [
        np.pad(cv2.resize(own, (42, 42), interpolation=cv2.INTER_NEAREST), 3, constant_values=255) for own in scaled
    ]
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % 16)
    return np.block([tiles[start : start + 16] for start in range(0, len(tiles), 16)]).astype(np.uint8)


def _study(record: Path, sections: dict[Path, _Section]) -> dict[str, Any]:
    """Its table beside the paper's, and its rows' curves together."""
    study = read_json(record)
    done = [row["row"] for row in study["rows"] if row["status"] != "not run"]
    rows = {name: sections[record.parent / name] for name in done if record.parent / name in sections}
    synthetic, drawn = study["synthetic"], []
    if 0 < len(rows) <= len(style.COLOURS):
        for finding in next(iter(rows.values())).bands:
            bands = {name: own.bands[finding] for name, own in rows.items() if finding in own.bands}
            drawn.append(_figure(figures.roc(bands, synthetic), "roc", f"ROC curves with 95% bands: {finding}."))
        histories = {name: own.run.history for name, own in rows.items() if len(own.run.history)}
        if len(histories) > 1:
            first_folds = {name: own[own["fold"] == own["fold"].iloc[0]] for name, own in histories.items()}
            loss = figures.curves(first_folds, ("val_loss",), "Validation cross-entropy", synthetic)
            drawn.append(_figure(loss, "convergence", "Convergence in the first fold."))
    return study | {
        "table": _table(tables.study(pd.DataFrame(study["rows"])), study["name"]),
        "figures": drawn,
        "paper": prose.PAPERS[study["application"]],
    }
