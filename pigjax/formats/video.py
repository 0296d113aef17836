"""The one video reader and writer.

Reading passes through `video_file` (packets), `decoder` (frames), `timeline` (times and losses)
and `picture` (pixels). This module samples the result.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, takewhile
from typing import Generic, TypeVar, cast

import av
import numpy as np

from pigjax.formats.crops import Track
from pigjax.formats.picture import Picture, Size, pictures_of
from pigjax.formats.spans import Span, union
from pigjax.formats.timeline import Shown, Timeline
from pigjax.formats.video_file import PathLike, VideoError, ffmpeg_name, open_video

__all__ = [
    "LOST",
    "OVERRUN_S",
    "VIDEO_SUFFIXES",
    "Sampled",
    "Span",
    "VideoError",
    "VideoInfo",
    "probe",
    "read_clip",
    "read_spans",
    "sample_frames",
    "too_long",
    "write_video",
]

T = TypeVar("T")

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for family in (
        "mp4 m4v mov qt 3gp 3g2 f4v mkv webm avi divx asf wmv flv ogv mxf dv y4m ivf",
        "mpg mpeg mpe ps vob mod tod ts mts m2ts m2t dav ifv",
        "h264 264 avc h265 265 hevc m2v mjpeg mjpg",
    )
    for suffix in family.split()
)

LOST = "lies in a part of the video that is lost"
_ROUNDING_S = 0.002  # Containers and tables round times to milliseconds.
OVERRUN_S = 0.5  # A span may stop this far past the end without counting as a loss.


@dataclass(frozen=True)
class VideoInfo:
    """What decoding a whole file found. A cut-off tail is in `lost`, beyond `duration_s`."""

    frames: int
    duration_s: float
    width: int  # Of the first frame, in stored pixels after rotation.
    height: int
    lost: tuple[Span, ...]
    times: np.ndarray = field(compare=False, repr=False)  # [frames], when each frame appears.

    def lost_within(self, start_s: float, stop_s: float) -> tuple[Span, ...]:
        """What `read_spans` reports as lost of this span."""
        lost: list[Span] = []
        for first, last in self.lost:
            if first < min(stop_s, self.duration_s) and last > start_s:
                _add_span(lost, max(first, start_s), min(last, stop_s, self.duration_s))
        cut_off_s = max([last - self.duration_s for _, last in self.lost[-1:]] + [0])
        _add_tail(lost, self.duration_s, cut_off_s, stop_s)
        return tuple(lost)


@dataclass(frozen=True)
class Sampled(Generic[T]):
    """A span's frames, and the parts of it, in the video's time, that had no picture."""

    frames: list[T]
    times: list[float]  # When each frame's picture first appeared in the video.
    lost: tuple[Span, ...]


def probe(path: PathLike, *, fps: float | None = None) -> VideoInfo:
    """Decodes the whole file, since headers cannot be trusted. `fps` overrides its timing."""
    times: list[float] = []
    lost: list[Span] = []
    with open_video(path) as file:
        timeline = Timeline(file, fps)
        for start_s, stop_s, picture, _ in timeline:
            if picture is None:
                _add_span(lost, start_s, stop_s)
                continue
            if not times:
                height, width = picture.layout.size
            times.append(start_s)
    _add_span(lost, timeline.end_s, timeline.end_s + timeline.cut_off_s)
    return VideoInfo(len(times), timeline.end_s, width, height, tuple(lost), np.array(times))


def read_spans(
    path: PathLike,
    spans: Sequence[Span],
    *,
    rate: float,
    short_side: int,
    fps: float | None = None,
    encode: Callable[[np.ndarray], T],
    max_duration_s: float,
    tracks: Sequence[Track | None] = (),
) -> Iterator[tuple[int, Sampled[T] | VideoError]]:
    """Samples spans of a video in one pass, and yields each with its index once it is complete.

    A span gets the picture on screen at `start_s + k / rate`, up to its stop or the video's end,
    as `encode` of upright uint8 RGB [H, W, 3]. Lost time repeats the picture before it or, at the
    start of a span, the one after. Spans may share frames, so treat them as read-only. With
    `tracks`, each span's pictures are crops that follow its own.

    A span that cannot be read is yielded as a VideoError; a file that cannot be read raises one.
    """
    if not (0 < rate < math.inf and short_side > 0):
        raise ValueError(f"rate and short_side must be positive, not {rate} and {short_side}")
    waiting: deque[_Sampler[T]] = deque()
    active: list[_Sampler[T]] = []

    def wanted(start_s: float, stop_s: float) -> bool:
        upcoming = takewhile(lambda sampler: sampler.start_s <= stop_s, waiting)
        return any(sampler.stop_s + _ROUNDING_S >= start_s for sampler in chain(active, upcoming))

    with open_video(path) as file:
        samplers = [
            _Sampler[T](path, index, *span, rate, short_side, max_duration_s, track)
            for index, (span, track) in enumerate(
                zip(spans, tracks or [None] * len(spans), strict=True)
            )
        ]
        yield from (s.refuse("is not a span of time from 0 on") for s in samplers if not s.is_valid)
        waiting.extend(sorted((s for s in samplers if s.is_valid), key=lambda s: s.start_s))
        del samplers  # Finished spans must not keep their frames alive.
        if not waiting:
            return
        timeline = Timeline(file, fps, wanted)
        for shown in timeline:
            while waiting and waiting[0].start_s < _last_moment(shown):
                active.append(waiting.popleft())
            source = _Source(shown.picture, shown.start_s, encode) if shown.picture else None
            results = [sampler.take(shown, source) for sampler in active]
            active = [s for s, result in zip(active, results, strict=True) if result is None]
            yield from filter(None, results)
            if not (active or waiting):
                return
    yield from (sampler.finish_at_end(timeline) for sampler in active)
    past_end = f"starts after the video, which ends at {timeline.end_s:g} s"
    yield from (sampler.refuse(past_end) for sampler in waiting)


def read_clip(
    path: PathLike,
    *,
    rate: float,
    short_side: int,
    start_s: float = 0,
    stop_s: float = math.inf,
    fps: float | None = None,
    max_duration_s: float = 600,
) -> np.ndarray:
    """One span as uint8 [T, H, W, 3]. See `read_spans`, which also reports what was lost."""
    [(_, result)] = read_spans(
        path,
        [(start_s, stop_s)],
        rate=rate,
        short_side=short_side,
        fps=fps,
        encode=np.asarray,
        max_duration_s=max_duration_s,
    )
    if isinstance(result, VideoError):
        raise result
    return np.stack(result.frames)


def sample_frames(
    frames: Iterable[np.ndarray],
    *,
    fps: float,
    rate: float,
    short_side: int,
    encode: Callable[[np.ndarray], T],
    max_duration_s: float,
) -> Sampled[T]:
    """Samples uint8 RGB frames [H, W, 3] as `read_spans` would a whole video of them."""
    name = "The frames"
    sampler = _Sampler[T](name, 0, 0, math.inf, rate, short_side, max_duration_s)
    for number, picture in enumerate(pictures_of(frames, name)):
        shown = Shown(number / fps, (number + 1) / fps, picture)
        if refusal := sampler.take(shown, _Source(picture, shown.start_s, encode)):
            raise cast(VideoError, refusal[1])
    if isinstance(result := sampler.finish()[1], VideoError):
        raise VideoError(name, "there are none")
    return result


def write_video(path: PathLike, frames: Iterable[np.ndarray], fps: float) -> None:
    """Writes uint8 RGB frames [H, W, 3] as H.264 in MP4. An odd side grows by one pixel."""
    rest = iter(frames)
    first = next(rest, None)
    if first is None:
        raise ValueError("a video needs at least one frame")
    padding = [(0, side % 2) for side in first.shape[:2]] + [(0, 0)]  # Players need even sides.
    # x264's output depends on its number of threads, and on the processor unless told not to.
    options = {"preset": "veryfast", "crf": "18", "x264-params": "threads=1:cpu-independent=1"}
    with av.open(ffmpeg_name(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.height, codec.width = (side + side % 2 for side in first.shape[:2])
        codec.pix_fmt = "yuv420p"
        codec.colorspace = 6  # BT.601, as converted; players guess 709 for HD.
        for rgb in chain([first], rest):
            if rgb.shape != first.shape:
                raise ValueError(f"frames differ in shape: {first.shape} and {rgb.shape}")
            frame = av.VideoFrame.from_ndarray(np.pad(rgb, padding, "edge"), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


@dataclass
class _Source(Generic[T]):
    """A picture that is converted and encoded when first used, however many spans use it."""

    picture: Picture
    time_s: float
    encode: Callable[[np.ndarray], T]
    _encoded: dict[Size | Track, T] = field(default_factory=dict)
    _whole: np.ndarray | None = None

    def encoded(self, size: Size) -> T:
        if size not in self._encoded:
            self._encoded[size] = self.encode(self.picture.rgb(size))
        return self._encoded[size]

    def cropped(self, track: Track, short_side: int) -> T:
        if track not in self._encoded:
            if self._whole is None:
                self._whole = self.picture.whole()
            crop = track.crop(self._whole, self.picture.layout.size, self.time_s, short_side)
            self._encoded[track] = self.encode(crop)
        return self._encoded[track]


@dataclass
class _Sampler(Generic[T]):
    """Collects one span's frames as the timeline passes."""

    path: PathLike
    index: int
    start_s: float
    stop_s: float
    rate: float
    short_side: int
    max_duration_s: float
    track: Track | None = None
    _frames: list[T] = field(default_factory=list)
    _times: list[float] = field(default_factory=list)
    _lost: list[Span] = field(default_factory=list)
    _on_screen: _Source[T] | None = None
    _size: Size | None = None

    @property
    def is_valid(self) -> bool:
        return 0 <= self.start_s <= self.stop_s

    def take(
        self, shown: Shown, source: _Source[T] | None
    ) -> tuple[int, Sampled[T] | VideoError] | None:
        """Samples the next piece of the timeline, and returns the result if that ends the span."""
        reached_s = min(shown.stop_s, self.stop_s)
        if reached_s - self.start_s > self.max_duration_s + _ROUNDING_S:
            return self.refuse(too_long(self.max_duration_s))
        if source is None:
            _add_span(self._lost, max(shown.start_s, self.start_s), reached_s)
        self._on_screen = source or self._on_screen
        due = self._samples_before(min(_last_moment(shown), self.stop_s))
        if self._on_screen and due > len(self._frames):
            layout = self._on_screen.picture.layout
            if not self._frames and self.track and self.track.misses(*layout.size):
                return self.refuse("follows boxes outside the {1}x{0} frame".format(*layout.size))
            self._size = self._size or layout.scaled_size(self.short_side)
            if self.track:
                frame = self._on_screen.cropped(self.track, self.short_side)
            else:
                frame = self._on_screen.encoded(self._size)
            self._frames += [frame] * (due - len(self._frames))
            self._times += [self._on_screen.time_s] * (due - len(self._times))
        if self.stop_s <= shown.stop_s + _ROUNDING_S and due == self._samples_before(self.stop_s):
            return self.finish()
        return None

    def finish_at_end(self, timeline: Timeline) -> tuple[int, Sampled[T] | VideoError]:
        _add_tail(self._lost, timeline.end_s, timeline.cut_off_s, self.stop_s)
        return self.finish()

    def refuse(self, fault: str) -> tuple[int, VideoError]:
        stop = "the end" if self.stop_s == math.inf else f"{self.stop_s:g} s"
        cause = f"the span from {self.start_s:g} s to {stop} {fault}"
        return self.index, VideoError(self.path, cause)

    def finish(self) -> tuple[int, Sampled[T] | VideoError]:
        if not self._frames:
            return self.refuse(LOST)
        return self.index, Sampled(self._frames, self._times, tuple(self._lost))

    def _samples_before(self, time_s: float) -> int:
        return max(1, math.ceil((time_s - self.start_s) * self.rate - 1e-6))


def _last_moment(shown: Shown) -> float:
    """A sample just short of the next piece belongs to that one, whose time was rounded up."""
    return shown.stop_s - min(_ROUNDING_S, (shown.stop_s - shown.start_s) / 4)


def too_long(limit_s: float) -> str:
    return f"is longer than the limit of {limit_s:g} s: list it as shorter events in a table"


def _add_tail(lost: list[Span], end_s: float, cut_off_s: float, stop_s: float) -> None:
    """Appends what a span that stops at `stop_s` misses beyond the video's end."""
    if stop_s == math.inf:
        _add_span(lost, end_s, end_s + cut_off_s)
    elif stop_s > end_s + (0 if cut_off_s else OVERRUN_S):
        _add_span(lost, end_s, stop_s)


def _add_span(spans: list[Span], start_s: float, stop_s: float) -> None:
    """Appends a span unless it is empty, joining it to the last one if they touch."""
    spans[-1:] = union([*spans[-1:], (start_s, stop_s)])
