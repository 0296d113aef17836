"""Tables as people and spreadsheets save them, and result tables that are safe to open in one."""

import contextlib
import csv
import datetime
import difflib
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pigjax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 64 * 2**20  # About a million rows of text. A workbook counts at its unpacked size.
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOKS, *_OTHER_WORKBOOKS)

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 1000
_HOW_TO_SAVE = "Save it as 'CSV UTF-8' or as .xlsx."
# How headers begin that probably mean a column, though they are not its name.
_LOOKALIKES = {
    "start_s": ("start", "begin", "onset", "from"),
    "stop_s": ("stop", "end", "finish", "offset"),
    "start_time": ("start", "begin", "date", "time"),
    "split": ("split", "subset", "partition"),
}
_FORMULA = r"\s*[=+\-@]"
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?!\1)(?:[.,]\d+)?")
_DECIMAL_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")

_Records = Iterable[tuple[int, list[str]]]  # Each row's number and cells.
_Sheet = tuple[list[list[str]], _Records, str]  # Above the header, from it on, and any delimiter.


class NoHeaderError(UserError):
    """The table is not of the kind that was asked for."""


@dataclass(frozen=True)
class Row:
    """The wanted cells of one row as trimmed text. An optional column that is absent has no key."""

    path: Path
    number: int  # As a spreadsheet shows it.
    cells: dict[str, str]
    decimal_mark: str = "."  # The table's; empty when its numbers disagree.

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.path}, row {self.number}: {cause}")

    def seconds(self, column: str) -> float:
        try:
            return parse_seconds(self[column], self.decimal_mark)
        except ValueError as error:
            raise self.error(f"{column} {error}") from None

    def quantity(self, column: str) -> float:
        try:
            return _parse_number(self[column], self.decimal_mark, "a number")
        except ValueError as error:
            raise self.error(f"{column} {self[column]!r} {error}.") from None


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """Reads the filled rows below the first row that names all the required columns."""
    return read_sheet(path, required, optional)[1]


def read_sheet(
    path: Path, required: Sequence[str], optional: Sequence[str], *, exact: bool = False
) -> tuple[list[list[str]], list[Row]]:
    """Also the cells above the header. A program's columns are `exact`, and never misspelt."""
    wanted = [*required, *optional]
    try:
        check_size(path, path.stat().st_size)
        read = _read_workbook if path.suffix.lower() in _WORKBOOKS else _read_text
        above, ((header_number, header), *body), delimiter = read(path, required)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None

    columns = _find_columns(Row(path, header_number, {}), header, wanted, exact)
    rows = {}
    for number, record in body:
        if delimiter and any(record[len(header) :]):
            raise Row(path, number, {}).error(
                f"it has {len(record)} cells and the header has {len(header)}. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        # Tables that were joined end to end repeat their header.
        if any(record) and record != header:
            record += [""] * (len(header) - len(record))
            rows[number] = {name: _unescape(record[index]) for name, index in columns.items()}
    mark = _decimal_mark((text for cells in rows.values() for text in cells.values()), delimiter)
    return above, [Row(path, number, cells, mark) for number, cells in rows.items()]


def parse_seconds(text: str, decimal_mark: str = ".") -> float:
    """Reads 75.5, 75,5 s, 0:01:15.5 or 1:15.5. The mark settles only the likes of 1,234."""
    advice = "Write seconds, as 75.5, or hours:minutes:seconds, as 0:01:15.5."
    number = re.sub(r"\s*(s|secs?|seconds?)$", "", _plain(text))
    if clock := _CLOCK.fullmatch(number):
        hours, minutes, seconds = clock.groups()
        if hours is None and seconds.isdigit():
            raise ValueError(f"{text!r} could be minutes:seconds or hours:minutes. {advice}")
        whole_minutes = int(hours or 0) * 60 + int(minutes)
        # Rounded so that a time has one value, however it is written.
        return round(whole_minutes * 60 + float(seconds.replace(",", ".")), 9)
    try:
        return _parse_number(number, decimal_mark, "a time")
    except ValueError as error:
        raise ValueError(f"{text!r} {error}. {advice}") from None


def _parse_number(text: str, decimal_mark: str, kind: str) -> float:
    number = _plain(text)
    if unclear := _DECIMAL_OR_THOUSANDS.fullmatch(number):
        if unclear[1] != decimal_mark:
            raise ValueError("could have a decimal or a thousands mark")
    elif grouped := _GROUPED_DIGITS.fullmatch(number):
        number = number.replace(grouped[1], "")
    with contextlib.suppress(ValueError):
        if math.isfinite(value := float(number.replace(",", "."))):
            return value
    raise ValueError(f"is not {kind}")


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    with open_csv(path, text := as_csv(frame)) as stream:
        stream.write(text)


def open_csv(path: Path, sample: str) -> TextIO:
    """For writing. The sample has every character that will be written."""
    # Excel needs a byte-order mark to read UTF-8; plain ASCII suits other readers without one.
    encoding = "ascii" if sample.isascii() else "utf-8-sig"
    return path.open("w", encoding=encoding, errors="backslashreplace", newline="")


def as_csv(frame: "pd.DataFrame", header: bool = True) -> str:
    """A table, with its index if that is named. No text can run as a formula."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))
    escaped = frame.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(_escape))
    # With CRLF as the line end, the writer quotes a cell that holds either character.
    return escaped.rename(columns=_escape).to_csv(index=False, header=header, lineterminator="\r\n")


def keyword(text: str) -> str:
    """What is left of a name without case and punctuation: 'Start (s)' matches 'start_s'."""
    return re.sub(r"[\W_]", "", _plain(text))


def _plain(text: str) -> str:
    """In lower case, and without the full-width forms that East Asian keyboards type."""
    return unicodedata.normalize("NFKC", text).casefold()


def _escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text[1:]) else text


def check_size(path: Path, size: int, most: int | None = None) -> None:
    if size > (most := most or MAX_BYTES):
        raise UserError(f"{path} holds more than {most // 2**20} MiB, the limit for its kind.")


def _read_text(path: Path, required: Sequence[str]) -> _Sheet:
    """The delimiter is the one that reveals the header."""
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise UserError(f"{path}: {path.suffix} files are not read. {_HOW_TO_SAVE}")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. {_HOW_TO_SAVE}") from None
    lines = text.split("\n", _HEADER_SEARCH_ROWS)[:_HEADER_SEARCH_ROWS]
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if _is_header(line.split(delimiter), required):
                table = text.split("\n", index)[-1]
                above = [
                    next(csv.reader([own[:10_000]], delimiter=delimiter)) for own in lines[:index]
                ]
                return above, list(_text_records(path, table, delimiter, index + 1)), delimiter
    raise _no_header(path, required)


def _text_records(
    path: Path, text: str, delimiter: str, number: int
) -> Iterator[tuple[int, list[str]]]:
    # Strict, or an unclosed quote would swallow the rows below it in silence.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for record in reader:
            yield number, [cell.strip() for cell in record]
            number += 1
    except csv.Error as error:
        raise Row(path, number, {}).error(f"a quote is unclosed or misplaced ({error}).") from None


def _read_workbook(path: Path, required: Sequence[str]) -> _Sheet:
    """From the one sheet that has the header."""
    import openpyxl  # Slow to import, and most tables are text.

    content = io.BytesIO(path.read_bytes())
    tables = {}
    try:
        check_size(path, sum(part.file_size for part in zipfile.ZipFile(content).infolist()))
        for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some programs state a wrong size, which hides rows.
            rows = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
            for index, row in enumerate(rows[:_HEADER_SEARCH_ROWS]):
                if _is_header(row, required):
                    tables[sheet.title] = rows[:index], list(enumerate(rows[index:], index + 1))
                    break
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged archive or its XML raises.
        raise UserError(f"{path} is not a readable workbook ({error}). {_HOW_TO_SAVE}") from None
    if len(tables) > 1:
        raise UserError(f"{path} has a table in several sheets ({', '.join(tables)}). Keep one.")
    if not tables:
        raise _no_header(path, required)
    return *tables.popitem()[1], ""


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # Shown as 01, stored as 1.
    return "" if value is None else str(value).strip()


def _is_header(cells: Sequence[str], required: Sequence[str]) -> bool:
    return set(map(keyword, required)) <= set(map(keyword, cells))


def _no_header(path: Path, required: Sequence[str]) -> UserError:
    return NoHeaderError(
        f"{path} has no header row with the columns {', '.join(required)}, "
        "in cells of their own or parted by commas, semicolons or tabs."
    )


def _find_columns(
    place: Row, header: list[str], wanted: Sequence[str], exact: bool
) -> dict[str, int]:
    """Where each wanted column is. One that seems to be there under another name is an error."""
    keys = [keyword(cell) for cell in header]
    known = set(map(keyword, wanted))
    others = {key: cell for key, cell in zip(keys, header, strict=True) if key not in known}
    columns = {}
    for name in wanted:
        key = keyword(name)
        if keys.count(key) > 1:
            raise place.error(f"there is more than one column {name!r}.")
        if key in keys:
            columns[name] = keys.index(key)
        if key in keys or exact:
            continue
        similar = [other for other in others if other.startswith(_LOOKALIKES.get(name, key))]
        if similar := similar or difflib.get_close_matches(key, others, cutoff=0.8):
            raise place.error(
                f"the column {others[similar[0]]!r} would be ignored. Name it {name!r} if that "
                "is what it holds, or else give it a name unlike that."
            )
    return columns


def _decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """The mark of the numbers that leave no doubt, or else the usual one beside this delimiter."""
    marks = {
        number[1]
        for text in cells
        if (number := re.fullmatch(r"[\d:]+([.,])\d+", text))
        and not _DECIMAL_OR_THOUSANDS.fullmatch(text)
    }
    if not marks:
        return "," if delimiter == ";" else "."
    return marks.pop() if len(marks) == 1 else ""
