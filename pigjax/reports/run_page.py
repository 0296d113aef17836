"""The report of a run or an evaluation: one HTML file that needs nothing beside it."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd

MISTAKES_SHOWN = 8
FRAMES_SHOWN = 6

# From some rows of the predictions to each one's JPEG frames.
FramesOf = Callable[[pd.DataFrame], Sequence[Sequence[bytes]]]


def render(
    metrics: dict[str, Any],
    predictions: pd.DataFrame,
    frames_of: FramesOf,
    history: pd.DataFrame | None,
) -> str:
    """An evaluation has no history."""
    wrong = predictions[predictions["label"] != predictions["predicted"]]
    worst, mistakes = wrong.nlargest(MISTAKES_SHOWN, "confidence"), []
    for (_, row), frames in zip(worst.iterrows(), frames_of(worst), strict=True):
        shown = np.linspace(0, len(frames) - 1, FRAMES_SHOWN).round().astype(int)
        pictures = [_embedded(frames[number], "jpeg") for number in shown if frames]
        mistakes.append({**row.dropna(), "frames": pictures})
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pigjax.reports", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["percent"] = lambda share: "undefined" if share is None else f"{share:.1%}"
    return environment.get_template("run.html").render(
        metrics=metrics,
        training=None if history is None else _training(history, metrics["kept_epoch"]),
        mistakes=mistakes,
        mistake_count=len(wrong),
    )


def _training(history: pd.DataFrame, kept_epoch: int) -> dict[str, Any]:
    from pigjax.reports.figures import as_svg, learning_curves  # Matplotlib is slow to import.

    return {
        "curves": _embedded(as_svg(learning_curves(history, kept_epoch)), "svg+xml"),
        "epochs": len(history),
        "clips_per_s": history["clips_per_s"].median(),
    }


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
