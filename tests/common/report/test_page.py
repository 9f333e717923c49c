import base64
import os
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

from breastus import api
from common.report.page import write_report
from lungild.api import map_scans
from tests.builders import manifest_of, saved

HOSTILE = "<script>alert(1)</script>"


def test_the_report_is_self_contained_and_marks_phantoms(lung_run, breast_run, tmp_path):
    page = BeautifulSoup(
        write_report([lung_run.folder, breast_run.folder], tmp_path / "r.html").read_text(), "html.parser"
    )
    links = [tag.get("src") or tag.get("href") for tag in page.select("[src], [href]")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert all("synthetic" in heading.text for heading in page.select("h2"))
    downloads = [base64.b64decode(tag["href"].split(",")[1]).decode() for tag in page.select("a[download]")]
    assert len(downloads) == 20 and all("synthetic" in text for text in downloads)
    for wanted in (f"{lung_run.metrics['f_avg']:.3f}", "in 2 folds by patient", "First-layer kernels", "device"):
        assert wanted in page.text


def test_users_text_stays_text_and_names_stay_out(breast_data, tmp_path):
    table = manifest_of(breast_data)
    table["patient"] = "=" + table["patient"] + HOSTILE
    table["device"] = table["device"] + HOSTILE
    table["label"] = table["label"].map(
        {"invasive": "$x^$", "noninvasive": HOSTILE, "cyst": "=1+1", "fibroadenoma": "_q"}
    )
    table["Patient name"], table["birth_date"] = ["Quixote", "Panza"] * 60, ["1947-09-29", "1950-01-01"] * 60
    run = api.train(saved(table, tmp_path / "data"), tmp_path / "run", settings={"network": "features"})
    page = write_report([run.folder], tmp_path / "run/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "\n=" not in (run.folder / "predictions.csv").read_text().replace(",", "\n")
    assert not any(secret in path.read_bytes() for path in run.folder.iterdir() for secret in (b"Quixote", b"1947-09"))


def in_browser(page, script, tmp_path):
    """What `script` leaves in the title, once the page has loaded at a phone's width."""
    browser = next(filter(shutil.which, ("chromium", "chromium-browser", "google-chrome")), None)
    if not browser:
        pytest.skip("Chromium is not installed")
    probe = f"<script>onload = () => {{ document.body.style.width = '360px'; document.title = {script} }}</script>"
    (tmp_path / "probe.html").write_text(page.read_text() + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(
        [browser, *flags.split(), *offline, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=90
    )
    return BeautifulSoup(done.stdout, "html.parser").title.text


def test_the_report_draws_in_a_browser_and_fits_a_phone(lung_run, tmp_path):
    page = write_report([lung_run.folder], tmp_path / "report.html")
    script = "[[...document.images].every(image => image.naturalWidth > 0), document.body.scrollWidth <= 400]"
    assert in_browser(page, script, tmp_path) == "true,true"


def test_the_viewer_steps_and_toggles(lung_run, lung_data, tmp_path):
    map_scans(lung_run.folder, lung_data / "scans/phantom01.nii.gz", tmp_path / "maps")
    script = """[ct.src, ...["ArrowUp", "m"].map(key => document.dispatchEvent(new KeyboardEvent("keydown", {key})))]
        .slice(0, 1).map(before => [before != ct.src, map.style.visibility, where.textContent.slice(0, 12)])"""
    assert in_browser(tmp_path / "maps/phantom01/viewer.html", script, tmp_path) == "true,hidden,Slice 1 of 3"
