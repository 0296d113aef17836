"""Lists the clips of a video, a folder of class folders, a clip table or an annotation file."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pigjax.data import annotations, events
from pigjax.data.annotations import LeftOut, Timings
from pigjax.data.clips import SPLITS, Clip, first_few, name_key
from pigjax.data.subjects import tracks_files
from pigjax.data.video_names import VideoFinder, as_posix, video_names
from pigjax.errors import UserError
from pigjax.formats import boris
from pigjax.formats.tables import TABLE_SUFFIXES, NoHeaderError, Row, keyword, read_table
from pigjax.formats.video import VideoError
from pigjax.formats.video_file import PathLike

_SPLIT_NAMES = {keyword(split): split for split in SPLITS} | {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "testing": "test",
}


@dataclass(frozen=True)
class Reading:
    """How a source's labels and videos are to be taken."""

    labels: str = ""  # Changes, as `events.relabelled` takes them.
    tracks: PathLike | None = None  # A file of tracks or regions, or a folder of them.
    videos: PathLike | None = None  # Where an annotation file's videos are, if not beside it.
    fps: float | None = None


class Listing(NamedTuple):
    clips: list[Clip]
    notes: list[str]  # On what was left out, and on what looks wrong.


def read_source(source: Path, reading: Reading) -> Listing:
    """A folder's clips in order of name, or a file's in its own. No picture is decoded."""
    source, left_out = source.expanduser().absolute(), LeftOut()
    timings = Timings(reading.fps)
    clips, files, is_scored = read_events(source, reading, timings, left_out)
    if reading.tracks:
        files = tracks_files(Path(reading.tracks), dict.fromkeys(clip.path for clip in clips))
    clips = list(events.tracked(clips, files, timings, left_out))
    if is_scored:
        clips = list(events.in_pieces(list(events.unambiguous(clips, left_out))))
    notes = describe_left_out(left_out)
    if not clips:
        raise UserError(" ".join([f"{source} gives no clips.", *notes]))
    if astray := [c for c in clips if c.track and c.track.misses(*timings(c.path, c.fps).size)]:
        notes.append(f"These follow boxes that lie outside the frame: {first_few(astray)}.")
    return Listing(clips, notes)


class Events(NamedTuple):
    clips: list[Clip]
    tracks: dict[Path, Path]  # The file that a table names for each video.
    is_scored: bool  # Whether they come from a scoring tool, and not from a list of clips.


def read_events(
    source: Path,
    reading: Reading,
    timings: Timings,
    left_out: LeftOut,
    known: Sequence[Path] | None = None,
) -> Events:
    """As they were scored, but for changes of label. With `known` videos, others may be absent."""
    if not source.exists():
        raise UserError(
            f"{source} does not exist. Give a video, a folder, a clip table or an annotation file."
        )
    home = Path(reading.videos or (source if source.is_dir() else source.parent))
    found = _read(source, VideoFinder(home.expanduser().absolute(), known), timings, left_out)
    clips = events.relabelled(found.clips, reading.labels, left_out)
    return found._replace(clips=_with_one_spelling(events.scored(clips, left_out)))


def describe_left_out(left_out: LeftOut) -> list[str]:
    counts = "; ".join(f"{what}: {count}" for what, count in left_out.items() if count)
    return [f"Left out of the labels: {counts}."] if counts else []


def _read(source: Path, finder: VideoFinder, timings: Timings, left_out: LeftOut) -> Events:
    suffix, observations = source.suffix.lower(), None
    if files := annotations.edinburgh_files(source):
        return Events(
            [clip for file in files for clip in annotations.of_edinburgh(file, finder, timings)],
            {},
            True,
        )
    if source.is_dir():
        return Events(_folder_clips(source), {}, False)
    if suffix == ".xml":
        return Events(list(annotations.of_cvat(source, finder, timings)), {}, True)
    if suffix == boris.SUFFIX:
        observations = boris.read_project(source)
    elif suffix in TABLE_SUFFIXES:
        try:
            return _table_clips(source, finder.folder)
        except NoHeaderError as error:
            if (observations := boris.read_export(source)) is None:
                raise UserError(f"{error} Nor is it an export of BORIS.") from None
    if observations is None:
        return Events([Clip(source, source.name, label="")], {}, False)
    return Events(
        list(annotations.of_observations(observations, source, finder, timings, left_out)), {}, True
    )


def list_videos(path: Path) -> list[Clip | VideoError]:
    """A video, or those anywhere in a folder, without labels and named from `path` on."""
    whole = path.expanduser().absolute()
    try:
        names = video_names(whole) if whole.is_dir() else [()]
    except (UserError, OSError) as error:
        return [VideoError(path, str(error).replace(f"{whole} ", "it ", 1).rstrip("."))]
    return [Clip(whole.joinpath(*parts), str(path.joinpath(*parts)), label="") for parts in names]


def layout_warnings(source: Path, clips: Sequence[Clip]) -> list[str]:
    """Signs that a folder is not being read as its owner means it."""
    if not source.is_dir() or any(clip.subject for clip in clips):
        return []
    warnings = [
        f"{table.name} is not read, since data.path names its folder, so clips of one group can be "
        "on both sides of the split. Set data.path to the table to hold out its groups."
        for table in sorted(source.glob("[!.]*"))
        if table.suffix.lower() in TABLE_SUFFIXES and _has_groups(table)
    ]
    below = defaultdict(set)
    for clip in clips:
        below[clip.label].add(PurePosixPath(clip.name).parts[1 + bool(clip.split) : -1][:1])
    if len(shared := set.intersection(*below.values()) - {()}) > 1:
        warnings.append(
            f"The classes are {first_few(sorted(below))}, and each holds the folders "
            f"{first_few(name for (name,) in sorted(shared))}. If those are the behaviours, or "
            "pens to hold out, list the clips in a table with path, label and group."
        )
    return warnings


def _has_groups(table: Path) -> bool:
    try:
        return bool(read_table(table, ("path", "label", "group"), ()))
    except UserError:
        return False  # Notes, or a table of something else.


def _folder_clips(folder: Path) -> list[Clip]:
    names = video_names(folder)
    # Without class folders in any of them, a folder named "test" is a class like any other.
    has_splits = any(len(parts) > 2 and keyword(parts[0]) in _SPLIT_NAMES for parts in names)
    clips = []
    for parts in names:
        split = _SPLIT_NAMES.get(keyword(parts[0]), "") if has_splits else ""
        folders = parts[1:-1] if split else parts[:-1]
        label = folders[0] if folders else ""
        clips.append(Clip(folder.joinpath(*parts), "/".join(parts), label, split=split))
    classes = {name_key(clip.label) for clip in clips if clip.split}
    for clip, parts in zip(clips, names, strict=True):
        holds_classes = len(parts) > 2 and name_key(parts[1]) in classes
        if holds_classes and not clip.split and name_key(clip.label) not in classes:
            raise UserError(
                f"{folder / parts[0]} holds class folders, but is not named as a split. "
                f"Call it one of {', '.join(SPLITS)}, or move it out."
            )
    return clips


def _table_clips(table: Path, videos: Path) -> Events:
    rows = read_table(
        table, ("path", "label"), ("start_s", "stop_s", "group", "split", "subject", "tracks")
    )
    if not rows:
        raise UserError(f"{table} lists no clips below its header.")
    if ("start_s" in rows[0].cells) != ("stop_s" in rows[0].cells):
        raise UserError(f"{table} has only one of the columns start_s and stop_s. Give both.")
    clips = [_row_clip(row, videos) for row in rows]
    ungrouped = [row for row in rows if not row["group"]]
    if 0 < len(ungrouped) < len(rows):
        raise ungrouped[0].error("the group is empty. Give every row a group, or none.")
    tracks: dict[Path, Path] = {}
    for clip, row in zip(clips, rows, strict=True):
        file = table.parent / as_posix(row["tracks"])
        if row["tracks"] and tracks.setdefault(clip.path, file) != file:
            raise row.error("an earlier row gives this video another file of tracks.")
    return Events(clips, tracks, False)


def _row_clip(row: Row, videos: Path) -> Clip:
    for column in ("path", "label"):
        if not row[column]:
            raise row.error(f"the {column} is empty.")
    split = _SPLIT_NAMES.get(keyword(row["split"]), "")
    if row["split"] and not split:
        raise row.error(f"the split {row['split']!r} is not one of {', '.join(SPLITS)}.")
    name = as_posix(row["path"])
    return Clip(
        videos / name,
        name,
        row["label"],
        *_span(row),
        row["group"],
        split,
        subject=row["subject"],
    )


def _span(row: Row) -> tuple[float, float]:
    if not row["start_s"] and not row["stop_s"]:
        return 0.0, math.inf
    if not row["start_s"] or not row["stop_s"]:
        raise row.error("give both start_s and stop_s, or neither for the whole video.")
    start, stop = row.seconds("start_s"), row.seconds("stop_s")
    if start < 0:
        raise row.error(f"start_s is negative ({row['start_s']}).")
    if stop <= start:
        raise row.error(f"stop_s ({row['stop_s']}) is not after start_s ({row['start_s']}).")
    return start, stop


def _with_one_spelling(clips: list[Clip]) -> list[Clip]:
    labels, groups = _spellings(clips, "label"), _spellings(clips, "group")
    return [replace(clip, label=labels[clip.label], group=groups[clip.group]) for clip in clips]


def _spellings(clips: list[Clip], field: str) -> dict[str, str]:
    """Maps each spelling to its commonest equivalent, in the training clips if they have one."""
    uses = Counter((clip.held_out, getattr(clip, field)) for clip in clips)
    best: dict[str, str] = {}
    for _, name in sorted(uses, key=lambda use: (use[0], -uses[use], use[1])):
        best.setdefault(name_key(name), unicodedata.normalize("NFC", " ".join(name.split())))
    return {name: best[name_key(name)] for _, name in uses}
