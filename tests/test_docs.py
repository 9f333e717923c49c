import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer

import breastus.cli
import lungild.cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*blocks(ROOT / "docs/python.md", "python"), {})
    assert (tmp_path / "maps/quantities.csv").exists() and "synthetic" in (tmp_path / "report.html").read_text()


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
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]


def test_make_passes_paths_as_text(tmp_path):
    stand_in = tmp_path / "lungild"
    stand_in.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    stand_in.chmod(0o755)
    data = 'my $HOME\'s "scans" `x`; y'
    line = ["make", "-s", "-o", "setup", "train-ild", f"BIN={tmp_path}", f"DATA={data}"]
    words = subprocess.run(line, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert words == ["train", data, "--recipe", "fast", "--out", f"runs/ild-{data}-fast"]
