"""Joins the held-out predictions of cross-validation's folds into one test."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from pigjax.data.clips import Clip
from pigjax.inference import metrics

LEAST_GROUPS = 8  # Resampling fewer gives an interval that is far too narrow.


def pooled(
    clips: Sequence[Sequence[Clip]],
    means: Sequence[np.ndarray],
    scores: Sequence[dict[str, Any]],
    classes: Sequence[str],
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Scores and predictions, from each fold's clips, probabilities [clips, classes] and scores."""
    every, views = [clip for own in clips for clip in own], np.concatenate(means)[:, None]
    sizes = [len(own) for own in clips]
    table = metrics.prediction_table(views, every, classes)
    table.insert(
        table.columns.get_loc("label"), "fold", np.repeat(np.arange(len(clips)) + 1, sizes)
    )
    together = metrics.scores(views, metrics.label_numbers(every, classes), classes)
    by_fold = [own for own in scores if own]
    return together | {
        "views_accuracy": float(
            np.average([own["views_accuracy"] for own in by_fold], weights=[n for n in sizes if n])
        ),
        "folds": _by(table, "fold"),
        "groups": (groups := _by(table[table["group"] != ""], "group")),
        "top1_group_interval": group_interval(list(groups.values())),
    }, table


def group_interval(groups: Sequence[dict[str, Any]]) -> list[float] | None:
    """95% of the pooled top-1s that come of drawing whole groups anew."""
    if len(groups) < LEAST_GROUPS:
        return None
    clips, top1s = (np.array([group[key] for group in groups]) for key in ("clips", "top1"))
    drawn = bootstrap(
        (clips * top1s, clips),
        lambda right, total, axis: right.sum(axis) / total.sum(axis),
        paired=True,
        method="percentile",
        batch=500,
        random_state=0,
    )
    return [float(end) for end in drawn.confidence_interval]


def _by(table: pd.DataFrame, column: str) -> dict[str, dict[str, Any]]:
    return {
        str(name): {
            "clips": len(rows),
            "top1": float((rows["label"] == rows["predicted"]).mean()),
            "majority_top1": float(rows["label"].value_counts(normalize=True).max()),
        }
        for name, rows in table.groupby(column)
    }
