import base64
import os
import shutil
import subprocess

import numpy as np
import pytest
from bs4 import BeautifulSoup

from breastus import api
from common.errors import InputError
from common.evaluation import agreement, calibration, intervals, metrics
from common.files import read_arrays, write_csv, write_json
from common.report import prose
from common.report.page import write_report
from tests.builders import manifest_of, saved
from tests.made_up_runs import RELEASED, made_up_run, noisy

HOSTILE = "<script>alert(1)</script>"


def downloads(page):
    return [
        (tag["download"], base64.b64decode(tag["href"].split(",")[1]).decode()) for tag in page.select("a[download]")
    ]


def page_of(runs, folder):
    return BeautifulSoup(write_report(runs, folder / "report.html").read_text(), "html.parser")


def small_run(folder, patients=8, **options):
    samples = np.arange(patients * 10)
    return made_up_run(folder / "run", noisy(samples % 2, samples // 10, ("clear", "hazy"), 2, 0), **options)


def test_one_patient_gives_no_interval_and_says_why(tmp_path):
    page = page_of(small_run(tmp_path, patients=1), tmp_path)
    assert not page.select("td small") and "fewer than 3 test patients" in page.text
    assert intervals.METHOD in page.text and "bootstrap" not in page.text


def test_a_released_run_keeps_its_intervals_and_their_name(tmp_path):
    shutil.unpack_archive(RELEASED, tmp_path)
    text = page_of(tmp_path / "breast", tmp_path).text
    assert "2,000 resamples" in text and intervals.METHOD not in text
    assert "0.962 (0.888 to 1.000)" in text and "0.583" in text and "(1.000 to 1.000)" not in text


def test_agreement_is_tabled_plotted_and_downloadable(tmp_path):
    pixels = {f"p{extra}": np.array([[80 - extra, extra], [0, 20]]) for extra in (1, 2, 3, 6)}
    run = small_run(tmp_path, figures={"agreement": agreement.summarise(pixels, ("clear", "hazy"))})
    line = prose.headline(run)["Bias in percentage points, hazy"]
    assert line == "3.0 (−0.4 to 6.4), limits of agreement −1.2 to 7.2"
    files = downloads(page_of(run.folder, tmp_path))
    assert {"run-agreement-clear.svg", "run-agreement-hazy.svg"} <= dict(files).keys()
    assert "p6,hazy,20,26,6,synthetic" in dict(files)["run-percentages-hazy.csv"]


def test_a_segmenter_is_reported_by_its_dice(tmp_path):
    run = small_run(tmp_path)
    dice = metrics.summarise_dice(np.array([[[90, 1], [missed, 40]] for missed in range(5)]), run.classes)
    write_json(run.folder / "metrics.json", dice | {"synthetic": True})
    write_csv(run.folder / "predictions.csv", run.predictions[["id", "patient", "fold"]])
    page = page_of(run.folder, tmp_path)
    assert f"Pixel Dice, hazy{400 / 415:.3f} (" in page.text and "AUC" not in page.text


def test_the_threshold_is_printed_with_what_it_reached_and_a_caution(tmp_path):
    table = noisy(np.arange(24) % 2, range(24), ("benign", "malignant"), 2, 0)
    cases = table["truth"] == "malignant", table["p_malignant"], table["patient"], np.arange(24) // 8
    point = calibration.operating_point(*cases, 0.95) | {"set_on": "out-of-fold predictions"}
    run = made_up_run(tmp_path / "run", table, positive=["malignant"], figures={"operating_point": point})
    lines = prose.headline(run)
    assert lines["Threshold for a sensitivity of 0.95"] == f"{point['threshold']:.3g}, set on out-of-fold predictions"
    assert lines["Sensitivity at the other folds' threshold"].startswith(f"{point['sensitivity']:.3f} (")
    assert "too few cancers (12 patients)" in prose.cautions(run)[-1]


def test_only_a_report_is_replaced(tmp_path):
    run, out = small_run(tmp_path, patients=1), tmp_path / "page.html"
    out.write_text("<title>Classification report</title> of my own")
    with pytest.raises(InputError, match="--overwrite"):
        write_report(run.folder, out)
    assert out.read_text().endswith("of my own")
    write_report(run.folder, out, overwrite=True)
    write_report(run.folder, out)
    out.write_text('<h1>Classification report</h1>\n<p class="quiet">Research software, not a medical device. Brackets')
    assert "Each class against the rest" in write_report(run.folder, out).read_text()


def test_the_report_is_self_contained_and_marks_phantoms(lung_run, breast_run, tmp_path):
    page = BeautifulSoup(
        write_report([lung_run.folder, breast_run.folder], tmp_path / "r.html").read_text(), "html.parser"
    )
    links = [tag.get("src") or tag.get("href") for tag in page.select("[src], [href]")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert all("synthetic" in heading.text for heading in page.select("h2"))
    assert len(downloads(page)) >= 20 and all("synthetic" in text for _, text in downloads(page))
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
    texts = [text for _, text in downloads(BeautifulSoup(page, "html.parser"))]
    for path in run.folder.iterdir():
        arrays = read_arrays(path).values() if path.suffix == ".npz" else ()
        texts += [path.read_text(errors="ignore"), *(str(array.tolist()) for array in arrays)]
    assert not any(secret in text for text in texts for secret in ("Quixote", "1947-09"))


def in_browser(page, script, tmp_path):
    """What `script` leaves in the title, once the page has loaded at a phone's width."""
    browser = next(filter(shutil.which, ("chromium", "chromium-browser", "google-chrome")), None)
    if not browser:
        pytest.skip("Chromium is not installed")
    probe = f"<script>onload = () => {{ document.body.style.width = '360px'; document.title = {script} }}</script>"
    (tmp_path / "probe.html").write_text(page.read_text() + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom"
    if os.geteuid() == 0:
        flags += " --no-sandbox"
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(
        [browser, *flags.split(), *offline, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=90
    )
    return BeautifulSoup(done.stdout, "html.parser").title.text


def test_the_report_draws_in_a_browser_and_fits_a_phone(tmp_path):
    page = write_report(small_run(tmp_path), tmp_path / "report.html")
    script = """[[...document.images].every(image => image.naturalWidth > 0), document.body.scrollWidth <= 400,
        [...document.querySelectorAll(".scroll")].every(box => {
            box.scrollLeft = 60;
            return box.querySelector("tbody th").getBoundingClientRect().x > box.getBoundingClientRect().x - 1;
        }), [...document.querySelectorAll(".scroll")].some(box => box.scrollLeft > 0)]"""
    assert in_browser(page, script, tmp_path) == "true,true,true,true"
