"""How each subject's observed time is shared among the behaviours, hour by hour."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pigjax.analysis.recordings import Placed, as_table
from pigjax.data.clips import UNCERTAIN

HOUR_S = 3600


def budget(parts: pd.DataFrame, files: Sequence[Placed], classes: Sequence[str]) -> pd.DataFrame:
    """A row for each label in every hour that a subject's recordings touch.

    `parts` are runs within a `file`. Without a clock, each file has its own hours, from 0.
    """
    about = as_table(files)
    origin = about["start_time"].min().floor("h") if files[0].recording.start_time else None
    offsets = (about["start_time"] - origin).dt.total_seconds() if origin else 0
    about = about[["pen"]].assign(path="" if origin else about["name"], offset_s=offsets)
    recorded = pd.DataFrame(
        [
            (n, subject, own.skip_s, own.duration_s)
            for n, own in enumerate(files)
            for subject in own.found.subjects
        ],
        columns=["file", "subject", "start_s", "stop_s"],
    )
    keys, labels = ["pen", "path", "subject", "hour"], pd.Index([*classes, UNCERTAIN], name="label")
    hours = _by_hour(recorded.join(about, on="file")).groupby(keys).size().index
    seconds = _by_hour(parts.join(about, on="file")).groupby([*keys, "label"])["seconds"].sum()
    table = (
        seconds.unstack()
        .reindex(index=hours, columns=labels)
        .fillna(0)
        .stack()
        .reset_index(name="seconds")
    )
    observed = table.groupby(keys)["seconds"].transform("sum")
    table = table.assign(
        share=table["seconds"] / observed, observed_s=observed, coverage=observed / HOUR_S
    )
    if origin:
        return table.assign(hour=origin + pd.to_timedelta(table["hour"], "h")).drop(columns="path")
    return table


def _by_hour(rows: pd.DataFrame) -> pd.DataFrame:
    """Each row once for every `hour` that it reaches into, with its `seconds` there."""
    start, stop = (
        (rows[edge] + rows["offset_s"]).to_numpy(float).round(6) for edge in ("start_s", "stop_s")
    )
    first = (start // HOUR_S).astype(int)
    source = np.repeat(np.arange(len(rows)), np.ceil(stop / HOUR_S).astype(int) - first)
    hour = first[source] + np.arange(len(source)) - np.searchsorted(source, source)
    seconds = np.minimum(stop[source], (hour + 1) * HOUR_S) - np.maximum(
        start[source], hour * HOUR_S
    )
    return rows.iloc[source].assign(hour=hour, seconds=seconds)
