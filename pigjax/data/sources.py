"""Lists the clips of a video, a folder of class folders or a clip table."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pigjax.data.clips import SPLITS, Clip, first_few, name_key
from pigjax.errors import UserError
from pigjax.formats.tables import TABLE_SUFFIXES, Row, keyword, read_table
from pigjax.formats.video import VIDEO_SUFFIXES, VideoError

_SPLIT_NAMES = {keyword(split): split for split in SPLITS} | {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "testing": "test",
}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def list_clips(source: Path) -> list[Clip]:
    """A folder's clips in order of name, or a table's in order of row. No video is opened."""
    source = source.expanduser().absolute()
    if not source.exists():
        raise UserError(f"{source} does not exist. Give a video, a folder or a clip table.")
    if source.is_dir():
        return _with_one_spelling(_folder_clips(source))
    if source.suffix.lower() in TABLE_SUFFIXES:
        return _with_one_spelling(_table_clips(source))
    return [Clip(source, source.name, label="")]


def list_videos(path: Path) -> list[Clip | VideoError]:
    """A video, or those anywhere in a folder, without labels and named from `path` on."""
    whole = path.expanduser().absolute()
    try:
        names = _video_names(whole) if whole.is_dir() else [()]
    except (UserError, OSError) as error:
        return [VideoError(path, str(error).replace(f"{whole} ", "it ", 1).rstrip("."))]
    return [Clip(whole.joinpath(*parts), str(path.joinpath(*parts)), label="") for parts in names]


def layout_warnings(source: Path, clips: Sequence[Clip]) -> list[str]:
    """Signs that a folder is not being read as its owner means it."""
    if not source.is_dir():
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


def _video_names(folder: Path) -> list[tuple[str, ...]]:
    names = sorted(path.relative_to(folder).parts for path in _videos_below(folder))
    if not names:
        raise UserError(
            f"{folder} holds no videos. Files that count end in {' '.join(sorted(VIDEO_SUFFIXES))}."
        )
    return names


def _folder_clips(folder: Path) -> list[Clip]:
    names = _video_names(folder)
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


def _videos_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, since users link class folders together, but not round in a circle."""
    if (real := folder.resolve()) in above:
        return
    try:
        for path in folder.iterdir():
            if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS:
                continue
            if path.is_dir():
                yield from _videos_below(path, (*above, real))
            elif path.suffix.lower() in VIDEO_SUFFIXES:
                yield path
    except OSError as error:
        raise UserError(f"{folder} cannot be listed: {error.strerror}.") from None


def _table_clips(table: Path) -> list[Clip]:
    rows = read_table(table, ("path", "label"), ("start_s", "stop_s", "group", "split"))
    if not rows:
        raise UserError(f"{table} lists no clips below its header.")
    if ("start_s" in rows[0].cells) != ("stop_s" in rows[0].cells):
        raise UserError(f"{table} has only one of the columns start_s and stop_s. Give both.")
    clips = [_row_clip(row) for row in rows]
    ungrouped = [row for row in rows if not row["group"]]
    if 0 < len(ungrouped) < len(rows):
        raise ungrouped[0].error("the group is empty. Give every row a group, or none.")
    return clips


def _row_clip(row: Row) -> Clip:
    for column in ("path", "label"):
        if not row[column]:
            raise row.error(f"the {column} is empty.")
    split = _SPLIT_NAMES.get(keyword(row["split"]), "")
    if row["split"] and not split:
        raise row.error(f"the split {row['split']!r} is not one of {', '.join(SPLITS)}.")
    name = str(PurePosixPath(row["path"].replace("\\", "/")))
    return Clip(row.path.parent / name, name, row["label"], *_span(row), row["group"], split)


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
