"""Curves and confusion matrices of several runs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from experiments.papers.table import Runs, history

Panel = Mapping[str, tuple[str, str]]  # By its label, each line's run and column of history.csv.


def curves(panels: Mapping[str, Panel], across: int, runs: Runs) -> Figure:
    """Means over seeds on the validation clips, in a band from the least to the most."""
    down = -(-len(panels) // across)
    figure = Figure(figsize=(max(4 * across, 7), 3 * down + 0.6), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False)
    for axes, (title, lines) in zip(grid.flat, panels.items(), strict=True):
        for label, (run, column) in lines.items():
            histories = [own[column] for own in map(history, runs.get(run, ())) if column in own]
            if histories:
                seeds = pd.concat(histories, axis=1).dropna()
                [line] = axes.plot(seeds.mean(axis=1), ".-", label=label, markersize=3)
                band = seeds.min(axis=1), seeds.max(axis=1)
                axes.fill_between(seeds.index, *band, color=line.get_color(), alpha=0.15, lw=0)
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        if column.endswith("top1"):
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if axes.lines:
            axes.legend(frameon=False, fontsize="small")
    return figure


def confusions(names: tuple[str, ...], runs: Runs) -> Figure:
    """Test clips by label (down) and prediction (across), added up over seeds."""
    figure = Figure(figsize=(4.2 * len(names), 4.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        tested = [run.metrics for run in runs.get(name, ()) if "test" in run.metrics]
        if not tested:
            axes.set_axis_off()
            continue
        counts = np.sum([metrics["test"]["confusion"] for metrics in tested], axis=0)
        shares, classes = counts / counts.sum(1, keepdims=True).clip(min=1), tested[0]["classes"]
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, count, ha="center", va="center", color=colour)
        axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(classes)), classes, parse_math=False)
        axes.set(title=name, xlabel="Predicted", ylabel="Label")
    return figure
