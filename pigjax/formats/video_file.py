"""A local video file as a stream of compressed packets, or the reason why it is not one."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from pigjax.errors import UserError

PathLike = str | os.PathLike[str]

# Only formats that hold their own frames. Playlists, scripts and numbered image sequences make
# FFmpeg open other files or URLs, and it would play a text file as terminal art.
_DEMUXERS = (
    "asf,av1,avi,dhav,dv,flv,h263,h264,hevc,hxvs,ifv,ivf,live_flv,m4v,matroska,mjpeg,mov,mpeg,"
    "mpegts,mpegvideo,mpjpeg,mxf,nut,obu,ogg,rm,vvc,wtv,yuv4mpegpipe,"
    "aac,flac,mp3,wav"  # Sound, to be refused by its proper name.
)
_STILL_IMAGE_BRANDS = (b"avif", b"heic", b"heix", b"mif1")  # Photos in MP4's container.
_MAX_READ_FAILURES = 100
# PyAV 18 fails on a title that is not UTF-8 unless told otherwise.
_ANY_TITLE: dict = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


class VideoError(UserError):
    """A video, or a span of one, that cannot be read."""

    def __init__(self, path: PathLike, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class VideoFile:
    """The main video stream of an open file."""

    def __init__(self, path: PathLike, container: InputContainer, head: bytes) -> None:
        still = Disposition.attached_pic | Disposition.timed_thumbnails
        streams = [stream for stream in container.streams.video if not stream.disposition & still]
        if not streams:
            raise VideoError(path, "it holds no video stream")
        streams = [stream for stream in streams if stream.codec_context]
        if not streams:
            raise VideoError(path, "its video codec is not supported")
        self.path = path
        self.stream = max(
            streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height
        )
        self.tick_s = float(self.stream.time_base or 0)
        self.is_raw = bool(container.format.flags & av.format.Flags.no_timestamps.value)
        self._container = container
        self._head = head
        self._reached_s: dict[int, float] = {}  # Where the packets of each stream end.

    def packets(self) -> Iterator[av.Packet]:
        """The stream's packets in stored order, carrying on past unreadable stretches."""
        failures = 0
        while failures < _MAX_READ_FAILURES:
            try:
                for packet in self._container.demux():
                    stamp = packet.dts if packet.pts is None else packet.pts
                    if stamp is None and not packet.size:  # PyAV's end marker.
                        return
                    failures, index = 0, packet.stream_index
                    if stamp is not None:
                        end_s = (stamp + (packet.duration or 0)) * float(packet.time_base)
                        self._reached_s[index] = max(end_s, self._reached_s.get(index, end_s))
                    if packet.size and index == self.stream.index:
                        yield packet
                return
            except av.FFmpegError as error:
                failures += 1
                # Junk is passed over, but a disk that has gone must not look like the video's end.
                if failures == _MAX_READ_FAILURES and isinstance(error, OSError):
                    raise VideoError(self.path, f"it cannot be read ({error.strerror})") from error

    def is_indexed_start(self, packet: av.Packet) -> bool:
        """Whether the index lists this as the first keyframe. Damage clears the packet's flag."""
        entries = self.stream.index_entries
        if self.is_raw or not len(entries):
            return False
        return entries[0].is_keyframe and entries[0].timestamp in (packet.dts, packet.pts)

    def cut_off_s(self) -> float:
        """After the last packet: how much more the header promised, if the file was cut off.

        Headers of whole files overstate too, so a long duration alone is not taken as proof.
        """
        container, stream = self._container, self.stream
        size = container.size or 0
        reached_s = self._reached_s.get(stream.index, 0.0)
        match container.format.name.split(",")[0]:
            case "avi" if int.from_bytes(self._head[4:8], "little") > size:
                return max(0.0, stream.frames * self.tick_s - reached_s)
            case "mov" if any(entry.pos + entry.size > size for entry in stream.index_entries):
                stated_s = ((stream.start_time or 0) + (stream.duration or 0)) * self.tick_s
                return max(0.0, stated_s - reached_s)
            case "matroska" if _matroska_size(self._head) > size:
                return max(0.0, (container.duration or 0) / av.time_base - reached_s)
            case "flv":
                # It states no size, and its duration covers the sound, which may run on.
                stated_s = (container.duration or 0) / av.time_base
                if stated_s > max(self._reached_s.values(), default=0.0) + 1:
                    return stated_s - reached_s
        return 0.0


def _matroska_size(head: bytes) -> int:
    """The bytes that the segment claims, or 0 where a live recorder left that open."""
    field = head.partition(b"\x18\x53\x80\x67")[2]
    if not field:
        return 0
    length = 9 - field[0].bit_length()  # The leading zeros count the bytes of the number.
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(field[:length], "big") & unknown
    return 0 if size == unknown else size


@contextmanager
def open_video(path: PathLike) -> Iterator[VideoFile]:
    """Opens a local file, whatever its name, and turns FFmpeg's failures into VideoError."""
    head = _read_head(path)
    is_mp4 = head[4:8] == b"ftyp"
    if is_mp4 and head[8:12] in _STILL_IMAGE_BRANDS:
        raise VideoError(path, "it is an image, not a video")
    options = {
        "format_whitelist": _DEMUXERS,
        "protocol_whitelist": "file",
        # Guessed timestamps are wrong with B-frames. And AVI numbers its frames by counting,
        # so only reading by its index ("sortdts") keeps the time right after damage.
        "fflags": "-genpts+sortdts",
        "correct_ts_overflow": "0",  # It would turn a step back at a join into a day's wait.
    }
    try:
        container = av.open(ffmpeg_name(path), container_options=options, **_ANY_TITLE)
    except av.FFmpegError as error:
        no_index = "it is an MP4 without its index, as when a recording or a copy is interrupted"
        unknown = "it is not a video, or its header is damaged"
        raise VideoError(path, no_index if is_mp4 else unknown) from error
    with container:
        try:
            yield VideoFile(path, container, head)
        except av.FFmpegError as error:
            raise VideoError(path, f"it cannot be decoded ({error.strerror})") from error


def ffmpeg_name(path: PathLike) -> str:
    """The prefix keeps FFmpeg from reading a name such as `12:30.mp4` as a protocol."""
    return f"file:{os.fspath(path)}"


def _read_head(path: PathLike) -> bytes:
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):  # Opening a pipe would wait for ever.
            raise VideoError(path, "it is not a file")
        with Path(path).open("rb") as file:
            head = file.read(128)
    except (FileNotFoundError, ValueError) as error:
        raise VideoError(path, "no such file") from error
    except OSError as error:
        raise VideoError(path, f"it cannot be opened ({error.strerror})") from error
    if not head:
        raise VideoError(path, "the file is empty")
    return head
