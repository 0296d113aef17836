"""When each of a video's frames appears, found with hardly any decoding."""

import array
import contextlib
from dataclasses import dataclass

import numpy as np

from pigjax.formats.picture import Size
from pigjax.formats.timeline import Timeline
from pigjax.formats.video_file import PathLike, VideoError, open_video


@dataclass(frozen=True, eq=False)
class Timing:
    edges: np.ndarray  # [frames + 1]: when each frame appears, and when the last one ends.
    size: Size  # Of the first frame, in stored pixels after rotation.
    cut_off_s: float

    @property
    def duration_s(self) -> float:
        return float(self.edges[-1])

    def of_frames(self, numbers: np.ndarray) -> np.ndarray:
        """Those past the end appear as it ends."""
        return self.edges[numbers.clip(0, len(self.edges) - 1)]


def timing_of(path: PathLike, *, fps: float | None = None) -> Timing:
    """Reads the whole file, but decodes as little of it as it can."""
    edges, size = array.array("d"), (0, 0)
    with open_video(path) as file:
        timeline = Timeline(file, fps, wanted=lambda start_s, stop_s: False)
        for shown in timeline:
            if shown.is_frame:
                edges.append(shown.start_s)
            if shown.picture and not any(size):
                size = shown.picture.layout.size
    return Timing(np.append(edges, timeline.end_s), size, timeline.cut_off_s)


def player_pace(path: PathLike, timing: Timing, fps: float | None) -> float:
    """A player's seconds to each of ours: it believes the rate that `fps` overrides."""
    with contextlib.suppress(VideoError):  # A raw stream may state none.
        return timing_of(path).duration_s / timing.duration_s if fps else 1
    return 1
