"""The report of an analysis."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from pigjax.analysis.recordings import Placed
from pigjax.data.clips import UNCERTAIN, Clip
from pigjax.data.decoding import Sampling, decode_frames_of
from pigjax.reports import time_charts
from pigjax.reports.figures import as_picture
from pigjax.reports.pages import embedded, fill, film_strip

BOUTS_SHOWN = 8
ROWS_SHOWN = 200  # Of the table of budgets.


def least_certain(bouts: pd.DataFrame) -> pd.DataFrame:
    return bouts.astype({"confidence": float}).nsmallest(BOUTS_SHOWN, "confidence")


def render(
    summary: dict[str, Any],
    parts: pd.DataFrame,
    files: Sequence[Placed],
    budget: pd.DataFrame,
    doubtful: Sequence[tuple[Clip, float]],
) -> str:
    classes = summary["classes"]
    frames = decode_frames_of(
        [clip for clip, _ in doubtful], Sampling(6.25, 150, summary["settings"]["fps"])
    )
    place = budget["pen"].where(budget["pen"] != "", budget.get("path", ""))
    seconds = (
        budget.groupby([place, "subject", "label"])["seconds"]
        .sum()
        .unstack()[[*classes, UNCERTAIN]]
    )
    observed = seconds.sum(axis=1)
    charts = {}
    if len(parts):
        charts["ethogram"] = time_charts.ethogram(parts, files, classes)
        charts["budgets"] = time_charts.budgets_by_hour(budget[budget["observed_s"] > 0], classes)
    return fill(
        "analysis.html",
        summary=summary,
        charts={
            name: embedded(as_picture(figure, "png"), "png") for name, figure in charts.items()
        },
        totals=[
            (*key, observed[key], (own / observed[key]).tolist())
            for key, own in seconds[observed > 0].head(ROWS_SHOWN).iterrows()
        ],
        more_totals=max((observed > 0).sum() - ROWS_SHOWN, 0),
        doubtful=[(*pair, film_strip(own)) for pair, own in zip(doubtful, frames, strict=True)],
    )
