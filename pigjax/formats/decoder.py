"""From packets to pictures with the file's own timestamps, passing over what nobody wants."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise

import av
import numpy as np

from pigjax.formats.picture import Layout, Picture, Size, check_size
from pigjax.formats.video_file import VideoError, VideoFile

REORDER = 8  # Frames are stored fewer than this many places from where they are shown.

# A run outlasts the frames held in the decoder and the timeline, yet fits in memory.
_MIN_RUN, _MAX_RUN = 32, 600
_MAX_STATED_FPS = 300  # Above this, a raw stream states its clock and not its frame rate.

Run = list[av.Packet]


@dataclass
class Stamped:
    """A frame in showing order. It has no picture if it was damaged or passed over."""

    stamp_s: float | None
    picture: Picture | None
    near_damage: bool = False


class Decoder:
    """Decodes a file once. With `fps`, and in raw streams, frames are counted and not timed."""

    def __init__(self, file: VideoFile, fps: float | None) -> None:
        self.fps = fps
        self.failed_at_end = 0  # Packets since the last one that decoded.
        self._file = file
        self._codec = file.stream.codec_context
        # Frame threads would blame errors on the wrong packet; callers run files in parallel.
        self._codec.thread_count = 1
        self._first_pixel_aspect = self._codec.sample_aspect_ratio
        self._layouts: dict[Size, Layout] = {}
        self._count = 0
        self._since_damage = math.inf
        check_size(file.path, self._codec.height, self._codec.width)

    def frames(self, wanted: Callable[[float, float], bool]) -> Iterator[Stamped]:
        """Every frame. `wanted` says whether pictures between two timestamps are needed."""
        previous: Run = []
        for run, following in pairwise(chain(_runs(self._packets()), [[]])):
            stamps = self._unneeded_stamps(previous, run, following, wanted)
            if stamps:
                yield from self._decode(None)
                self._pass_over(run)
                yield from (Stamped(stamp_s, None) for stamp_s in stamps)
            else:
                for packet in run:
                    yield from self._decode(packet)
            previous = run
        yield from self._decode(None)
        if not self._layouts:
            raise VideoError(self._file.path, "it is not a video: no frame in it can be decoded")

    def _packets(self) -> Iterator[av.Packet]:
        in_order = not self._codec.has_b_frames
        for packet in self._file.packets():
            if packet.pts is None and in_order:  # AVI gives only the time of decoding.
                packet.pts = packet.dts
            yield packet

    def _unneeded_stamps(
        self, previous: Run, run: Run, following: Run, wanted: Callable[[float, float], bool]
    ) -> list[float]:
        """The run's timestamps if it can go undecoded without changing any result, else none."""
        if self.fps or not (self._layouts and following and following[0].is_keyframe):
            return []
        packets = previous + run + following
        if any(packet.pts is None or packet.is_discard for packet in packets):
            return []
        stamps = np.array([packet.pts for packet in packets]) * self._file.tick_s
        order = np.argsort(stamps)
        displacement = np.abs(order - np.arange(len(order))).max()
        if displacement >= REORDER - 1 or not np.diff(stamps[order]).all():
            return []
        # The run before a wanted one is decoded too: open GOPs and gradual refresh lean on it.
        ahead = stamps[len(previous) :]
        return [] if wanted(ahead.min(), ahead.max()) else sorted(ahead[: len(run)].tolist())

    def _pass_over(self, run: Run) -> None:
        """Reads only the headers, since a change of size may be announced just once."""
        self._codec.flush_buffers()
        self._codec.skip_frame = "ALL"
        for packet in run:
            if packet.is_keyframe:
                with suppress(av.FFmpegError):
                    self._codec.decode(packet)
        self._codec.skip_frame = "DEFAULT"
        self._codec.flush_buffers()

    def _decode(self, packet: av.Packet | None) -> Iterator[Stamped]:
        """The frames that a packet releases. None releases all that the decoder still holds."""
        if packet is not None and packet.is_corrupt:
            self._since_damage = 0
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            if packet is not None and not packet.is_discard:
                yield from self._fail(packet)
            return
        if packet is not None:
            self.failed_at_end = 0
        for frame in frames:
            picture = self._picture(frame)
            self._since_damage = 0 if frame.is_corrupt else self._since_damage + 1
            ticks = frame.dts if frame.pts is None else frame.pts
            yield Stamped(self._stamp(ticks), picture, self._since_damage <= REORDER)

    def _fail(self, packet: av.Packet) -> Iterator[Stamped]:
        self._since_damage = 0
        self.failed_at_end += 1
        # Later timestamps reveal a loss, except at the very start and where frames are counted.
        # A recording that merely begins between keyframes has lost nothing.
        takes_time = self.fps if self._count else self._file.is_indexed_start(packet)
        if takes_time:
            yield Stamped(self._stamp(packet.pts), None)

    def _stamp(self, ticks: int | None) -> float | None:
        self._count += 1
        if self._file.is_raw and not self.fps:
            self.fps = float(self._codec.framerate or 0)
            if not 0 < self.fps <= _MAX_STATED_FPS:
                cause = "it is a raw stream with no timestamps and no frame rate: set `data.fps`"
                raise VideoError(self._file.path, cause)
        if self.fps:
            return (self._count - 1) / self.fps
        return None if ticks is None else ticks * self._file.tick_s

    def _picture(self, frame: av.VideoFrame) -> Picture:
        size = frame.height, frame.width
        if size not in self._layouts:
            pixel_aspect = self._codec.sample_aspect_ratio
            if pixel_aspect == self._first_pixel_aspect or not self._layouts:
                # The container overrules the bitstream, until the bitstream changes.
                pixel_aspect = self._file.stream.sample_aspect_ratio or pixel_aspect
            self._layouts[size] = Layout.of(self._file, frame, float(pixel_aspect or 1))
        return Picture(frame, self._layouts[size])


def _runs(packets: Iterable[av.Packet]) -> Iterator[Run]:
    """Groups packets into runs of whole GOPs, splitting only a GOP that is very long."""
    run: Run = []
    for packet in packets:
        if len(run) >= (_MIN_RUN if packet.is_keyframe else _MAX_RUN):
            yield run
            run = []
        run.append(packet)
    yield run
