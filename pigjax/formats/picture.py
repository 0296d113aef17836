"""From a decoded frame to upright RGB in true proportions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from pigjax.formats.video_file import PathLike, VideoError, VideoFile

MAX_SIDE = 8192
MAX_ASPECT = 16

Size = tuple[int, int]  # Height, width.

_SCALING = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# The scaler refuses reserved and exotic matrices, which cameras state by mistake.
_KNOWN_MATRICES = {0, 1, 4, 5, 6, 7, 9}
_UNSPECIFIED_MATRIX = 2


def check_size(path: PathLike, height: int, width: int, pixel_aspect: float = 1.0) -> None:
    """Refuses frames that would exhaust memory, as they are or once scaled."""
    if max(height, width) > MAX_SIDE:
        cause = f"its frames are {width}x{height}, and the limit is {MAX_SIDE} pixels a side"
        raise VideoError(path, cause)
    shown = (width * pixel_aspect, height)
    if max(shown) > MAX_ASPECT * min(shown):
        cause = f"its frames show as {shown[0]:.0f}x{height}, and the limit is {MAX_ASPECT} to 1"
        raise VideoError(path, cause)


@dataclass(frozen=True)
class Layout:
    """How a stream's frames of one size are meant to be shown."""

    size: Size  # Stored pixels, after rotation.
    aspect: float  # True width over height, after rotation.
    transposed: bool
    flipped_axes: tuple[int, ...]
    scaler: VideoReformatter = field(default_factory=VideoReformatter)

    @classmethod
    def of(cls, file: VideoFile, frame: av.VideoFrame, pixel_aspect: float) -> "Layout":
        check_size(file.path, frame.height, frame.width, pixel_aspect)
        matrix = frame.side_data.get("DISPLAYMATRIX")  # x' = a x + c y, y' = b x + d y
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        transposed = bool(abs(b) > abs(a))
        signs = (b, c) if transposed else (d, a)
        flipped_axes = tuple(axis for axis, sign in enumerate(signs) if sign < 0)
        aspect = frame.width * pixel_aspect / frame.height
        if transposed:
            return cls((frame.width, frame.height), 1 / aspect, transposed, flipped_axes)
        return cls((frame.height, frame.width), aspect, transposed, flipped_axes)

    def scaled_size(self, short_side: int) -> Size:
        if self.aspect >= 1:
            return short_side, round(short_side * self.aspect)
        return round(short_side / self.aspect), short_side


@dataclass(frozen=True)
class Picture:
    """A decoded frame, not yet converted."""

    frame: av.VideoFrame
    layout: Layout

    def rgb(self, size: Size, scaling: int = _SCALING) -> np.ndarray:
        """Returns uint8 [height, width, 3], between black bars if `size` has another shape."""
        frame, layout = self.frame, self.layout
        height, width = size
        if layout.scaled_size(min(size)) != size:
            height = max(1, min(height, round(size[1] / layout.aspect)))
            width = max(1, min(width, round(size[0] * layout.aspect)))
        if frame.colorspace not in _KNOWN_MATRICES:
            frame.colorspace = _UNSPECIFIED_MATRIX
        columns, rows = (height, width) if layout.transposed else (width, height)
        pixels = layout.scaler.reformat(
            frame, columns, rows, "rgb24", interpolation=scaling, threads=1
        ).to_ndarray()
        upright = np.flip(
            pixels.swapaxes(0, 1) if layout.transposed else pixels, layout.flipped_axes
        )
        if (height, width) == size:
            return np.ascontiguousarray(upright)
        top, left = (size[0] - height) // 2, (size[1] - width) // 2
        canvas = np.zeros((*size, 3), np.uint8)
        canvas[top : top + height, left : left + width] = upright
        return canvas

    def whole(self) -> np.ndarray:
        """At full size, to crop from. Colour is less exact at edges, and ten times as quick."""
        return self.rgb(self.layout.scaled_size(min(self.layout.size)), Interpolation.AREA)


def pictures_of(frames: Iterable[np.ndarray], name: str) -> Iterator[Picture]:
    """Frames in memory, to be scaled just as decoded ones are."""
    layout = None
    for rgb in map(np.asarray, frames):
        if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
            cause = f"each must be uint8 RGB [height, width, 3], not {rgb.dtype} {list(rgb.shape)}"
            raise VideoError(name, cause)
        height, width, _ = rgb.shape
        if layout is None or layout.size != (height, width):
            check_size(name, height, width)
            layout = Layout((height, width), width / height, transposed=False, flipped_axes=())
        yield Picture(av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24"), layout)
