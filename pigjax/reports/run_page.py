"""The report of a run or an evaluation."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from pigjax.reports.pages import embedded, fill, film_strip

MISTAKES_SHOWN = 8

# From some rows of the predictions to each one's JPEG frames.
FramesOf = Callable[[pd.DataFrame], Sequence[Sequence[bytes]]]


def render(
    metrics: dict[str, Any],
    predictions: pd.DataFrame,
    frames_of: FramesOf,
    history: pd.DataFrame | None,
) -> str:
    """An evaluation has no history, and nor has a frozen model."""
    wrong = predictions[predictions["label"] != predictions["predicted"]]
    worst, mistakes = wrong.nlargest(MISTAKES_SHOWN, "confidence"), []
    for (_, row), frames in zip(worst.iterrows(), frames_of(worst), strict=True):
        mistakes.append({**row.dropna(), "frames": film_strip(frames)})
    return fill(
        "run.html",
        metrics=metrics,
        training=None if history is None else _training(history, metrics["kept_epoch"]),
        mistakes=mistakes,
        mistake_count=len(wrong),
    )


def _training(history: pd.DataFrame, kept_epoch: int) -> dict[str, Any]:
    from pigjax.reports.figures import as_picture, learning_curves  # Matplotlib is slow to import.

    return {
        "curves": embedded(as_picture(learning_curves(history, kept_epoch), "svg"), "svg+xml"),
        "epochs": len(history),
        "clips_per_s": history["clips_per_s"].median(),
    }
