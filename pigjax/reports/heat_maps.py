"""Pictures of a model's activations over a clip's frames."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from pigjax.reports.figures import drawable

CHANNELS_SHOWN = 6


def grad_cam(
    title: str, frames: np.ndarray, times: Sequence[float], heat: Mapping[str, np.ndarray]
) -> Figure:
    """The frames [N, H, W, 3], and below them each row of heat [N, H, W] on a scale of its own."""
    figure, grid = picture_grid(title, ["", *heat], [f"{time:.2f} s" for time in times], frames[0])
    for axes, frame in zip(grid[0], frames, strict=True):
        axes.imshow(frame)
    for row, cams in zip(grid[1:], heat.values(), strict=True):
        for axes, frame, cam in zip(row, frames, cams, strict=True):
            axes.imshow(frame.mean(-1), cmap="gray", vmin=0, vmax=255)
            axes.imshow(cam, cmap="inferno", vmin=0, vmax=cams.max() or 1, alpha=0.65)
    return figure


def feature_maps(title: str, frame: np.ndarray, maps: Mapping[str, np.ndarray]) -> Figure:
    """A row for each stage's [h, w, c]: its mean, and the channels that vary most."""
    columns = ["Frame", "Mean", "Channels that vary most", *[""] * (CHANNELS_SHOWN - 1)]
    figure, grid = picture_grid(title, [name.replace("/", "\n") for name in maps], columns, frame)
    extent = (0, frame.shape[1], frame.shape[0], 0)
    for (first, *rest), output in zip(grid, maps.values(), strict=True):
        first.imshow(frame, extent=extent)
        order = np.argsort(-output.std((0, 1)))
        pictures = [output.mean(-1), *np.moveaxis(output[..., order[:CHANNELS_SHOWN]], -1, 0)]
        for axes, picture in zip(rest, pictures, strict=False):
            axes.imshow(picture, extent=extent, interpolation="nearest")
    return figure


def picture_grid(
    title: str, rows: Sequence[str], columns: Sequence[str], frame: np.ndarray
) -> tuple[Figure, np.ndarray]:
    height = 1.7 * float(np.clip(frame.shape[0] / frame.shape[1], 0.5, 2))
    size = (max(1.7 * len(columns) + 0.6, 6), height * len(rows) + 0.7)
    figure = Figure(figsize=size, layout="compressed")
    figure.suptitle(drawable(title), parse_math=False)
    grid = figure.subplots(len(rows), len(columns), squeeze=False)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for axes, name in zip(grid[:, 0], rows, strict=True):
        axes.set_ylabel(name)
    for axes, name in zip(grid[0], columns, strict=True):
        axes.set_title(name, fontsize="small")
    return figure, grid
