"""Charts of behaviour over time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pigjax.analysis.recordings import Placed, as_table
from pigjax.data.clips import UNCERTAIN
from pigjax.reports.figures import drawable

MOST_ROWS, MOST_PENS = 60, 12
_COLUMNS = 1500  # Of the ethogram, however many bouts there are.
_DAY_S = 86400


def colours_of(classes: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """RGB from 0 to 255. Grey is kept for uncertain time."""
    palette = [colormaps["tab10"](n) for n in range(10) if n != 7]
    if len(classes) > len(palette):
        palette = list(colormaps["turbo"](np.linspace(0.05, 0.95, len(classes))))
    colours = (tuple(round(255 * part) for part in colour[:3]) for colour in palette)
    return dict(zip(classes, colours, strict=False)) | {UNCERTAIN: (190, 190, 190)}


def ethogram(parts: pd.DataFrame, files: Sequence[Placed], classes: Sequence[str]) -> Figure:
    """A row for each subject's day or, where no sitting lasts two hours, for each sitting."""
    rows, by_day = _rows(parts, files)
    colours, shown = colours_of(classes), dict(list(rows.items())[:MOST_ROWS])
    last_s = _DAY_S if by_day else max(own["stop_s"].max() for own in shown.values())
    times = (np.arange(_COLUMNS) + 0.5) * last_s / _COLUMNS
    picture = np.full((len(shown), _COLUMNS, 3), 255, np.uint8)
    for line, own in zip(picture, shown.values(), strict=True):
        at = own.iloc[(np.searchsorted(own["start_s"], times, "right") - 1).clip(min=0)]
        is_observed = ((at["start_s"] <= times) & (times < at["stop_s"])).to_numpy()
        line[is_observed] = np.array([colours[label] for label in at["label"]])[is_observed]

    figure = Figure(figsize=(10, 1.3 + 0.25 * len(shown)), layout="constrained")
    axes = figure.subplots()
    extent = (0, last_s / (3600 if by_day else 60), len(shown), 0)
    axes.imshow(picture, aspect="auto", extent=extent, interpolation="nearest")
    axes.hlines(range(len(shown) + 1), *extent[:2], color="white", linewidth=3)
    axes.set_yticks(
        np.arange(len(shown)) + 0.5, map(drawable, shown), parse_math=False, fontsize="small"
    )
    cut = f" (the first {len(shown)} of {len(rows)} rows)" if len(rows) > len(shown) else ""
    axes.set(xlabel=("Hour of the day" if by_day else "Minutes") + cut, frame_on=False)
    _add_legend(figure, colours)
    return figure


def budgets_by_hour(budget: pd.DataFrame, classes: Sequence[str]) -> Figure:
    """For each pen, the shares in each hour of the day, over all its days and subjects."""
    colours, has_clock = colours_of(classes), "path" not in budget
    hour = budget["hour"].dt.hour if has_clock else budget["hour"] % 24
    seconds = budget.groupby(["pen", hour, "label"])["seconds"].sum().unstack()[list(colours)]
    pens = seconds.index.unique("pen")
    figure = Figure(figsize=(10, 1 + 1.5 * len(pens[:MOST_PENS])), layout="constrained")
    grid = figure.subplots(len(pens[:MOST_PENS]), sharex=True, squeeze=False)[:, 0]
    for axes, pen in zip(grid, pens, strict=False):
        shares = seconds.loc[pen].div(seconds.loc[pen].sum(axis=1), axis=0)
        for label, below in (shares.cumsum(axis=1) - shares).items():
            axes.bar(
                shares.index + 0.5, shares[label], 0.9, below, color=np.divide(colours[label], 255)
            )
        axes.set(xlim=(0, 24), ylim=(0, 1))
        axes.set_title(drawable(pen), loc="left", fontsize="medium", parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    cut = f" (the first {MOST_PENS} of {len(pens)} pens)" if len(pens) > MOST_PENS else ""
    axes.set_xlabel(("Hour of the day" if has_clock else "Hours into each recording's day") + cut)
    _add_legend(figure, colours)
    return figure


def _rows(parts: pd.DataFrame, files: Sequence[Placed]) -> tuple[dict[str, pd.DataFrame], bool]:
    """Each row's runs, timed from its left edge."""
    about = as_table(files)
    sittings, clock = about.groupby("sitting"), about["start_time"]
    by_day = bool(clock.notna().all() and sittings["duration_s"].sum().max() >= 7200)
    if clock.isna().any():
        about = about.assign(row=about["name"], offset_s=0)
    else:
        origin = clock.dt.floor("D") if by_day else sittings["start_time"].transform("first")
        about = about.assign(
            row=about["pen"], origin=origin, offset_s=(clock - origin).dt.total_seconds()
        )
    parts = parts.join(about.filter(["row", "origin", "offset_s"]), on="file")
    parts[["start_s", "stop_s"]] = parts[["start_s", "stop_s"]].add(parts["offset_s"], axis=0)
    if by_day:  # A run over midnight is drawn in both its days.
        days = [
            range(int(a // _DAY_S), int(np.ceil(b / _DAY_S)))
            for a, b in parts[["start_s", "stop_s"]].to_numpy()
        ]
        parts = parts.assign(day=days).explode("day").astype({"day": int})
        parts[["start_s", "stop_s"]] = (
            parts[["start_s", "stop_s"]].to_numpy() - _DAY_S * parts[["day"]].to_numpy()
        )
        parts["origin"] += pd.to_timedelta(parts["day"], "D")
    when = (
        parts["origin"].dt.strftime("%Y-%m-%d" if by_day else "%Y-%m-%d %H:%M:%S")
        if "origin" in parts
        else ""
    )
    keys = ["row", "when", *["subject"] * (parts["subject"].nunique() > 1)]
    groups = parts.assign(when=when).sort_values("start_s").groupby(keys)
    return {", ".join(filter(None, key)): own for key, own in groups}, by_day


def _add_legend(figure: Figure, colours: dict[str, tuple[int, ...]]) -> None:
    patches = [Patch(color=f"#{bytes(colour).hex()}") for colour in colours.values()]
    # A legend would drop a name that starts with an underscore, so names are set afterwards.
    legend = figure.legend(
        patches, ["."] * len(patches), loc="outside upper center", ncols=7, frameon=False
    )
    for text, label in zip(legend.get_texts(), colours, strict=True):
        text.set(text=drawable(label), parse_math=False)
