"""Benchmark results, from any number of machines, as one table and one chart."""

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

_WORK = ["model", "view", "task", "mode", "data", "implementation", "batch_size", "precision"]
_FIGURES = {  # Each column's heading, source and format.
    "compile s": ("compile_s", "{:.0f}".format),
    "start s": ("start_s", "{:.0f}".format),
    "GiB": ("peak_memory_bytes", lambda size: f"{size / 2**30:.1f}"),
    "of matmul": ("matmul_share", "{:.0%}".format),
    "scaling": ("scaling_efficiency", "{:.0%}".format),
}


def speed_table(results: pd.DataFrame) -> str:
    """A line for each result, then the machines and the errors that the lines refer to."""
    results = _ordered(results)
    errors = {text: n for n, text in enumerate(results["error"].dropna().unique(), start=1)}
    table = _settings(results).assign(machine=results["machine"])
    table["clips/s"] = [
        f"{_rate(row.clips_per_s)} ({_rate(row.slowest)} to {_rate(row.fastest)})"
        if row.error not in errors
        else f"{_failure(row.error)} [{errors[row.error]}]"
        for row in results.itertuples()
    ]
    for heading, (column, show) in _FIGURES.items():
        table[heading] = results[column].map(show, na_action="ignore").fillna("")
    shown = table.loc[:, (table != "").any()]
    shared = [n for n in ("model", "view", "machine") if n in shown and shown[n].nunique() == 1]
    title = ", ".join(shown[name].iloc[0] for name in shared)
    machines = results[["machine", "about"]].drop_duplicates().to_numpy()
    lines = [
        title,
        shown.drop(columns=shared).to_string(index=False),
        "",
        *(f"{machine}: {about}" for machine, about in machines),
        *(f"[{number}] {text}" for text, number in errors.items()),
    ]
    return "\n".join(lines).lstrip("\n")


def speed_chart(results: pd.DataFrame) -> Figure:
    """A panel for each model and task, with a bar for each result in its machine's colour."""
    results = _ordered(results)
    colours = {
        name: colormaps["tab10"](n % 10) for n, name in enumerate(results["machine"].unique())
    }
    panels = [panel for _, panel in results.groupby(["model", "view", "task"], sort=False)]
    heights = [len(panel) + 1 for panel in panels]
    figure = Figure(
        figsize=(10, 0.8 + 0.3 * sum(heights) + 0.5 * len(panels)), layout="constrained"
    )
    rows = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    labels = _settings(results).drop(columns=["model", "view", "task"])
    labels["batch"] = labels["batch"].map(lambda size: size and f"batch {size}")
    labels["devices"] = labels["devices"].map(
        lambda count: "" if count in ("", "1") else f"{count} devices"
    )
    for axes, panel in zip(rows, panels, strict=True):
        median, slowest, fastest = (
            panel[c].astype(float).fillna(0) for c in ("clips_per_s", "slowest", "fastest")
        )
        spread = (median - slowest).clip(lower=0), (fastest - median).clip(lower=0)
        places = range(len(panel))
        bars = axes.barh(places, median, xerr=spread, color=list(panel["machine"].map(colours)))
        axes.bar_label(bars, [_rate(rate) if rate else "no result" for rate in median], padding=4)
        names = [", ".join(filter(None, cells)) for cells in labels.loc[panel.index].to_numpy()]
        axes.set_yticks(places, names, parse_math=False)
        title = "{task}: {model} at {view}, in clips/s".format_map(panel.iloc[0])
        axes.set_title(title, loc="left", parse_math=False)
        axes.set(xlim=(0, 1.12 * fastest.max() or 1), ylim=(len(panel) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=colour, label=name) for name, colour in colours.items()]
    legend = figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.texts:
        text.set_parse_math(False)
    return figure


def _ordered(results: pd.DataFrame) -> pd.DataFrame:
    """Puts like work together. A machine is named by its card, with a number if two share one."""
    drivers = results["driver"].map(lambda driver: driver and f"driver {driver}, ")
    cores = results["cores"].map("{:.0f} cores, ".format, na_action="ignore").fillna("")
    results = results.assign(about=(cores + drivers + results["versions"]).str.rstrip(", "))
    numbers = results.groupby("card")["about"].transform(lambda texts: pd.factorize(texts)[0] + 1)
    results["machine"] = [
        card if n == 1 else f"{card} ({n})"
        for card, n in zip(results["card"], numbers, strict=True)
    ]
    first_seen = results.groupby(["model", "task", "view"], sort=False).ngroup()
    return results.iloc[first_seen.argsort(kind="stable")].reset_index(drop=True)


def _settings(results: pd.DataFrame) -> pd.DataFrame:
    """What was measured, as text. Defaults that every result shares are left blank."""
    table = results[[*_WORK, "devices"]].convert_dtypes().astype("string").fillna("")
    for column, default in (("implementation", "pigjax"), ("data", "random")):
        if (table[column] == default).all():
            table[column] = ""
    return table.rename(columns={"batch_size": "batch"})


def _rate(clips_per_s: float) -> str:
    return f"{clips_per_s:.0f}" if clips_per_s >= 100 else f"{clips_per_s:#.3g}"


def _failure(error: str) -> str:
    return "does not fit" if "out of memory" in error.lower() else "failed"
