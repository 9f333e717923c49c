import pytest
from hypothesis import given
from hypothesis import strategies as st

from breastus.labels import HISTOLOGY, KNOWN, Diagnosis, diagnose, user_vocabulary
from common.errors import InputError


@pytest.mark.parametrize(
    ("label", "pathology", "meaning"),
    [
        ("Invasive Ductal Carcinoma", "", ("invasive", "malignant")),
        ("IDC grade 2", "Malignant", ("invasive", "malignant")),
        ("Invasive carcinoma of no special type (NST), G3", "", ("invasive", "malignant")),
        ("Invasive lobular carcinoma&Ductal carcinoma in situ (DCIS)", "", ("invasive", "malignant")),
        ("Non-invasive ductal carcinoma", "", ("noninvasive", "malignant")),
        ("High-grade DCIS with fibroadenoma", "", ("noninvasive", "malignant")),
        ("carcinoma + DCIS", "", ("", "malignant")),
        (" Cyst", "", ("cyst", "benign")),
        ("cyst and fibroadenoma", "", ("", "benign")),
        ("Fibrocystic change", "", ("", "benign")),
        ("phyllodes tumor", "malignant", ("", "malignant")),
        ("no evidence of invasive carcinoma", "benign", ("", "benign")),
        ("DCIS with microinvasion", "malignant", ("", "malignant")),
    ],
)
def test_a_reports_words(label, pathology, meaning):
    assert diagnose(label, pathology, ()) == Diagnosis(*meaning)


@pytest.mark.parametrize("label", ["IDC?", "IDC or DCIS", "suspected IDC", "benign & malignant", "grade 2", "cyst and"])
def test_an_unsure_label_is_refused(label):
    with pytest.raises(InputError, match="unknown label"):
        diagnose(label, "", ())


@pytest.mark.parametrize(("label", "meant"), [("fibroadenma", "fibroadenoma"), ("cist", "cyst")])
def test_a_misspelling_is_reported_also_beside_a_pathology_column(label, meant):
    with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
        diagnose(label, "benign", ())


@given(st.sampled_from(sorted(KNOWN)), st.sampled_from(["{}", "{}, left breast", "{} (grade II)", "{} NOS"]))
def test_qualifiers_never_change_a_class(spelling, wording):
    histology = diagnose(wording.format(spelling.replace("_", " ").title()), "", ()).histology
    assert histology == (KNOWN[spelling] if KNOWN[spelling] in HISTOLOGY else "")


def test_grades_are_classes_only_where_nothing_else_differs():
    grades = ["IDC grade 1", "IDC grade 2", "IDC grade 3"]
    assert user_vocabulary(grades) == {"idc_grade_1", "idc_grade_2", "idc_grade_3"}
    assert user_vocabulary([*grades, "cyst"]) == set()
