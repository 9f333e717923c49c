"""The model against a reader, on the images that the reader rated."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from breastus.validation.ratings import RANKS, UNRATED, Ratings, read_ratings
from common.errors import InputError
from common.evaluation import roc
from common.evaluation.risk import Risks
from common.report.decisions import consequences
from common.report.prose import p_value, stated
from common.runs import Run
from common.significance import paired_tests

MOST_POINTS = 12  # of a score with more values, only the curve is given
BIOPSY_RANK = 4  # BI-RADS recommends a biopsy from this category up
_RATES = ("sensitivity", "specificity")


@dataclass(frozen=True, eq=False)
class Reading:
    """`risks`, `names` and `ranks` hold the rated images only. The tables' figures are `Number`s."""

    run: Run
    ratings: Ratings
    risks: Risks
    names: np.ndarray
    ranks: np.ndarray

    @classmethod
    def of(cls, run: Run, column: str, scale: str | None = None) -> Reading:
        if not run.info["positive_classes"]:
            raise InputError(f"{run.folder} gives no risk of malignancy to compare. A run with --task malignancy does.")
        ratings = read_ratings(run, column, scale)
        rated = np.isfinite(ratings.ranks)
        risks = Risks.of(run).where(rated)
        if not risks.has_both_sides:
            raise InputError(
                f"the column {ratings.column} rates {risks.positive.sum()} tested images with cancer and "
                f"{(~risks.positive).sum()} without. A comparison needs both."
            )
        return cls(run, ratings, risks, ratings.names.to_numpy(str)[rated], ratings.ranks[rated])

    @property
    def has_subcategories(self) -> bool:
        return bool(np.isin(self.names, ("4a", "4b", "4c")).any())

    @property
    def plain_among_subcategories(self) -> int:
        return int((self.names == "4").sum()) if self.has_subcategories else 0

    @cached_property
    def aucs(self) -> pd.DataFrame:
        """The paired test. A second row, where plain 4s had to be placed, shows the result without that."""
        risks, readers = self.risks, {self.ratings.column: self.ranks}
        if self.plain_among_subcategories:
            readers[f"{self.ratings.column}, with 4a to 4c as 4"] = np.floor(self.ranks)
        model, rows = roc.auc(risks.positive, risks.risk, risks.patient), []
        for name, ranks in readers.items():
            reader = roc.auc(risks.positive, ranks, risks.patient)
            tests = paired_tests({name: (risks.positive, risks.risk, ranks)}, risks.patient, resample=False).iloc[0]
            rows.append(
                {"Reader": name, "Images": len(ranks), "Patients": int(risks.patient.max() + 1)}
                | {"Model AUC": stated(model.value, model.interval)}
                | {"Reader AUC": stated(reader.value, reader.interval)}
                | {"Difference": stated(model.value - reader.value), "p": p_value(tests["p"])}
                | {"DeLong p": p_value(tests["p_delong"])}
            )
        return pd.DataFrame(rows)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Each rating's images, and the reader's point on the ROC curve if it and all above it count as positive."""
        levels, rows = np.unique(self.ranks), []
        for rank in levels if len(levels) <= MOST_POINTS else ():
            rated, rates = self.ranks == rank, self.risks.rates(self.ranks >= rank)
            row = {"Rating": " or ".join(sorted(set(self.names[rated]), reverse=True)), "Images": int(rated.sum())}
            row["With cancer"] = int(self.risks.positive[rated].sum())
            rows.append(row | {key.capitalize(): stated(rates[key], rates["intervals"][key]) for key in _RATES})
        return pd.DataFrame(rows, columns=["Rating", "Images", "With cancer", "Sensitivity", "Specificity"])

    @cached_property
    def biopsies(self) -> pd.DataFrame:
        """What each rule for a biopsy would do. All rows count the same images."""
        judged = self.risks.has_threshold if self.risks.has_threshold.any() else np.ones(len(self.ranks), bool)
        risks, ranks = self.risks.where(judged), self.ranks[judged]
        advised = ranks >= BIOPSY_RANK
        rules = {"Reader: 4 or above": risks.rates(advised)} if self.ratings.is_birads else {}
        if risks.has_threshold.any():
            rules["Model: at its threshold"] = risks.rates_at_operating_point()
            for name, highest in self._downgrades().items():
                risk = np.select([~advised, ranks > highest], [-np.inf, np.inf], risks.risk)
                rules[name] = replace(risks, risk=risk).rates_at_operating_point()
        rows = [
            {"Biopsy if": name, "Biopsies": int(rates["counts"][:, 1].sum())} | consequences(self.run, rates, _RATES)
            for name, rates in rules.items()
        ]
        return pd.DataFrame(rows)

    def _downgrades(self) -> dict[str, float]:
        """Rules in which the model may call off a biopsy, each with the highest rank at which it may."""
        if not self.ratings.is_birads:
            return {}
        rules = {"Reader, but 4a only if the model agrees": RANKS["4a"]} if "4a" in self.names else {}
        return rules | {"Reader, but any 4 only if the model agrees": RANKS["4c"]}

    def trade_off(self) -> str:
        """The last rule against the reader alone, in words; empty where there is none."""
        if not (self.ratings.is_birads and self.risks.has_threshold.any()):
            return ""
        alone, helped = self.biopsies.iloc[0], self.biopsies.iloc[-1]
        avoided, missed = (helped[key] - alone[key] for key in ("Biopsies avoided", "Cancers missed"))
        return (
            f"Against the reader alone, the last rule avoids {avoided:,} more biopsies and misses "
            f"{missed:,} more cancers."
        )

    def notes(self) -> list[str]:
        """What a reader of the tables must know."""
        ratings, positive = self.ratings, self.run.scored["truth"].isin(self.run.info["positive_classes"])
        scale = "BI-RADS categories" if ratings.is_birads else "scores that rise with suspicion"
        notes = [f"The column {ratings.column} is read as {scale}."]
        for name, reason in UNRATED.items():
            if (left_out := (ratings.names == name) & np.isnan(ratings.ranks)).any():
                count, cancers = left_out.sum(), positive[left_out].sum()
                notes.append(f"Left out for both: {count:,} of the images {reason}, {cancers:,} with cancer.")
        if plain := self.plain_among_subcategories:
            notes.append(f"A plain 4 ({plain:,} of the images) is ranked with 4b. The second row merges all 4s.")
        if len(self.ranks) > self.risks.patient.max() + 1:
            notes.append("Counts are of images, so a lesion with several views counts several times.")
        if self.aucs["Reader AUC"][0].value < 0.5:
            notes.append("The reader’s AUC is under 0.5. Check that higher values mean more suspicion.")
        return notes
