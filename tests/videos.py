"""Small videos whose frames show their own index, so a test can tell which frame it was given."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from pigjax.formats import jpeg

GRID = 4  # A frame is GRID x GRID black or white blocks: the bits of its index, lowest first.


def painted(index: int, height: int = 48, width: int = 64) -> np.ndarray:
    """Returns uint8 [height, width, 3]."""
    bits = (index >> np.arange(GRID * GRID) & 1).reshape(GRID, GRID)
    blocks = bits[np.arange(height) * GRID // height][:, np.arange(width) * GRID // width]
    return np.repeat(blocks[..., None] * 255, 3, axis=-1).astype(np.uint8)


def index_of(rgb: np.ndarray) -> int:
    """Reads a painted frame [H, W, 3] of any size."""
    rows, columns = (((np.arange(GRID) + 0.5) * side / GRID).astype(int) for side in rgb.shape[:2])
    bits = rgb[rows][:, columns].mean(axis=-1).ravel() > 127
    return int(bits @ (1 << np.arange(GRID * GRID)))


def indices(frames: Iterable[np.ndarray]) -> list[int]:
    return [index_of(rgb) for rgb in frames]


def make_video(
    path: Path,
    frames: int | Iterable[int | np.ndarray] = 25,
    *,
    fps: int | Fraction = 25,
    times: Sequence[float] | None = None,
    size: tuple[int, int] = (48, 64),
    codec: str = "libx264",
    format: str | None = None,
    pix_fmt: str = "yuv420p",
    options: dict[str, str] | None = None,
    muxer_options: dict[str, str] | None = None,
    configure: Callable[[av.VideoStream], object] = lambda stream: None,
    edit: Callable[[av.Packet], object] = lambda packet: None,
) -> Path:
    """Writes a video, making its folder, and returns its path.

    `frames` is a count of painted frames, or their indices, or RGB arrays. `times` overrides the
    even spacing, `size` is (height, width), and `options` go to the encoder. `configure` may
    change the stream before it is written, and `edit` each packet.
    """
    pictures = [
        frame if isinstance(frame, np.ndarray) else painted(frame, *size)
        for frame in (range(frames) if isinstance(frames, int) else frames)
    ]
    tick = 1 / Fraction(fps) if times is None else Fraction(1, 1000)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", format, container_options=muxer_options) as container:
        stream = container.add_stream(codec, fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        stream.codec_context.time_base = tick
        stream.codec_context.thread_count = 1
        configure(stream)
        packets: list[av.Packet] = []
        for index, rgb in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(
                format=pix_fmt,
                dst_colorspace="itu709" if stream.codec_context.colorspace == 1 else None,
                dst_color_range=stream.codec_context.color_range,
                threads=1,
            )
            frame.time_base = tick
            frame.pts = index if times is None else round(times[index] / tick)
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            edit(packet)
            container.mux(packet)
    return path


def join(path: Path, *pieces: Path) -> Path:
    """Joins streams byte by byte, as recorders and `cat` do."""
    path.write_bytes(b"".join(piece.read_bytes() for piece in pieces))
    return path


def byte_at(path: Path, time_s: float) -> int:
    """Where the first packet from that time on is stored."""
    with av.open(f"file:{path}") as container:
        packets = list(container.demux(video=0))
        pts = (packets[0].pts or 0) + round(time_s / packets[0].time_base)
        return next(packet.pos for packet in packets if packet.pos and (packet.pts or 0) >= pts)


def spoil(path: Path, start_s: float, stop_s: float) -> Path:
    """Overwrites the bytes that hold a stretch of the video."""
    start, stop = byte_at(path, start_s), byte_at(path, stop_s)
    data = path.read_bytes()
    path.write_bytes(data[:start] + b"\xaa" * (stop - start) + data[stop:])
    return path


def cut_off(path: Path, time_s: float) -> Path:
    """Drops the file's bytes from that time on."""
    path.write_bytes(path.read_bytes()[: byte_at(path, time_s)])
    return path


def painted_record(frames, width=48, label=0):
    return {"frames": [jpeg.encode(painted(n, 48, width)) for n in range(frames)], "label": label}
