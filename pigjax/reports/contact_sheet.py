"""Frames from before, during and after events, which show whether labels and video line up."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from pigjax.data.clips import Clip
from pigjax.data.decoding import Sampling, decode_frames_of
from pigjax.formats import jpeg, spans
from pigjax.reports.figures import drawable
from pigjax.reports.heat_maps import picture_grid

MOST_ROWS = 24
COLUMNS = ("1 s before", "Start", "", "", "End", "1 s after")
_FRAME_S = 0.1


def contact_sheet(clips: Sequence[Clip], fps: float | None) -> Figure:
    """A row for a few clips of each class, from early in the list to late. Each has its stop."""
    by_label = defaultdict(list)
    for clip in clips:
        by_label[clip.label].append(clip)
    each = max(MOST_ROWS // len(by_label), 1)
    shown = [
        own[number]
        for _, own in sorted(by_label.items())[: 2 * MOST_ROWS]
        for number in np.unique(np.linspace(0, len(own) - 1, each).round().astype(int))
    ]
    moments = {}
    for row, clip in enumerate(shown):
        during = np.linspace(
            clip.start_s, max(clip.stop_s - _FRAME_S, clip.start_s), len(COLUMNS) - 2
        )
        for column, time_s in enumerate([clip.start_s - 1, *during, clip.stop_s + 1]):
            moment = dataclasses.replace(clip, start_s=time_s, stop_s=time_s + _FRAME_S)
            if not clip.track or spans.within(moment.span, clip.track.spans):
                moments[row, column] = moment
    decoded = decode_frames_of(list(moments.values()), Sampling(1, 120, fps))
    pictures = {
        place: jpeg.decode(frames[0])
        for place, frames in zip(moments, decoded, strict=True)
        if frames
    }
    names = [
        drawable(
            f"{clip.label}\n{clip.name[-40:]}\n{str(clip).removeprefix(clip.name).strip(' ()')}"
        )
        for clip in shown
    ]
    figure, grid = picture_grid(
        "", [""] * len(shown), COLUMNS, next(iter(pictures.values()), np.ones((3, 4)))
    )
    for axes, name in zip(grid[:, 0], names, strict=True):
        axes.set_ylabel(
            name, rotation=0, ha="right", va="center", fontsize="small", parse_math=False
        )
    for (row, column), picture in pictures.items():
        grid[row, column].imshow(picture, alpha=1 if 0 < column < len(COLUMNS) - 1 else 0.6)
    figure.set_figwidth(figure.get_figwidth() + 2.5)
    return figure
