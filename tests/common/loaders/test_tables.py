import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from common import files
from common.errors import InputError
from common.loaders.limits import LIMITS
from common.loaders.manifests import open_manifest
from common.loaders.tables import number, read_table

ROWS = [{"patient": "007", "label": "Müller"}, {"patient": "7", "label": "cyst"}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("patient,label\n007,Müller\n7,cyst\n", "utf-8"),
        ("patient;label\r\n007;Müller\r\n7;cyst\r\n", "utf-8-sig"),
        ("patient,label\r007,Müller\r7,cyst", "cp1252"),
        ("patient\tlabel\n007\tMüller\n7\tcyst\n", "utf-16"),
        ("Export, March\n\n Patient ;LABEL\n007 ; Müller\n;\n\n7;cyst\n", "utf-8"),
        ("sep=;\npatient;label\n007;Müller\n7;cyst\n", "utf-8"),
        ("patient,label\n007,Müller,\n7,cyst,\n", "utf-8"),
        ("patient,label\n007\0,\u200bMüller\n7\xa0,cyst\n", "utf-8"),
        (",patient,label\n0,007,Müller\n1,7,cyst\n", "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "t.csv", ["patient", "label"]).to_dict("records") == ROWS


def test_ids_stay_text_and_rows_keep_their_numbers(tmp_path):
    ids = ["007", "7", "NA", "12E3", "1.10", "1.1"]
    (tmp_path / "t.csv").write_text("title\npatient\n\n" + "\n".join(ids))
    table = read_table(tmp_path / "t.csv", ["patient"])
    assert table["patient"].to_dict() == dict(enumerate(ids, start=4))


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Lesions"], ["Patient", "Label"], [7, "a"], [None, "b"], [8, "c"]):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    sheet.merge_cells("A3:A4")
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ["patient", "label"])["patient"].tolist() == ["007", "007", "8"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("patient,label,Label\n1,a,b\n", "two columns named 'label'"),
        ("patient,label\n1,0,5\n", "row 2: more cells"),
        ("patient,lable\n1,a\n", "no column named label"),
        ("patient,label\n", "no rows"),
        ('patient,label\n1,"a\n2,b\n', "quote"),
        ("", "empty"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t.csv", ["patient", "label"])


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "rows", 5)
    (tmp_path / "t.csv").write_text("patient\n" + "1\n" * 9)
    with pytest.raises(InputError, match="limit is 5"):
        read_table(tmp_path / "t.csv")


def test_numbers():
    assert [number(text, "x") for text in ("0,7", "0.676", "−1000", "1 024")] == [0.7, 0.676, -1000, 1024]
    assert number("1,250", "x", may_be_thousands=False) == 1.25
    for text in ("-1,024", "nan", "", "wide"):
        with pytest.raises(InputError, match="x is"):
            number(text, "x")


@pytest.mark.parametrize("written", [r"scans\A.png", "SCANS/a.PNG", r"C:\Users\me\study\scans\A.png", r".\scans\A.png"])
def test_paths_from_windows_find_their_file(tmp_path, written):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/A.png").touch()
    (tmp_path / "Manifest.CSV").write_text(f"patient,image\nP1,{written}\np1,x\n")
    manifest = open_manifest(tmp_path, ["patient", "image"])
    assert manifest.file(manifest.rows.iloc[0].to_dict(), "image") == tmp_path / "scans/A.png"
    assert manifest.rows["patient"].tolist() == ["P1", "P1"]


@given(st.lists(st.text("=+-@'\",; aé1\t", min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_written_text_is_never_a_formula_and_reads_back_whole(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    files.write_csv(path, pd.DataFrame({"text": texts, "number": -1.5}))
    cells = list(csv.reader(io.StringIO(path.read_text())))[1:]
    assert all(text[0] not in "=+-@\t" and value == "-1.5" for text, value in cells)
    assert files.read_csv(path)["text"].tolist() == texts
