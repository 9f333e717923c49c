"""One run's section of the report."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from common.evaluation import metrics, roc
from common.report import cases, decisions, figures, pictures, prose, subgroups, tables
from common.report.blocks import Chapter, Part, Plot, Table
from common.report.methods import methods
from common.runs import Run

WORST_PATIENTS = 8
AGREEMENT = (
    "Each class’s share of a patient’s labelled pixels, predicted minus labelled, in percentage points. The bias is "
    "the mean over patients (solid in the plots, with its interval shaded). The limits of agreement lie 1.96 standard "
    "deviations from it (dashed)."
)


@dataclass(frozen=True)
class Section:
    name: str
    run: Run

    @property
    def synthetic(self) -> bool:
        return self.run.info["synthetic"]

    @cached_property
    def bands(self) -> dict[str, tuple[np.ndarray, float]]:
        """The ROC band and AUC of each class, and first of the headline: the finding, or the classes' mean."""
        run = self.run
        truth, probabilities, patient = metrics.unpack(run.scored, run.classes)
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
            return {run.recipe.FINDING.name: (band, run.metrics["auc"])} | (bands if len(run.classes) > 2 else {})
        mean_band = np.mean([band for band, _ in bands.values()], axis=0)
        return {"mean of the classes": (mean_band, run.metrics["auc"])} | bands

    def chapter(self) -> Chapter:
        info = self.run.info
        versions = ", ".join(f"{name} {version}" for name, version in info["versions"].items())
        footnote = f"{info['device']}; {info['precision']}; {versions}; data fingerprint {info['fingerprint'][:12]}."
        return Chapter(self.name, self.name, self._parts(), self.synthetic, prose.cautions(self.run), footnote)

    def _parts(self) -> list[Part]:
        run = self.run
        measures = pd.DataFrame(prose.measures(run).items(), columns=["Measure", "Value"])
        results = Part("Results", tables=[Table("measures", measures)])
        if "per_class" not in run.metrics:
            return [Part("Methods", [methods(run)]), results, *self._agreement(), *self._training()]
        text = methods(run)
        if "interval_method" not in run.metrics:
            text += " Intervals that the run did not store were computed for this page, by a jackknife over patients."
        return [
            Part("Methods", [text]),
            results,
            cases.flow(run),
            cases.cohort(run),
            self._classes(),
            *decisions.parts(run),
            *(pkgutil.resolve_name(run.recipe.REPORT_PARTS)(run) if run.recipe.REPORT_PARTS else []),
            *self._agreement(),
            *self._subgroups(),
            self._patients(),
            *pictures.mistakes(run),
            *self._training(),
            *pictures.kernels(run),
        ]

    def _classes(self) -> Part:
        run = self.run
        truth, probabilities, _ = metrics.unpack(run.scored, run.classes)
        confusion = figures.confusion(np.array(run.metrics["confusion"]), run.classes, self.synthetic)
        plots = [Plot("confusion", confusion, "Confusion matrix: counts, and shares of each true class.")]
        if self.bands:
            caption = "ROC curves and their AUC, with pointwise 95% bands where there are enough patients."
            plots.append(Plot("roc", figures.roc(self.bands, self.synthetic), caption))
        bins = metrics.reliability(probabilities.argmax(axis=1) == truth, probabilities.max(axis=1))
        caption = f"Calibration of the likeliest class. A dot’s area shows its share of the {run.sample_noun}."
        plots.append(Plot("calibration", figures.calibration(bins, self.synthetic), caption))
        table = Table("classes", tables.per_class(run))
        return Part("Each class against the rest", [prose.commonest_confusion(run)], [table], plots)

    def _agreement(self) -> list[Part]:
        if not self.run.metrics.get("agreement"):
            return []
        percentages = tables.percentages(self.run)
        plots = [
            Plot(
                f"agreement-{name}",
                figures.bland_altman(errors, name, self.synthetic),
                f"Bland–Altman plot of {name}, a dot per patient.",
                Table(f"percentages-{name}", percentages[percentages["Class"] == name]),
            )
            for name, errors in self.run.metrics["agreement"].items()
        ]
        return [Part("Agreement of percentages", [AGREEMENT], [Table("agreement", tables.agreement(self.run))], plots)]

    def _subgroups(self) -> list[Part]:
        table = subgroups.table(self.run)
        if table.empty:
            return []
        caption = "A dash is a measure for which the subgroup has too few patients of some class."
        if "Sensitivity" in table:
            caption += " Sensitivity and specificity are at the stored threshold, as in the table of thresholds."
        return [Part("Subgroups", tables=[Table("subgroups", table, caption, naming_columns=2)])]

    def _patients(self) -> Part:
        table = tables.patients(self.run)
        text = (
            f"Mean accuracy over patients is {table['Accuracy'].mean():.3f}, and {(table['Accuracy'] == 1).mean():.0%} "
            f"of them had all their {self.run.sample_noun} right. The worst are shown; the CSV has all."
        )
        return Part("Patients", [text], [Table("patients", table, shown_rows=WORST_PATIENTS)])

    def _training(self) -> list[Part]:
        history = self.run.history
        if history.empty:
            return []
        folds = {f"fold {fold}": epochs for fold, epochs in history.groupby("fold", sort=False)}
        loss = figures.curves(folds, ("val_loss", "loss"), "Loss", self.synthetic)
        plots = [Plot("loss", loss, "Validation loss (solid) and training loss (dashed). The dot is the epoch kept.")]
        score = "F_avg" if "per_class" in self.run.metrics else "mean Dice"
        for column, label in (("val_f_avg", f"Validation {score}"), ("val_dice", "Validation Dice")):
            if column in history:
                plots.append(Plot(column, figures.curves(folds, (column,), label, self.synthetic), f"{label}."))
        return [Part("Training", plots=plots)]
