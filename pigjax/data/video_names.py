"""Finds videos in a folder: all of them, or the one that another computer's path means."""

import contextlib
import functools
import itertools
import operator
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


class NoVideoError(UserError):
    """No file has the name."""


class VideoFinder:
    """It looks anywhere below a folder, and among any `known` videos."""

    def __init__(self, folder: Path, known: Sequence[Path] | None = None) -> None:
        self.folder, self.known = folder, known
        self._found: dict[tuple[object, ...], PurePosixPath] = {}

    def find(self, written: Sequence[str], where: object) -> Path:
        """By the first of these names that matches."""
        paths = [PurePosixPath(as_posix(name)) for name in written]
        for path in paths:
            if video := self._likest(path, where):
                # Two paths that start alike are from one computer, and so mean two videos.
                other = self._found.setdefault((video, *path.parts[:1], len(path.parts)), path)
                if name_key(str(other)) != name_key(str(path)):
                    raise UserError(
                        f"{where}: {other} and {path} both match {video}. Keep the folders' names."
                    )
                return video
        raise NoVideoError(
            f"{where}: there is no video named {paths[0].name} in or below {self.folder}. "
            "Put it there, or name its folder in data.videos or --videos."
        )

    def name_of(self, video: Path) -> str:
        is_below = video.is_relative_to(self.folder)
        return (video.relative_to(self.folder) if is_below else video).as_posix()

    def _likest(self, path: PurePosixPath, where: object) -> Path | None:
        """Folders decide between files of one name."""
        with contextlib.suppress(OSError):  # Another system's path may be too long for this one.
            if (self.folder / path).is_file():
                return self.folder / path
        by_likeness = defaultdict(list)
        for video in self._by_name.get(name_key(path.name), ()):
            ends = (map(name_key, reversed(own.parts)) for own in (path, video))
            by_likeness[sum(itertools.takewhile(bool, map(operator.eq, *ends)))].append(video)
        best = by_likeness[max(by_likeness, default=0)]
        if len(best) > 1:
            raise UserError(f"{where}: {path} could be any of {first_few(best)}.")
        return best[0] if best else None

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        every = {
            video.resolve(): video for video in (*_videos_below(self.folder), *(self.known or ()))
        }
        videos = defaultdict(list)
        for video in sorted(every.values()):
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
