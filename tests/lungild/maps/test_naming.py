import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from lungild import api
from lungild.maps.listing import Entry, list_scans
from lungild.maps.naming import names_of
from lungild.maps.records import Record, Source
from tests.lungild.maps.made_up import saved_chest


def entry(path, series=""):
    return Entry(Path("/absent/export") / path, {"series": series}, None)


def record_of(scan):
    source = Source(content="", place=scan.place, route=[], settings=scan.settings)
    return Record.model_construct(source=source)


@pytest.mark.parametrize(
    ("scans", "names"),
    [
        ([entry("p1/ct"), entry("p2/scan.nii.gz")], ["ct", "scan"]),
        ([entry("p1/ct"), entry("p2/CT"), entry("p3/x.mha")], ["p1-ct", "p2-CT", "x"]),
        ([entry("a/v1/ct"), entry("b/v1/ct")], ["a-v1-ct", "b-v1-ct"]),
        ([entry("p1", "2"), entry("p1", "3:1"), entry("p2", "2")], ["p1-series-2", "p1-series-3_1", "p2"]),
        ([entry("p1/index.html")], ["p1-index.html"]),
    ],
)
def test_names_are_as_short_as_tells_them_apart(scans, names):
    assert names_of(scans, {}, ["index.html"]) == names


SCANS = [entry(f"{folder}/{name}") for folder in ("a", "A", "b/a", "b-a") for name in ("ct", "ct.nii", "a-ct")]
SCANS += [entry("s/ct", series) for series in "12"]


@given(st.lists(st.lists(st.sampled_from(SCANS), min_size=1, unique_by=id), max_size=5))
def test_a_scan_has_one_name_and_a_name_one_scan_whatever_the_calls(calls):
    records, given_names = {}, {}
    for scans in calls:
        for scan, name in zip(scans, names_of(scans, records, ()), strict=True):
            assert given_names.setdefault(id(scan), name) == name and "absent" not in name
            records[name] = record_of(scan)
    assert len({name.casefold() for name in given_names.values()}) == len(given_names)


def test_a_scan_keeps_its_name_among_others_and_after_a_move(model, simple_segmenter, tmp_path):
    first, second = (saved_chest(tmp_path / f"export/p{n}/ct.nii", ground_glass_rows=n) for n in (1, 2))
    api.map_scans(model, first, tmp_path / "maps")
    assert api.map_scans(model, [first, second], tmp_path / "maps").scans["scan"].tolist() == ["ct", "p2-ct"]
    moved = shutil.move(tmp_path / "export", tmp_path / "moved")
    cohort = api.map_scans(model, moved / "p2/ct.nii", tmp_path / "maps")
    assert cohort.scans["scan"].tolist() == ["ct", "p2-ct"] and not cohort.failures


def test_a_scan_given_twice_is_one_scan_unless_the_rows_disagree(tmp_path):
    (tmp_path / "ct").mkdir()
    assert len(list_scans([tmp_path / "ct", tmp_path / "ct/../ct"], None, "", ()).entries) == 1
    (tmp_path / "list.csv").write_text("image,patient\nct,p1\nct,p2\n")
    with pytest.raises(InputError, match="listed twice"):
        list_scans([tmp_path / "list.csv"], None, "", ())
