"""One run's part of the report, as the values that the template shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd

from common.evaluation import metrics, roc
from common.files import read_arrays, to_csv
from common.report import figures, prose, style, subgroups, tables
from common.report.methods import methods
from common.runs import Run

WORST_PATIENTS = 8
KERNELS_A_ROW = 16


def shown_table(table: pd.DataFrame, name: str, *, rows: int | None = None, synthetic: bool = False) -> dict[str, Any]:
    """The first `rows` for the page, and all of them as a download."""
    download = table.assign(Data="synthetic") if synthetic else table
    return {
        "name": name,
        "columns": list(table),
        "rows": table.astype(object)[:rows].to_numpy().tolist(),
        "csv": style.data_url("text/csv;charset=utf-8", to_csv(download)),
    }


def shown_figure(svg: str, name: str, caption: str) -> dict[str, str]:
    return {"name": name, "caption": caption, "svg": style.data_url("image/svg+xml", svg)}


@dataclass(frozen=True)
class Section:
    name: str
    run: Run

    @property
    def synthetic(self) -> bool:
        return self.run.info["synthetic"]

    @cached_property
    def bands(self) -> dict[str, tuple[np.ndarray, float]]:
        """The ROC band and AUC of each class, and first of the headline: malignancy, or the classes' mean."""
        run = self.run
        truth, probabilities, patient = metrics.unpack(run.predictions, run.classes)
        per_class = run.metrics["per_class"]
        bands = {
            name: (roc.band(truth == label, probabilities[:, label], patient), per_class[name]["auc"])
            for label, name in enumerate(run.classes)
            if per_class[name]["auc"] is not None and not per_class[name]["too_few"]
        }
        if run.metrics["auc"] is None:
            return bands
        if (positive := np.isin(run.classes, run.info["positive_classes"])).any():
            band = roc.band(positive[truth], probabilities[:, positive].sum(axis=1), patient)
            return {"malignancy": (band, run.metrics["auc"])} | (bands if len(run.classes) > 2 else {})
        mean_band = np.mean([band for band, _ in bands.values()], axis=0)
        return {"mean of the classes": (mean_band, run.metrics["auc"])} | bands

    def content(self) -> dict[str, Any]:
        run = self.run
        headline = pd.DataFrame(prose.headline(run).items(), columns=["Measure", "Value"])
        classifies = "per_class" in run.metrics
        return {
            "name": self.name,
            "synthetic": self.synthetic,
            "cautions": prose.cautions(run),
            "methods": methods(run),
            "headline": self._table(headline, "measures"),
            "classification": self._classification() if classifies else None,
            "agreement": self._agreement() if run.metrics.get("agreement") else None,
            "figures": [*(self._classification_figures() if classifies else []), *self._training_figures()],
            "stored_bootstrap": classifies and "interval_method" not in run.metrics,
            "info": run.info,
        }

    def _table(self, table: pd.DataFrame, name: str, rows: int | None = None) -> dict[str, Any]:
        return shown_table(table, name, rows=rows, synthetic=self.synthetic)

    def _classification(self) -> dict[str, Any]:
        run = self.run
        pictures = read_arrays(run.folder / "pictures.npz")
        by_id = run.predictions.set_index("id")
        mistakes = []
        for sample, picture in zip(pictures["ids"], pictures["mistakes"], strict=True):
            row = by_id.loc[sample]
            called = max(run.classes, key=lambda name: row[f"p_{name}"])
            caption = f"{row['truth']}, called {called} ({row[f'p_{called}']:.0%}). {sample}, patient {row['patient']}"
            mistakes.append((_png(picture), caption))
        patients = tables.patients(run)
        return {
            "per_class": self._table(tables.per_class(run), "classes"),
            "data": self._table(tables.data(run), "data"),
            "subgroups": self._table(subgroups.table(run), "subgroups"),
            "patients": self._table(patients, "patients", WORST_PATIENTS),
            "patient_accuracy": patients["Accuracy"].mean(),
            "patients_all_right": (patients["Accuracy"] == 1).mean(),
            "kernels": _png(_kernel_sheet(pictures["kernels"])) if len(pictures["kernels"]) else None,
            "mistakes": mistakes,
        }

    def _agreement(self) -> dict[str, Any]:
        return {
            "table": self._table(tables.agreement(self.run), "agreement"),
            "percentages": self._table(tables.percentages(self.run), "percentages", rows=0),
            "figures": [
                shown_figure(
                    figures.bland_altman(errors, name, self.synthetic),
                    "agreement",
                    f"Bland–Altman plot of {name}, a dot per patient.",
                )
                for name, errors in self.run.metrics["agreement"].items()
            ],
        }

    def _classification_figures(self) -> list[dict[str, str]]:
        run = self.run
        truth, probabilities, _ = metrics.unpack(run.predictions, run.classes)
        bins = metrics.reliability(probabilities.argmax(axis=1) == truth, probabilities.max(axis=1))
        confusion = figures.confusion(np.array(run.metrics["confusion"]), run.classes, self.synthetic)
        drawn = [shown_figure(confusion, "confusion", "Confusion matrix: counts, and shares of each true class.")]
        if self.bands:
            caption = "ROC curves and their AUC, with pointwise 95% bands where there are enough patients."
            drawn.append(shown_figure(figures.roc(self.bands, self.synthetic), "roc", caption))
        caption = "Calibration. A dot's area shows its share of the samples."
        return [*drawn, shown_figure(figures.calibration(bins, self.synthetic), "calibration", caption)]

    def _training_figures(self) -> list[dict[str, str]]:
        history = self.run.history
        if history.empty:
            return []
        folds = {f"fold {fold}": epochs for fold, epochs in history.groupby("fold", sort=False)}
        loss = figures.curves(folds, ("val_loss", "loss"), "Loss", self.synthetic)
        caption = "Validation loss (solid) and training loss (dashed). The dot is the epoch kept."
        drawn = [shown_figure(loss, "loss", caption)]
        for column, label in (("val_f_avg", "Validation F_avg"), ("val_dice", "Validation Dice")):
            if column in history:
                score = figures.curves(folds, (column,), label, self.synthetic)
                drawn.append(shown_figure(score, "validation", f"{label}."))
        return drawn


def _png(image: np.ndarray) -> str:
    return style.data_url("image/png", style.encoded(image))


def _kernel_sheet(kernels: np.ndarray) -> np.ndarray:
    """The kernels as tiles, in which mid-grey is zero."""
    scaled = 127.5 + 127 * kernels / (np.abs(kernels).max(axis=(1, 2), keepdims=True) + 1e-12)
    enlarged = [cv2.resize(kernel, (42, 42), interpolation=cv2.INTER_NEAREST) for kernel in scaled]
    tiles = [np.pad(kernel, 3, constant_values=255) for kernel in enlarged]
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % KERNELS_A_ROW)
    rows = [tiles[start : start + KERNELS_A_ROW] for start in range(0, len(tiles), KERNELS_A_ROW)]
    return np.block(rows).astype(np.uint8)
