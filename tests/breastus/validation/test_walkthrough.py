import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import roc_auc_score

from breastus.phantom import write_phantoms
from common.runs import Run
from tests.common.report.test_page import downloads
from tests.test_docs import ROOT, blocks

PAGE = ROOT / "docs/breast-validation.md"


def test_the_page_leads_from_an_export_to_the_tables(command, breast_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifest = write_phantoms("export", patients=16, seed=7) / "manifest.csv"
    table = pd.read_csv(manifest)
    added = {"birads": ["5", "4A", "4a", "2", "3"], "second_reader": [90, 40, 5], "age": np.repeat(range(40, 56), 2)}
    table = table.assign(**{name: np.resize(values, 32) for name, values in added.items()})
    table.loc[30:, "label"] = "lipoma"
    assert set(blocks(PAGE, "csv")[0].split()[0].split(",")) <= set(table)
    table.assign(pathology=np.where(table["label"] == "lipoma", "benign", "")).to_csv(manifest, index=False)
    (tmp_path / "builtin").symlink_to(breast_run.folder)  # a model that knows phantoms
    # It must answer for them all. Whether so small a model finds one or two unfamiliar depends on the processor.
    monkeypatch.setattr("breastus.classifier.novelty.strangeness", lambda _, features: np.zeros(len(features)))

    for line in blocks(PAGE, "sh")[0].splitlines():
        status, output, errors = command(*shlex.split(line))
        assert status == 0 and output, (line, errors)

    files = dict(downloads(BeautifulSoup((tmp_path / "validation.html").read_text(), "html.parser")))
    assert set(re.findall(r"validation-[\w-]+\.(?:csv|svg)", PAGE.read_text())) <= set(files)
    flow, cohort, aucs = (
        pd.read_csv(io.StringIO(files[f"validation-{n}.csv"])) for n in ("flow", "cohort", "reader-auc")
    )
    assert flow["Rows"][:2].tolist() == [32, 0] and flow["Images"].dropna().tolist() == [2, 30, 30]
    assert cohort.query("Characteristic == 'birads'")["Value"].tolist() == ["2", "3", "5", "4a"]
    assert cohort.query("Characteristic == 'age'")["All"].item() == 47
    cancer = table["label"][:30].str.contains("invasive")
    assert aucs["Reader AUC"][0] == pytest.approx(roc_auc_score(cancer, np.resize([5, 4, 4, 2, 3], 30)))
    assert aucs["Model AUC"][0] == pytest.approx(Run.open("runs/validation").metrics["auc"])
    assert "Calibration patients" in (tmp_path / "calibrated.html").read_text()
