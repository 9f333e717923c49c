from pathlib import Path

import pandas as pd
import pytest

from common.errors import InputError
from common.loaders.manifests import Manifest


def manifest_of(**columns):
    return Manifest(Path("study"), pd.DataFrame({"patient": ["a", "b"]} | columns))


def test_only_listed_and_named_columns_are_kept():
    manifest = manifest_of(surgeon="Dr X", sex=["F", "M"], scanner_name="GE", seen="4 Jan 2021", device="v1.2.3")
    assert list(manifest.kept()) == ["sex", "device"]
    assert list(manifest.kept(["Scanner name", "seen", "patient"])) == ["sex", "scanner_name", "seen", "device"]
    assert manifest.unused([], ["scanner_name"]) == ["surgeon", "seen"]
    assert manifest.notes == []


@pytest.mark.parametrize(
    "date", ["4 Jan 1951", "1951-01-04", "04/01/51", "4.1.1951", "19510104", "Jan 4, 1951", "1951-01-04 00:00:00"]
)
def test_dates_pass_as_visits_alone(date):
    manifest = manifest_of(age=["45", date], group=["a", date], visit=["1", date])
    assert list(manifest.kept()) == ["visit"]
    assert list(manifest.kept(["age", "group"])) == ["group", "visit"]
    assert len(manifest.notes) == 2 and not any(date in note for note in manifest.notes)


@pytest.mark.parametrize(("age", "kept"), [("045Y", True), ("40-49", True), ("45.3172", True), ("1951", False)])
def test_an_age_is_no_year_of_birth(age, kept):
    assert ("age" in manifest_of(age=age).kept()) == kept


@pytest.mark.parametrize(
    ("name", "cause"),
    [("surgon", "Did you mean 'surgeon'"), ("truth", "Rename"), ("DOB", "birth dates"), ("patient name", "names")],
)
def test_a_column_that_cannot_be_kept_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        manifest_of(surgeon="X", truth="x", dob="1.1.50", patient_name="Y").kept([name])
