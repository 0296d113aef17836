"""The report of an analysis."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from pigjax.analysis.recordings import Placed
from pigjax.analysis.windows import subjects_of
from pigjax.data.clips import UNCERTAIN, Clip
from pigjax.data.decoding import Sampling, decode_frames_of
from pigjax.formats.timing import timing_of
from pigjax.reports import time_charts
from pigjax.reports.figures import as_picture
from pigjax.reports.pages import embedded, fill, film_strip

BOUTS_SHOWN, SECONDS_SHOWN = 8, 10
ROWS_SHOWN = 200  # Of the table of budgets.


def render(
    summary: dict[str, Any],
    parts: pd.DataFrame,
    bouts: pd.DataFrame,
    budget: pd.DataFrame,
    files: Sequence[Placed],
) -> str:
    """`parts` are the bouts, cut where files end."""
    classes = summary["classes"]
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
        doubtful=_least_certain(bouts, files),
    )


def _least_certain(
    bouts: pd.DataFrame, files: Sequence[Placed]
) -> list[tuple[Clip, float, list[str]]]:
    """Each one's first seconds, its confidence and its frames."""
    rows, clips = bouts.astype({"confidence": float}).nsmallest(BOUTS_SHOWN, "confidence"), {}
    for number, own in rows.groupby("file"):
        recording = files[number].recording
        path = recording.path
        name = recording.name
        has_tracks = recording.tracks
        fps = recording.fps
        tracks = subjects_of(recording, timing_of(path, fps=fps)) if has_tracks else {}
        for row in own.itertuples():
            span = round(row.start_s, 2), round(min(row.stop_s, row.start_s + SECONDS_SHOWN), 2)
            subject = row.subject if has_tracks else ""
            clips[row.Index] = Clip(
                path, name, row.label, *span, subject=subject, track=tracks.get(subject), fps=fps
            )
    shown = [clips[index] for index in rows.index]
    strips = map(film_strip, decode_frames_of(shown, Sampling(6.25, 150)))
    return list(zip(shown, rows["confidence"], strips, strict=True))
