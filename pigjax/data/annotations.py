"""From the files of scoring tools to events, each in the time of one video."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from pigjax.data.clips import Clip
from pigjax.data.video_names import VideoFinder
from pigjax.errors import UserError
from pigjax.formats import boris, edinburgh
from pigjax.formats.cvat import read_cvat
from pigjax.formats.tracks import Boxes
from pigjax.formats.video import OVERRUN_S, VIDEO_SUFFIXES, Timing, VideoError, timing_of

Timings = Callable[
    [Path, float | None], Timing
]  # Of a video, at the rate that it may be known to have.
LeftOut = Counter[str]  # How many of what.


def timings_at(fps: float | None) -> Timings:
    """Each video is read once. The user's `fps` overrides all else."""
    return functools.cache(lambda video, known: timing_of(video, fps=fps or known))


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
        videos = [finder.find([video], where) for video in observation.videos]
        lengths = observation.lengths or [_length(video, videos, timings) for video in videos]
        _check_playlist(observation, sum(lengths), where)
        starts = list(itertools.accumulate(lengths, initial=observation.offset_s))
        for state in observation.states:
            if state.stop_s < max(state.start_s, starts[0]):
                raise UserError(
                    f"{state.place}: it stops before it starts, or before the video does."
                )
            left_out["point events"] += state.stop_s == state.start_s
            for number, video in enumerate(videos):
                start_s, stop_s = (
                    max(state.start_s - starts[number], 0),
                    state.stop_s - starts[number],
                )
                # Further past the last video's end, it is kept to be reported as damage.
                if number + 1 < len(videos) or stop_s <= lengths[number] + OVERRUN_S:
                    stop_s = min(stop_s, lengths[number])
                if (span := (round(start_s, 6), round(stop_s, 6)))[1] > span[0]:
                    yield Clip(
                        video, finder.name_of(video), state.label, *span, subject=state.subject
                    )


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
    for subject, boxes in tracks.items():
        track = boxes.track(timing)
        for label, span in boxes.states(timing):
            yield Clip(
                video, finder.name_of(video), label, *span, subject=subject, track=track, fps=fps
            )


def _length(video: Path, playlist: Sequence[Path], timings: Timings) -> float:
    try:
        return timings(video, None).duration_s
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
