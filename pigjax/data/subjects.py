"""The subjects of a video, from a file of tracks or regions, and which of them a name means."""

import contextlib
import re
from collections.abc import Collection
from pathlib import Path

from pigjax.data.clips import first_few, name_key
from pigjax.errors import UserError
from pigjax.formats.crops import Track
from pigjax.formats.cvat import read_cvat
from pigjax.formats.edinburgh import read_edinburgh
from pigjax.formats.tables import TABLE_SUFFIXES, NoHeaderError
from pigjax.formats.timing import Timing
from pigjax.formats.tracks import check_fit, read_mot, read_regions

_SUFFIXES = (".xml", ".json", *TABLE_SUFFIXES)
_LARGEST_REGIONS_FILE = 2**20


def tracks_files(given: Path, videos: Collection[Path]) -> dict[Path, Path]:
    """Each video's file: the one of its name in a folder, or one for all if that holds regions."""
    given = given.expanduser().absolute()
    if not given.exists():
        raise UserError(f"{given} does not exist. Give a file of tracks or regions, or a folder.")
    if given.is_file():
        if len(videos) > 1 and _regions(given) is None:
            raise UserError(
                f"{given} holds one video's tracks, and there are {len(videos)} videos. Give a "
                "folder with a file named after each, or a tracks column in the table."
            )
        return dict.fromkeys(videos, given)
    stems = [name_key(video.stem) for video in videos]
    if len(set(stems)) < len(stems):
        raise UserError(
            f"Some videos share a name, so {given} cannot tell their tracks apart. "
            "Give the table a tracks column."
        )
    files = {name_key(f.stem): f for f in sorted(given.iterdir()) if f.suffix.lower() in _SUFFIXES}
    if lacking := [video.name for video in videos if name_key(video.stem) not in files]:
        raise UserError(f"{given} has no .txt or .xml file named after {first_few(lacking)}.")
    return {video: files[name_key(video.stem)] for video in videos}


def read_subjects(file: Path, timing: Timing) -> dict[str, Track]:
    if not file.is_file():
        raise UserError(f"{file} does not exist, or is not a file of tracks.")
    if regions := _regions(file):
        return regions
    readers = {".xml": lambda path: read_cvat(path).tracks, ".json": read_edinburgh}
    tracks = readers.get(file.suffix.lower(), read_mot)(file)
    if not tracks:
        raise UserError(f"{file} holds no tracks.")
    check_fit(tracks, timing, file)
    return {name: tracks.pop(name).track(timing) for name in list(tracks)}  # One copy at a time.


def matched_subjects(names: Collection[str], tracks: Collection[str], video: str) -> dict[str, str]:
    """Each name's track, if it has one: that of the same name, or of its only number.

    So "Pig 03" is track 3. Where there is only one track, no name at all means it too.
    """
    by_key = {name_key(track): track for track in tracks}
    matches: dict[str, str] = {}
    for name in sorted(filter(None, names)):
        numbers = [digits.lstrip("0") or "0" for digits in re.findall(r"\d+", name)]
        track = by_key.get(name_key(name)) or (
            by_key.get(numbers[0]) if len(numbers) == 1 else None
        )
        if rivals := [
            n for n, own in matches.items() if own == track and name_key(n) != name_key(name)
        ]:
            raise UserError(f"In {video}, {rivals[0]!r} and {name!r} would both be track {track}.")
        if track:
            matches[name] = track
    return matches | ({"": next(iter(tracks))} if len(tracks) == 1 else {})


def _regions(file: Path) -> dict[str, Track] | None:
    if file.suffix.lower() in TABLE_SUFFIXES and file.stat().st_size <= _LARGEST_REGIONS_FILE:
        with contextlib.suppress(NoHeaderError):
            return read_regions(file)
    return None
