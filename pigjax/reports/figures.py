"""Charts of result tables."""

import io

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter


def learning_curves(history: pd.DataFrame, kept_epoch: int) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, measure, title in zip(
        figure.subplots(1, 2), ("loss", "top1"), ("Loss", "Top-1"), strict=True
    ):
        for split in ("train", "validation"):
            if (column := f"{split}_{measure}") in history:
                axes.plot("epoch", column, ".-", data=history.dropna(subset=column), label=split)
        axes.axvline(kept_epoch, color="grey", linestyle=":", label="kept")
        axes.set(title=title, xlabel="Epoch", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure


def durations_by_class(counts: pd.DataFrame) -> Figure:
    """A bar for each class (a row), stacked by ranges of duration (the columns)."""
    figure = Figure(figsize=(8, 1.5 + 0.35 * len(counts)), layout="constrained")
    axes, starts = figure.subplots(), counts.cumsum(axis=1) - counts
    shades = colormaps["viridis"].resampled(len(counts.columns))
    for number, column in enumerate(counts):
        axes.barh(
            range(len(counts)),
            counts[column],
            left=starts[column],
            color=shades(number),
            label=column,
        )
    axes.set_yticks(range(len(counts)), counts.index, parse_math=False)
    axes.set(xlabel="Clips", ylim=(len(counts) - 0.5, -0.5))
    figure.legend(title="Duration", loc="outside right upper", frameon=False)
    return figure


def drawable(text: str) -> str:
    """File names may hold bytes that are not text."""
    return text.encode(errors="backslashreplace").decode()


def as_picture(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150)
    return buffer.getvalue()
