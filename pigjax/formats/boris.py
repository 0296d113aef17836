"""BORIS: its projects, to read and write, and its aggregated and tabular exports."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pigjax.errors import UserError
from pigjax.formats.json_files import reading_json
from pigjax.formats.tables import NoHeaderError, Row, keyword, parse_seconds, read_sheet

SUFFIX = ".boris"
_NOBODY = "nofocalsubject"
_AGGREGATED, _TABULAR = ("Behavior", "Start (s)", "Stop (s)"), ("Behavior", "Time")
_MEDIA = ("Source", "Media file", "Media file path", "Media file name")
_MODIFIERS = ("Modifiers", *(f"Modifier {number}" for number in range(1, 10)))
_OFFSET, _TOTAL = "Time offset (s)", "Total length"
_OTHERS = (
    "Observation id",
    "Observation type",
    "Subject",
    "Behavior type",
    "Status",
    _OFFSET,
    _TOTAL,
)


class State(NamedTuple):
    subject: str  # Empty for none.
    label: str
    start_s: float  # On the observation's clock, which runs on across its videos.
    stop_s: float
    place: str = ""  # For messages.


@dataclass
class Observation:
    name: str
    videos: list[str]  # The first player's, in order. A live observation has none.
    states: list[State]
    points: int = 0
    offset_s: float = 0.0  # Of the clock at the first video's start.
    lengths: list[float] = field(default_factory=list)  # Of the videos, if they are stated.
    # Stated where `videos` are only those in which some event starts.
    total_s: float | None = None


class _Mark(NamedTuple):
    """A state's start or stop."""

    time_s: float
    subject: str
    label: str
    modifier: str
    place: str
    is_start: bool | None = None  # A project leaves that to the order.


def read_project(path: Path) -> list[Observation]:
    with reading_json(path, "a BORIS project") as project:
        kinds = {entry["code"]: entry["type"] for entry in project["behaviors_conf"].values()}
        return [
            _observation(path, name, own, kinds) for name, own in project["observations"].items()
        ]


def _observation(
    path: Path, name: str, content: dict[str, Any], kinds: dict[str, str]
) -> Observation:
    videos = list(map(str, content["file"].get("1", []))) if content["type"] == "MEDIA" else []
    marks = []
    for number, (time_s, subject, code, modifier, *_) in enumerate(
        content["events"] if videos else (), 1
    ):
        place = f"{path}, observation {name!r}, event {number}"
        if code not in kinds:
            raise UserError(f"{place}: {code!r} is not in the project's ethogram.")
        if not isinstance(time_s, int | float) or not math.isfinite(time_s):
            raise UserError(f"{place}: {time_s!r} is not a time.")
        if "state" in kinds[code].lower():
            marks.append(_Mark(time_s, _subject(subject), code, modifier, place))
    stated = content.get("media_info", {}).get("length", {})
    lengths = [float(stated[video]) for video in videos] if set(videos) <= set(stated) else []
    points = len(content["events"]) - len(marks) if videos else 0
    return Observation(
        name, videos, _paired(marks), points, float(content.get("time offset", 0)), lengths
    )


def read_export(path: Path) -> list[Observation] | None:
    """None if the table is no export of BORIS."""
    for required in (_AGGREGATED, _TABULAR):
        try:
            above, rows = read_sheet(path, required, (*_MEDIA, *_MODIFIERS, *_OTHERS), exact=True)
        except NoHeaderError:
            continue
        by_name = defaultdict(list)
        for row in rows:
            by_name[row["Observation id"]].append(row)
        return [_exported(name, own, above) for name, own in by_name.items()]
    return None


def _exported(name: str, rows: Sequence[Row], above: Sequence[list[str]]) -> Observation:
    first, states, marks = rows[0], [], []
    times = {
        row.number: row.seconds("Time" if "Time" in row.cells else "Start (s)") for row in rows
    }
    for row in rows:
        kind = keyword(row["Status"] or row["Behavior type"])
        place = f"{row.path}, row {row.number}"
        about = _subject(row["Subject"]), row["Behavior"]
        if kind not in ("point", *(("state",) if "Stop (s)" in row.cells else ("start", "stop"))):
            raise row.error("its Status or Behavior type must be STATE, START, STOP or POINT.")
        if kind == "state":
            if not re.search(r"\d", row["Stop (s)"]):
                raise row.error(f"{row['Behavior']!r} starts and never stops.")
            states.append(State(*about, times[row.number], row.seconds("Stop (s)"), place))
        elif kind != "point":
            modifier = "|".join(row[column] for column in _MODIFIERS)
            marks.append(_Mark(times[row.number], *about, modifier, place, kind == "start"))
    points = len(rows) - len(states) - len(marks)

    def preamble(title: str) -> list[str]:
        return [cells[1] for cells in above if cells[1:] and keyword(cells[0]) == keyword(title)]

    media = [
        next(filter(None, (row[key] for key in _MEDIA)), "")
        for row in sorted(rows, key=lambda row: times[row.number])
    ]
    listed = re.search(r"player #1:(.*?)(?:[|;\s]*player #\d|$)", media[0], re.IGNORECASE)
    playlist = preamble("Player #1") or (listed[1].split(";") if listed else [])
    videos = [video.strip() for video in playlist or dict.fromkeys(media) if video.strip()]
    if keyword(first["Observation type"])[:4] in ("live", "imag") or videos in (["LIVE"], ["NA"]):
        return Observation(name, [], [])
    if not videos:
        raise first.error("it names no video, under Media file or Source.")
    try:
        offset_s = parse_seconds(
            first[_OFFSET] or next(iter(preamble(_OFFSET)), "") or "0", first.decimal_mark
        )
    except ValueError as error:
        raise UserError(f"{first.path}: the time offset {error}") from None
    total_s = first.seconds(_TOTAL) if not playlist and re.search(r"\d", first[_TOTAL]) else None
    return Observation(name, videos, states + _paired(marks), points, offset_s, total_s=total_s)


def _subject(name: str) -> str:
    return "" if keyword(name) == _NOBODY else name


def _paired(marks: Iterable[_Mark]) -> list[State]:
    started: dict[tuple[str, ...], _Mark] = {}
    states = []
    for mark in sorted(marks, key=lambda mark: mark.time_s):
        start = started.pop(key := mark[1:4], None)
        if start and mark.is_start:
            raise _unpaired(start)
        if start:
            states.append(State(mark.subject, mark.label, start.time_s, mark.time_s, start.place))
        elif mark.is_start is False:
            raise UserError(f"{mark.place}: {mark.label!r} stops, and never started.")
        else:
            started[key] = mark
    if started:
        raise _unpaired(next(iter(started.values())))
    return sorted(states, key=lambda state: state.start_s)


def _unpaired(start: _Mark) -> UserError:
    return UserError(
        f"{start.place}: {start.label!r} starts at {start.time_s:g} s and never stops."
    )


class Media(NamedTuple):
    """What BORIS wants to know of a video."""

    path: str
    length_s: float
    fps: float
    date: str  # In ISO form.


def project(
    name: str, labels: Sequence[str], observations: Mapping[str, tuple[Media, Sequence[State]]]
) -> dict[str, Any]:
    """A project's JSON, with one video to an observation and states that exclude each other."""
    subjects = sorted(
        {state.subject for _, states in observations.values() for state in states} - {""}
    )
    keys = itertools.chain("abcdefghijklmnopqrstuvwxyz", itertools.repeat(""))
    return {
        "time_format": "hh:mm:ss",
        "project_name": name,
        "project_date": min(media.date for media, _ in observations.values()),
        "project_description": "Model-labelled by pigjax.",
        "project_format_version": "7.0",
        "subjects_conf": {
            str(number): {
                "key": str(number + 1) if number < 9 else "",
                "name": subject,
                "description": "",
            }
            for number, subject in enumerate(subjects)
        },
        "behaviors_conf": {
            str(number): {
                "type": "State event",
                "key": next(keys),
                "code": label,
                "description": "",
                "category": "",
                "modifiers": {},
                "excluded": ",".join(other for other in labels if other != label),
                "coding map": "",
            }
            for number, label in enumerate(labels)
        },
        "observations": {name: _written(*own) for name, own in observations.items()},
        "behavioral_categories": [],
        "independent_variables": {},
        "coding_map": {},
        "converters": {},
    }


def _written(media: Media, states: Sequence[State]) -> dict[str, Any]:
    # At one time, a stop comes before the next start.
    marks = sorted(
        (round(time_s, 3), is_start, state.subject, state.label)
        for state in states
        for time_s, is_start in ((state.start_s, True), (state.stop_s, False))
    )
    about = {"length": media.length_s, "fps": media.fps, "hasVideo": True, "hasAudio": False}
    return {
        "type": "MEDIA",
        "date": media.date,
        "description": "",
        "file": {str(player): [media.path] if player == 1 else [] for player in range(1, 9)},
        "time offset": 0.0,
        "events": [[time_s, subject, label, "", ""] for time_s, _, subject, label in marks],
        "independent_variables": {},
        "visualize_spectrogram": False,
        "close_behaviors_between_videos": False,
        "media_info": {key: {media.path: value} for key, value in about.items()}
        | {"offset": {"1": 0.0}},
    }
