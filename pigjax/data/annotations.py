"""From the files of scoring tools to events, each in the time of one video."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pigjax.data.clips import SHORTEST_S, Clip
from pigjax.data.video_names import NoVideoError, VideoFinder
from pigjax.errors import UserError
from pigjax.formats import boris, edinburgh
from pigjax.formats.cvat import read_cvat
from pigjax.formats.spans import Span
from pigjax.formats.timing import Timing, player_pace, timing_of
from pigjax.formats.tracks import Boxes, check_fit
from pigjax.formats.video import OVERRUN_S, VIDEO_SUFFIXES, VideoError

LeftOut = Counter[str]  # How many of what.


class Timings:
    """Reads each video's timing once. The user's `fps` overrides all else."""

    def __init__(self, fps: float | None) -> None:
        self._fps, self._of = fps, functools.cache(timing_of)
        self.pace = functools.cache(self._pace)

    def __call__(self, video: Path, known_fps: float | None = None) -> Timing:
        return self._of(video, fps=self._fps or known_fps)

    def _pace(self, video: Path) -> float:
        """A player's seconds to each of ours."""
        with contextlib.suppress(VideoError):  # Its clips are reported as unreadable.
            return player_pace(video, self(video), self._fps) if self._fps else 1
        return 1


def of_observations(
    observations: Sequence[boris.Observation],
    source: Path,
    finder: VideoFinder,
    timings: Timings,
    left_out: LeftOut,
) -> Iterator[Clip]:
    for observation in observations:
        left_out["point events"] += observation.points
        left_out["observations without video"] += not observation.videos
        if not observation.states:
            continue
        where = f"{source}, observation {observation.name!r}" if observation.name else source
        try:
            videos = [finder.find([video], where) for video in observation.videos]
        except NoVideoError:
            if finder.known is None:
                raise
            left_out["observations whose videos are not all here"] += 1
            continue
        paces = [timings.pace(video) for video in videos]
        lengths = observation.lengths or [
            pace * _length(v, videos, timings) for v, pace in zip(videos, paces, strict=True)
        ]
        _check_playlist(observation, sum(lengths), where)
        left_out["point events"] += sum(
            state.start_s == state.stop_s for state in observation.states
        )
        for state in observation.states:
            for number, span in _within_videos(state, observation.offset_s, lengths):
                start_s, stop_s = (round(time_s / paces[number], 6) for time_s in span)
                name = finder.name_of(videos[number])
                yield Clip(
                    videos[number], name, state.label, start_s, stop_s, subject=state.subject
                )


def _within_videos(
    state: boris.State, offset_s: float, lengths: Sequence[float]
) -> Iterator[tuple[int, Span]]:
    """The part of a state in each video of a playlist, but for slivers over a join."""
    if state.stop_s < max(state.start_s, offset_s):
        raise UserError(f"{state.place}: it stops before it starts, or before the video does.")
    for number, length_s in enumerate(lengths):
        start_s, stop_s = max(state.start_s - offset_s, 0), state.stop_s - offset_s
        # Further past the last video's end, it is kept to be reported as damage.
        if number + 1 < len(lengths) or stop_s <= length_s + OVERRUN_S:
            stop_s = min(stop_s, length_s)
        if stop_s - start_s > min(SHORTEST_S, (state.stop_s - state.start_s) / 4):
            yield number, (start_s, stop_s)
        offset_s += length_s


def of_cvat(source: Path, finder: VideoFinder, timings: Timings) -> Iterator[Clip]:
    task = read_cvat(source)
    namesakes = [source.stem + suffix for suffix in sorted(VIDEO_SUFFIXES, key=".mp4".__ne__)]
    return _of_tracks(task.tracks, finder.find([*task.names, *namesakes], source), finder, timings)


def edinburgh_files(source: Path) -> list[Path]:
    """The label files of a copy of that dataset, or of one of its sequences."""
    if source.is_file():
        return [source] if source.suffix.lower() == ".json" else []
    return sorted(
        f for f in source.rglob(edinburgh.LABELS) if f.with_name(edinburgh.VIDEO).exists()
    )


def of_edinburgh(file: Path, finder: VideoFinder, timings: Timings) -> Iterator[Clip]:
    tracks, video = edinburgh.read_edinburgh(file), file.with_name(edinburgh.VIDEO)
    return _of_tracks(tracks, video, finder, timings, edinburgh.FPS)


def _of_tracks(
    tracks: Mapping[str, Boxes],
    video: Path,
    finder: VideoFinder,
    timings: Timings,
    fps: float | None = None,
) -> Iterator[Clip]:
    timing = timings(video, fps)
    check_fit(tracks, timing, f"The annotation of {video}")
    for subject, boxes in tracks.items():
        track = boxes.track(timing)
        for label, span in boxes.states(timing):
            yield Clip(
                video, finder.name_of(video), label, *span, subject=subject, track=track, fps=fps
            )


def _length(video: Path, playlist: Sequence[Path], timings: Timings) -> float:
    try:
        return timings(video).duration_s
    except VideoError:
        if video != playlist[-1]:
            raise  # The times in all later videos depend on it.
        return math.inf  # Its events are reported as unreadable, like any clip's.


def _check_playlist(observation: boris.Observation, known_s: float, where: object) -> None:
    """Old exports name only the videos in which events start. One before them shifts all times."""
    missing_s = (observation.total_s or 0) - known_s
    first_s = min(state.start_s for state in observation.states)
    if missing_s > 1 and (len(observation.videos) > 1 or first_s >= missing_s):
        raise UserError(
            f"{where}: it lasts {observation.total_s:g} s, and the videos that it names only "
            f"{known_s:g} s, so its times cannot be placed. Give the .boris project instead."
        )
