"""Which recordings are to be analysed, and where each lies on its pen's clock."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import pandas as pd

from pigjax.analysis.folder import is_overlay
from pigjax.analysis.store import Finished
from pigjax.data.clips import name_key
from pigjax.data.subjects import tracks_files
from pigjax.data.video_names import as_posix, video_names
from pigjax.errors import UserError
from pigjax.formats import edinburgh
from pigjax.formats.dates import read_times
from pigjax.formats.file_names import pen_and_time
from pigjax.formats.tables import TABLE_SUFFIXES, read_table
from pigjax.formats.video_file import PathLike

JOIN_S = 2  # A file that starts within this of the end of the one before carries on from it.
MOST_OVERLAP_S = 10  # Some recorders repeat a little. More must be another camera, or a wrong time.


@dataclasses.dataclass(frozen=True)
class Recording:
    path: Path
    name: str
    pen: str = ""
    start_time: datetime | None = None
    tracks: Path | None = None
    fps: float | None = None  # Overrides its own timing.

    @property
    def overlay_name(self) -> str:
        """One name for the folders and the file, so that namesakes stay apart."""
        return "_".join(part for part in self.name.split("/") if part.strip("."))[-200:] + ".mp4"


@dataclasses.dataclass(frozen=True)
class Placed:
    """A recording whose length is known."""

    recording: Recording
    found: Finished
    skip_s: float = 0.0  # Of its start, which the recording before it has too.
    continues: bool = False  # Whether it carries on from that one.

    @property
    def duration_s(self) -> float:
        return self.found.duration_s


def list_recordings(
    source: Path, tracks: PathLike | None, fps: float | None, names: str | None = None
) -> list[Recording]:
    """A video, those in a folder or a table's, by pen and time. `names` is their pattern."""
    source = source.expanduser().absolute()
    if not source.exists():
        raise UserError(
            f"{source} does not exist. Give a video, a folder or a table of recordings."
        )
    if source.is_dir():
        found = (
            Recording(source.joinpath(*parts), "/".join(parts)) for parts in video_names(source)
        )
        if not (recordings := [own for own in found if not is_overlay(own.path)]):
            raise UserError(f"{source} holds only the overlays of an analysis.")
    elif source.suffix.lower() in TABLE_SUFFIXES:
        recordings = _of_table(source)
    else:
        recordings = [Recording(source, source.name)]
    if names:
        recordings = [_by_name(own, names) for own in recordings]
    recordings = sorted(
        _with_one_spelling(recordings), key=lambda own: (own.pen, own.start_time or 0)
    )
    if tracks:
        files = tracks_files(Path(tracks), [recording.path for recording in recordings])
        recordings = [dataclasses.replace(own, tracks=files[own.path]) for own in recordings]
    return [dataclasses.replace(own, fps=fps or _known_fps(own)) for own in recordings]


def placed(finished: Mapping[Recording, Finished]) -> list[Placed]:
    """Recordings come in the order of `list_recordings`."""
    files: list[Placed] = []
    for recording, found in finished.items():
        gap_s = _gap_s(files[-1], recording) if files else math.inf
        if -gap_s > min(MOST_OVERLAP_S, found.duration_s / 2):
            raise UserError(
                f"{recording.name} starts {-gap_s:.0f} s before {files[-1].recording.name} ends, "
                "so that time would count twice. Give each camera its own pen, or correct "
                "start_time or --fps. The scored windows are kept for the next try."
            )
        files.append(Placed(recording, found, max(-gap_s, 0), gap_s <= JOIN_S))
    return files


def as_table(files: Sequence[Placed]) -> pd.DataFrame:
    """A row a file. Files that carry on from each other share a `sitting`."""
    table = pd.DataFrame(
        [vars(own.recording) | vars(own) | {"duration_s": own.duration_s} for own in files]
    )
    return table.assign(
        start_time=pd.to_datetime(table["start_time"]), sitting=(~table["continues"]).cumsum()
    )


def _gap_s(before: Placed, recording: Recording) -> float:
    earlier, later = before.recording.start_time, recording.start_time
    if earlier and later and recording.pen == before.recording.pen:
        return (later - earlier).total_seconds() - before.duration_s
    return math.inf


def _by_name(recording: Recording, pattern: str) -> Recording:
    """What a table states is kept."""
    pen, time = pen_and_time(os.path.normpath(recording.path), pattern)
    return dataclasses.replace(
        recording, pen=recording.pen or pen, start_time=recording.start_time or time
    )


def _with_one_spelling(recordings: Sequence[Recording]) -> list[Recording]:
    pens = {name_key(own.pen): own.pen for own in reversed(recordings)}
    return [dataclasses.replace(own, pen=pens[name_key(own.pen)]) for own in recordings]


def _known_fps(recording: Recording) -> float | None:
    return edinburgh.FPS if recording.tracks and recording.tracks.name == edinburgh.LABELS else None


def _of_table(table: Path) -> list[Recording]:
    rows = read_table(table, ("path",), ("pen", "start_time", "tracks"))
    if not rows:
        raise UserError(f"{table} lists no recordings below its header.")
    for column in ("path", "pen", "start_time", "tracks"):
        if (empty := [row for row in rows if not row[column]]) and (
            column == "path" or len(empty) < len(rows)
        ):
            raise empty[0].error(f"the {column} is empty. Fill it in every row.")
    times = read_times(rows, "start_time") if rows[0]["start_time"] else [None] * len(rows)
    recordings: dict[str, Recording] = {}
    for row, start_time in zip(rows, times, strict=True):
        if (name := as_posix(row["path"])) in recordings:
            raise row.error(f"{name} is listed twice. For events in a video, use --events.")
        tracks = table.parent / as_posix(row["tracks"]) if row["tracks"] else None
        recordings[name] = Recording(table.parent / name, name, row["pen"], start_time, tracks)
    return list(recordings.values())
