"""A run's report: one HTML file that needs nothing beside it."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from pigjax.reports.figures import as_svg, learning_curves

MISTAKES_SHOWN = 8
FRAMES_SHOWN = 6


def render(
    metrics: dict[str, Any],
    history: pd.DataFrame,
    predictions: pd.DataFrame,
    frames_of: Callable[[str, int], Sequence[bytes]],
) -> str:
    """`frames_of(split, record)` gives a clip's JPEG frames; `predictions` is indexed by record."""
    wrong = predictions[predictions["label"] != predictions["predicted"]]
    mistakes = []
    for record, row in wrong.nlargest(MISTAKES_SHOWN, "confidence").iterrows():
        frames = frames_of(row["split"], record)
        shown = np.linspace(0, len(frames) - 1, FRAMES_SHOWN).round().astype(int)
        pictures = [_embedded(frames[number], "jpeg") for number in shown]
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
        curves=_embedded(as_svg(learning_curves(history, metrics["kept_epoch"])), "svg+xml"),
        epochs=len(history),
        clips_per_s=history["clips_per_s"].median(),
        mistakes=mistakes,
        mistake_count=len(wrong),
    )


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
