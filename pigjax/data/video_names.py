"""Finds videos in a folder: all of them, or the one that another computer's path means."""

import functools
import itertools
import operator
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from pigjax.data.clips import first_few, name_key
from pigjax.errors import UserError
from pigjax.formats.video import VIDEO_SUFFIXES

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def video_names(folder: Path) -> list[tuple[str, ...]]:
    """The parts of each one's path below the folder, in order."""
    names = sorted(path.relative_to(folder).parts for path in _videos_below(folder))
    if not names:
        raise UserError(
            f"{folder} holds no videos. Files that count end in {' '.join(sorted(VIDEO_SUFFIXES))}."
        )
    return names


def as_posix(written: str) -> str:
    return str(PurePosixPath(written.replace("\\", "/")))


class VideoFinder:
    def __init__(self, folder: Path, known: Sequence[Path] | None = None) -> None:
        """It looks among the `known` videos, or else anywhere below the folder."""
        self._folder, self._known = folder, known

    def find(self, written: Sequence[str], where: object) -> Path:
        """By the first of these names that matches. Folders decide between files of one name."""
        for path in (PurePosixPath(as_posix(name)) for name in written):
            if os.path.isfile(direct := self._folder / path):  # noqa: PTH113 (It never raises.)
                return direct
            by_likeness = defaultdict(list)
            for video in self._by_name.get(name_key(path.name), ()):
                ends = (map(name_key, reversed(own.parts)) for own in (path, video))
                by_likeness[sum(itertools.takewhile(bool, map(operator.eq, *ends)))].append(video)
            if by_likeness:
                best, *others = by_likeness[max(by_likeness)]
                if others:
                    raise UserError(
                        f"{where}: {path} could be any of {first_few([best, *others])}."
                    )
                return best
        raise UserError(
            f"{where}: there is no video named {PurePosixPath(as_posix(written[0])).name} in or "
            f"below {self._folder}. Put it there, or name its folder in data.videos or --videos."
        )

    def name_of(self, video: Path) -> str:
        return (
            video.relative_to(self._folder) if video.is_relative_to(self._folder) else video
        ).as_posix()

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        videos = defaultdict(list)
        for video in sorted(self._known or _videos_below(self._folder)):
            videos[name_key(video.name)].append(video)
        return videos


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
