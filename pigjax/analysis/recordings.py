"""Which recordings are to be analysed, and where each lies on its pen's clock."""

import dataclasses
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pigjax.data.clips import name_key
from pigjax.data.subjects import tracks_files
from pigjax.data.video_names import as_posix, video_names
from pigjax.errors import UserError
from pigjax.formats.dates import read_times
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


@dataclasses.dataclass(frozen=True)
class Placed:
    """A recording whose length is known."""

    recording: Recording
    duration_s: float
    skip_s: float = 0.0  # Of its start, which the recording before it has too.
    continues: bool = False  # Whether it carries on from that one.


def list_recordings(source: Path, tracks: PathLike | None, out: Path) -> list[Recording]:
    """A video, those in a folder, or a table's by pen and time. Those in `out` are results."""
    source = source.expanduser().absolute()
    if not source.exists():
        raise UserError(
            f"{source} does not exist. Give a video, a folder or a table of recordings."
        )
    if source.is_dir():
        found = (
            Recording(source.joinpath(*parts), "/".join(parts)) for parts in video_names(source)
        )
        recordings = [
            own for own in found if not own.path.resolve().is_relative_to(out.resolve() / "overlay")
        ]
    elif source.suffix.lower() in TABLE_SUFFIXES:
        recordings = _of_table(source)
    else:
        recordings = [Recording(source, source.name)]
    if tracks:
        files = tracks_files(Path(tracks), [recording.path for recording in recordings])
        return [dataclasses.replace(own, tracks=files[own.path]) for own in recordings]
    return recordings


def placed(recordings: Sequence[Recording], durations: Sequence[float]) -> list[Placed]:
    result = [Placed(recordings[0], durations[0])]
    for recording, duration_s in zip(recordings[1:], durations[1:], strict=True):
        before, gap_s = result[-1], float("inf")
        if (
            recording.pen == before.recording.pen
            and recording.start_time
            and before.recording.start_time
        ):
            gap_s = (
                recording.start_time - before.recording.start_time
            ).total_seconds() - before.duration_s
        if -gap_s > min(MOST_OVERLAP_S, duration_s):
            raise UserError(
                f"{recording.name} starts {-gap_s:.0f} s before {before.recording.name} ends, so "
                "that time would count twice. Give each camera its own pen, or correct start_time "
                "or --fps. The scored windows are kept for the next try."
            )
        result.append(Placed(recording, duration_s, max(-gap_s, 0), gap_s <= JOIN_S))
    return result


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
    pens: dict[str, str] = {}
    recordings: dict[str, Recording] = {}
    for row, start_time in zip(rows, times, strict=True):
        if (name := as_posix(row["path"])) in recordings:
            raise row.error(f"{name} is listed twice. For events in a video, use --events.")
        tracks = table.parent / as_posix(row["tracks"]) if row["tracks"] else None
        pen = pens.setdefault(name_key(row["pen"]), row["pen"])
        recordings[name] = Recording(table.parent / name, name, pen, start_time, tracks)
    return sorted(recordings.values(), key=lambda own: (own.pen, own.start_time or 0))
