"""From the probabilities of cells to labels, and from labels to bouts.

Cells come as [N, 2 + classes]: a start, a stop and the probabilities of the window there.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pigjax.analysis.recordings import Placed, as_table
from pigjax.data.clips import UNCERTAIN
from pigjax.errors import require

_TOUCH_S = 1e-3


@dataclasses.dataclass(frozen=True)
class Labelling:
    classes: Sequence[str]
    smooth_s: float
    min_confidence: float

    def __post_init__(self) -> None:
        require(0 <= self.smooth_s <= 3600, "The smoothing", self.smooth_s, "from 0 to 3600 s")
        require(
            0 <= self.min_confidence <= 1,
            "The least confidence",
            self.min_confidence,
            "from 0 to 1",
        )

    def windows(self, cells: np.ndarray, context: np.ndarray) -> pd.DataFrame:
        """A row a cell. `context` is these cells among their neighbours in other files."""
        smooth = _smoothed(cells, context, self.smooth_s)
        confidence, names = smooth.max(1), np.array([*self.classes, UNCERTAIN], object)
        table = pd.DataFrame(
            cells, columns=["start_s", "stop_s", *(f"p_{name}" for name in self.classes)]
        )
        table.insert(
            2, "label", names[np.where(confidence < self.min_confidence, -1, smooth.argmax(1))]
        )
        table.insert(3, "confidence", confidence)
        return table


def default_confidence(classes: int) -> float:
    """A quarter of the way from chance to certainty."""
    return round(1 / classes + (1 - 1 / classes) / 4, 3)


def runs(windows: pd.DataFrame) -> pd.DataFrame:
    """One subject's windows in one file, joined wherever they touch and agree."""
    is_apart = windows["start_s"] - windows["stop_s"].shift() > _TOUCH_S
    return _joined(windows, is_apart | (windows["label"] != windows["label"].shift()))


def across_files(parts: pd.DataFrame, files: Sequence[Placed]) -> pd.DataFrame:
    """Joins the runs that go on from the end of one `file` into the next.

    A bout's times count from the start of the file in which it starts.
    """
    parts = parts.sort_values(["subject", "file", "start_s"], ignore_index=True)
    about, last = as_table(files), parts.shift()
    own, before = (about.reindex(parts["file"] - n).reset_index() for n in (0, 1))
    goes_on = (
        own["continues"]
        & (parts["file"] == last["file"] + 1)
        & (parts[["subject", "label"]] == last[["subject", "label"]]).all(axis=1)
        & (parts["start_s"] - own["skip_s"] < _TOUCH_S)
        & (before["duration_s"] - last["stop_s"] < _TOUCH_S)
    )
    bouts = _joined(parts, ~goes_on)
    later = own["start_time"].groupby((~goes_on).cumsum()).agg(["first", "last"]).reset_index()
    bouts["stop_s"] += (later["last"] - later["first"]).dt.total_seconds().fillna(0)
    return bouts.sort_values(["file", "subject", "start_s"], ignore_index=True)


def _joined(rows: pd.DataFrame, is_new: pd.Series) -> pd.DataFrame:
    seconds = rows["stop_s"] - rows["start_s"]
    weighted = rows.assign(duration_s=seconds, confidence=rows["confidence"] * seconds)
    kept = {name: "first" for name in ("file", "subject", "label", "start_s") if name in rows}
    sums = {"stop_s": "last", "duration_s": "sum", "confidence": "sum"}
    joined = weighted.groupby(is_new.cumsum()).agg(kept | sums).reset_index(drop=True)
    return joined.assign(confidence=joined["confidence"] / joined["duration_s"])


def _smoothed(cells: np.ndarray, context: np.ndarray, seconds: float) -> np.ndarray:
    """The mean probabilities over the observed part of so many seconds around each cell."""
    if not seconds or not len(cells):
        return cells[:, 2:]
    sums = np.cumsum(context[:, 2:] * np.diff(context[:, :2]), axis=0)
    at_edges = np.stack([np.vstack([0 * sums[:1], sums[:-1]]), sums], axis=1).reshape(
        -1, sums.shape[1]
    )
    edges, middles = context[:, :2].ravel(), cells[:, :2].mean(1)
    reach = middles + np.array([[-seconds / 2], [seconds / 2]])
    totals = np.column_stack(
        [np.diff(np.interp(reach, edges, own), axis=0)[0] for own in at_edges.T]
    )
    return totals / totals.sum(1, keepdims=True)
