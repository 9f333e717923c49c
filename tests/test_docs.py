import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer

import breastus.cli
import breastus.recipes
import lungild.cli
import lungild.recipes
from common.loaders.scans import read_scan
from common.recipes import changed
from tests.builders import scan_as_dicom

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*blocks(ROOT / "docs/python.md", "python"), {})
    assert (tmp_path / "maps/quantities.csv").exists() and "synthetic" in (tmp_path / "report.html").read_text()


def commands_of_make(words, folder):
    """The commands that a make target calls, as stand-ins for them note down."""
    calls = folder / "calls"
    calls.write_text("")
    for program in ("lungild", "breastus"):
        (folder / ".venv/bin" / program).write_text(f'#!/bin/sh\necho {program} "$@" >> calls\n')
        (folder / ".venv/bin" / program).chmod(0o755)
    subprocess.run(["make", *words], cwd=folder, check=True, capture_output=True, env={"PATH": os.environ["PATH"]})
    return [line.split() for line in calls.read_text().splitlines()]


def test_the_readme_runs(command, lung_data, breast_data, tmp_path, monkeypatch):
    """With phantoms for the user's files, and small networks that train for a few steps from random weights."""
    for name in ("Makefile", "setup.cfg", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    for folder in (".venv/bin", ".uv/bin/uv", "data/phantoms"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / ".venv/installed").touch()
    stand_ins = {
        "my-scans": lung_data,
        "data/BUSBRA": breast_data,
        "image.png": breast_data / "images/phantom001-1.png",
        "docs": ROOT / "docs",
    }
    for name, target in (
        stand_ins | {"data/phantoms/lungild": lung_data, "data/phantoms/breastus": breast_data}
    ).items():
        (tmp_path / name).symlink_to(target)
    scan_as_dicom(tmp_path / "export/patient1", read_scan(lung_data / "scans/phantom01.nii.gz"))
    brief = {"epochs": 1, "epoch_size": 32}
    small = brief | {"input_px": 64, "width": 0.1, "dense_units": 16, "convolutions": 3, "network": "paper"}
    small |= {"weights": "", "partner_weights": "", "outliner": False}
    for known, settings in ((lungild.recipes.RECIPES, brief | {"k": 1}), (breastus.recipes.RECIPES, small)):
        for name, recipe in known.items():
            monkeypatch.setitem(known, name, changed(recipe, settings))
    monkeypatch.setattr("breastus.data.layouts.download_busbra", lambda out, *_, **__: out / "BUSBRA")
    monkeypatch.chdir(tmp_path)

    printed = {}
    for line in "".join(blocks(ROOT / "README.md", "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] not in (["make", "test"], ["make", "test-quick"]):
            for call in commands_of_make(words[1:], tmp_path) if words[0] == "make" else [words]:
                if tuple(call) not in printed or call[1] == "report":  # which has more runs each time
                    status, printed[tuple(call)], errors = command(*call)
                    assert status == 0 and printed[tuple(call)], (line, errors)
    assert (tmp_path / "runs/lesions/example-lesion-sheet.png").exists()
    assert (tmp_path / "runs/report.html").read_text().count("<h2>") == 4
    assert (tmp_path / "runs/maps/patient1/overlay.png").exists() and "invasive" in next(iter(printed.values()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line, comments=True) or [""]
            if program == "make":
                assert subprocess.run(["make", "-n", *words], cwd=ROOT, capture_output=True).returncode == 0, line
            elif cli := {"lungild": lungild.cli, "breastus": breastus.cli}.get(program):
                typer.main.get_command(cli.app).commands[words[0]].make_context(words[0], words[1:])
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_make_passes_paths_as_text(tmp_path):
    stand_in = tmp_path / "lungild"
    stand_in.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    stand_in.chmod(0o755)
    data = 'my $HOME\'s "scans" `x`; y'
    line = ["make", "-s", "-o", "setup", "train-ild", f"BIN={tmp_path}", f"DATA={data}"]
    words = subprocess.run(
        line, cwd=ROOT, capture_output=True, text=True, env={"PATH": os.environ["PATH"]}
    ).stdout.splitlines()
    assert words == ["train", data, "--recipe", "fast", "--out", f"runs/ild-{data}-fast"]
