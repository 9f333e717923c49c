import pytest
from hypothesis import given
from hypothesis import strategies as st

from breastus.birads import category

SPELLINGS = {
    "4a": ["4A", "4 a", "4-A", "4.a", "4(a)", "IVa", "iv A", "BIRADS4A", "BI‑RADS® 4a", "Category 4A: low suspicion"],
    "3": ["3", "3.0", "3,0", "03", "III", "BR3", "bi_rads_3", "3 - probably benign", "US BI-RADS 3", "３"],
    "4": ["4", "IV", "4 (suspicious)", "4 abnormal"],
    "2": ["2 benign", "BI-RADS: 2", "cat. 2"],
    "6": ["VI", "6"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    assert [text for text in SPELLINGS[name] if category(text) != name] == []


def test_what_is_not_one_category_is_not_guessed():
    texts = ["", "3/4", "3-4", "3 or 4", "II-III", "3 oder IV", "4a/b", "4a-b", "4a or b", "4a bis c", "4d", "3a", "7"]
    texts += ["4.5", "4.1", "45", "-3", "U4", "B3", "ACR 3", "4:00 AM", "4-Mar", "benign"]
    assert [text for text in texts if category(text)] == []


@given(st.text("0123456abciv -.,()", max_size=6))
def test_a_category_is_its_own_spelling(text):
    assert (found := category(text)) is None or category(found) == found
