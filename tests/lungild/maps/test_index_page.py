import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from common.loaders.volumes import write_volume
from lungild import api
from lungild.recipes import LungRecipe
from tests.builders import scan_as_dicom
from tests.lungild.maps.made_up import chest, edit, whole_chest

HOSTILE = "=<i>p#1 $x$"
DOC = Path(__file__).parents[3] / "docs/lung-cohort.md"


@pytest.fixture(scope="module")
def maps(model, tmp_path_factory):
    """Three scans of one patient: "a 1" has no flag, and "z" has most ground glass."""
    folder = tmp_path_factory.mktemp("cohort")
    scan, lungs = whole_chest()
    scan_as_dicom(folder / "a 1", scan)
    write_volume(folder / "a-lungs.nii", lungs, scan.grid)
    hu = scan.hu.copy()
    hu[:, 50:][lungs[:, 50:] > 0] = -500
    write_volume(folder / "z.nii", hu, scan.grid)
    write_volume(folder / "m#2.nii", scan.hu[4:], replace(scan.grid, origins_mm=scan.grid.origins_mm[4:]))
    rows = {"image": ["a 1", "z.nii", "m#2.nii"], "lungs": "a-lungs.nii", "patient": HOSTILE, "visit": [0, 6, 12]}
    pd.DataFrame(rows | {"group": "drug", "fvc": [80, 7, 100], "surgeon": "Lister"}).to_csv(folder / "list.csv")
    assert not api.map_scans(model, folder / "list.csv", folder / "maps", keep="FVC").failures
    return folder / "maps"


def test_the_wide_table_has_a_row_per_scan_and_the_kept_columns(maps):
    scans = pd.read_csv(maps / "scans.csv", index_col="scan")
    assert list(scans)[:9] == "patient visit group fvc thickness_mm kernel maker contrast lung_ml".split()  # noqa: SIM905
    assert scans["flags"].fillna("").tolist() == ["", "truncated thick_slices", "thick_slices"]
    whole = pd.read_csv(maps / "quantities.csv").query("region == 'lung' and `class` == 'ground_glass'")
    assert scans["ground_glass_percent"].tolist() == whole["percent"].tolist() and whole["percent"].max() > 50
    assert "Lister" not in (maps / "scans.csv").read_text() + (maps / "z/map.json").read_text()


def test_zones_are_withheld_for_a_truncated_lung(maps):
    regions = pd.read_csv(maps / "quantities.csv").groupby("scan")["region"].agg(set)
    assert regions["m#2"] == {"lung", "right", "left", "rind", "core"}
    assert regions["z"] >= {"upper", "right_upper", "left_lower"}


def test_flagged_scans_come_first_and_every_link_leads_somewhere(command, maps, tmp_path):
    assert command("lungild", "report", maps, "--out", tmp_path / "cohort.html")[0] == 0
    for page in (maps / "index.html", tmp_path / "cohort.html"):
        soup = BeautifulSoup(page.read_text(), "html.parser")
        assert [link.text for link in soup.select("td.name a")] == ["m#2", "z", "a 1"]
        assert len(soup.select("td img")) == 6 and not soup.select("i") and HOSTILE in soup.text
        links = [page.parent / unquote(link["href"].split("#")[0]) for link in soup.select("a")]
        assert all(link.is_file() for link in links) and {".html", ".csv", ".svg"} == {link.suffix for link in links}
        assert re.search(r"0 to 6:\s+ground glass \+5\d\.\d points", soup.text) and "not comparable" in soup.text
    (tmp_path / "mine.html").write_text("mine")
    assert "--overwrite" in command("lungild", "report", maps, "--out", tmp_path / "mine.html")[2]


def test_the_page_sorts_and_fits_a_phone(maps, tmp_path):
    browser = next(filter(shutil.which, ("chromium", "chromium-browser", "google-chrome")), None)
    if not browser:
        pytest.skip("Chromium is not installed")
    probe = """<script>onload = () => {
      const sorted = text => {
        [...document.querySelectorAll("th button")].find(button => button.textContent.startsWith(text)).click();
        return [...document.querySelectorAll("td.name a")].map(link => link.textContent).join();
      };
      document.body.style.width = "340px";
      onresize();
      const drawn = [...document.images].every(image => image.naturalWidth > 0);
      const fits = document.body.scrollWidth <= 375;
      document.title = JSON.stringify([drawn, fits, ...["Scan", "Scan", "Fvc", "Lung ml"].map(sorted)]);
    }</script>"""
    (tmp_path / "probe.html").write_text((maps / "index.html").read_text() + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += (
        f" --disable-component-update --dump-dom --window-size=500,800{' --no-sandbox' if os.geteuid() == 0 else ''}"
    )
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    line = [browser, *flags.split(), *offline, (tmp_path / "probe.html").as_uri()]
    title = BeautifulSoup(subprocess.run(line, capture_output=True, timeout=90).stdout, "html.parser").title.text
    assert json.loads(title) == [True, True, "a 1,m#2,z", "z,m#2,a 1", "z,a 1,m#2", "z,a 1,m#2"]


def test_the_cohort_page_of_the_docs_runs(command, model, simple_segmenter, tmp_path, monkeypatch):
    """With made-up chests for the export, and thresholds for the built-in model."""
    monkeypatch.setattr(LungRecipe, "BUILTIN", model)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, block in re.findall(r"(?s)```(\w+)\n(.*?)```", DOC.read_text()):
        if language == "csv":
            Path("cohort.csv").write_text(block)
            for index, image in enumerate(pd.read_csv("cohort.csv")["image"]):
                scan_as_dicom(Path(image), chest(ground_glass_rows=2 + 6 * index)[0])
        elif language == "sh":
            for words in map(shlex.split, block.splitlines()):
                if words[1] == "quantify":
                    edit(Path("maps/p01-baseline/labels.nii.gz"), lambda labels: labels.__setitem__(labels == 2, 1))
                status, output, errors = command(*words)
                assert status == 0 and output, errors
        else:
            exec(block, namespace)
    table, scans = pd.read_csv("table.csv", index_col="group"), pd.read_csv("maps/scans.csv", index_col="scan")
    assert scans.loc["p01-baseline", "corrected"] and table["patients"].tolist() == [1, 1]
    assert table.loc["drug", "mean_change"] == pytest.approx(scans.loc["p01-month6", "ground_glass_percent"], abs=0.05)
