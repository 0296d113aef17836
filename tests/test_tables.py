import csv
import datetime

import openpyxl
import pandas as pd
import pytest

from pigjax.errors import UserError
from pigjax.formats import tables
from pigjax.formats.tables import parse_seconds, read_table, write_csv

CLEAN = "path,label,start_s\na.mp4,NA,1.5\nSüd.mp4,01,3725.25\n"
EXPECTED = [("a.mp4", "NA", 1.5), ("Süd.mp4", "01", 3725.25)]


def read(path):
    rows = read_table(path, ("path", "label"), ("start_s", "stop_s", "group"))
    return [(row["path"], row["label"], row.seconds("start_s")) for row in rows]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="clips.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "sep=;\npath;label;start_s\na.mp4;NA;1,5\nSüd.mp4;01;3725,25\n",
        'Pen 3, "spring\n\n' + CLEAN,
        CLEAN.replace("path,label,start_s", '" Path",LABEL ,Start (s)'),
        CLEAN.replace("1.5", "00:00:01.5").replace("3725.25", "1:02:05.25"),
        CLEAN.replace("\nSüd", "\npath,label,start_s\nSüd"),
        'note,start_s,label,path\n"two\nlines",1.5,NA,a.mp4\n,3725.25,01,Süd.mp4',
    ],
)
def test_text_tables_read_like_the_clean_one(saved, text):
    assert read(saved(text)) == EXPECTED


@pytest.mark.parametrize("time", [datetime.time(1, 2, 5, 250000), datetime.timedelta(0, 3725.25)])
def test_workbook_with_a_title_time_cells_and_a_padded_number(tmp_path, time):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Clips")
    for row in (["Pen 3"], [], ["Path", "Label", "start_s"], EXPECTED[0], ["Süd.mp4", 1, time]):
        sheet.append(row)
    sheet["B5"].number_format = "00"
    path = tmp_path / "clips.XLSX"
    book.save(path)
    assert read(path) == EXPECTED
    assert [row.number for row in read_table(path, ["path"])] == [4, 5]

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UserError, match="several sheets"):
        read(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row with the columns path, label"),
        ("file,label\na,b", "no header row"),
        ("path,label,Label\na,b,c", "row 1: .*more than one column 'label'"),
        ("title\npath,label,start,end\na,b,1,2", "row 2: the column 'start'.*'start_s'"),
        ("path,label,start_s,EndTime\na,b,1,2", "'EndTime'.*'stop_s'"),
        ("path,label,gruop\na,b,1", "'gruop'.*'group'"),
        ("path,label,start_s\na,b,1,5", "row 2: it has 4 cells"),
        ('path,label,start_s,note\na,b,1,"open\nc,d,2,', "row 2: a quote"),
        ("title\n\npath,label,start_s\n\na,b,soon", "row 5: start_s 'soon' is not a time"),
        ('path,label,start_s\na,b,"1,234"', "row 2: .*thousands"),
        ("path;label;start_s\na;b;1,5\na;b;1.234", "row 3: .*thousands"),
    ],
)
def test_mistakes_name_row_and_cause(saved, text, message):
    with pytest.raises(UserError, match=message):
        read(saved(text))


@pytest.mark.parametrize("rows", ["a;b;1,234", "a;b;1.234\na;b;0.5"])
def test_the_table_settles_its_decimal_mark(saved, rows):
    assert read(saved("path;label;start_s\n" + rows))[0][2] == 1.234


def test_files_that_cannot_be_read_say_what_to_do(saved, tmp_path, monkeypatch):
    for path in (
        saved(CLEAN, "cp1252", "western.csv"),
        saved(CLEAN, "utf-16", "wide.csv"),
        saved(CLEAN, name="old.xls"),
        saved(CLEAN, name="renamed.xlsx"),
    ):
        with pytest.raises(UserError, match=f"{path.name}.*Save it as 'CSV UTF-8'"):
            read(path)
    with pytest.raises(UserError, match="cannot be read"):
        read(tmp_path / "absent.csv")
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(UserError, match="limit"):
        read(saved(CLEAN))


@pytest.mark.parametrize(
    "text",
    ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1.2345e3", "1234.5 s", "20:34.5",
     "0:20:34,500", "\uff11234\uff0e5"],
)  # fmt: skip
def test_times(text):
    assert parse_seconds(text) == 1234.5


@pytest.mark.parametrize("text", ["", "nan", "inf", "1:30", "0:75:00", "1,2,3", "5 ms", "1:2:3:4"])
def test_unclear_times_are_refused(text):
    with pytest.raises(ValueError, match="Write seconds"):
        parse_seconds(text)


def test_results_hold_no_formulas_and_read_back(tmp_path):
    names = ["=1+1", "+a", "-b", "@c", "猪"]
    frame = pd.DataFrame(
        {"=score": -0.5, "count": -2, "kind": pd.Categorical(names), "mixed": [-1, *names[:4]]},
        index=pd.Index(names, name="label"),
    )
    path = tmp_path / "result.csv"
    write_csv(frame, path)
    header, *rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
    assert header == ["label", "'=score", "count", "kind", "mixed"]
    assert rows[0] == ["'=1+1", "-0.5", "-2", "'=1+1", "-1"]
    assert [row[0] for row in rows] == ["'=1+1", "'+a", "'-b", "'@c", "猪"]
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row["label"] for row in read_table(path, ["label"])] == names


def test_an_empty_result_keeps_its_header(tmp_path):
    write_csv(pd.DataFrame(columns=["path", "label"]), tmp_path / "result.csv")
    assert (tmp_path / "result.csv").read_bytes() == b"path,label\r\n"
