"""Dates with a time of day, as a table's column has them."""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime

from dateutil import parser

from pigjax.formats.tables import Row

_ADVICE = "Write it as 2027-01-31 14:05:00."
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})[./-] ?(\d{4}|\d\d)\b")


def read_times(rows: Sequence[Row], column: str) -> list[datetime]:
    """On one clock: where rows state their zones, that of the first."""
    texts = [unicodedata.normalize("NFKC", row[column]) for row in rows]
    day_first = _is_day_first(rows, texts, column)
    times = [_parsed(row, text, column, day_first) for row, text in zip(rows, texts, strict=True)]
    zone = times[0].tzinfo
    for row, time in zip(rows, times, strict=True):
        if bool(time.tzinfo) != bool(zone):
            raise row.error(f"give every {column} a time zone, or none.")
    return [time.astimezone(zone).replace(tzinfo=None) if zone else time for time in times]


def _is_day_first(rows: Sequence[Row], texts: Sequence[str], column: str) -> bool:
    """Points between the numbers, or any one of them above 12, settle it for the whole column."""
    dates = [
        (row, date)
        for row, text in zip(rows, texts, strict=True)
        if (date := _DAY_AND_MONTH.match(text))
    ]
    day_first = any(int(date[1]) > 12 or date[2] == "." for _, date in dates)
    month_first = any(int(date[3]) > 12 for _, date in dates)
    for row, date in dates:
        if day_first == month_first and int(date[1]) != int(date[3]):
            raise row.error(f"{column} {row[column]!r} could start with day or month. {_ADVICE}")
        if len(date[4]) == 2:
            raise row.error(f"{column} {row[column]!r} needs its whole year. {_ADVICE}")
    return day_first


def _parsed(row: Row, text: str, column: str, day_first: bool) -> datetime:
    day_first = day_first and bool(_DAY_AND_MONTH.match(text))
    with contextlib.suppress(ValueError, OverflowError):
        # Whatever the text leaves out would come from the default.
        one, other = (
            parser.parse(text.replace("_", " "), default=default, dayfirst=day_first)
            for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 3))
        )
        if one == other:
            return one
    raise row.error(f"{column} {row[column]!r} is not a date with a time of day. {_ADVICE}")
