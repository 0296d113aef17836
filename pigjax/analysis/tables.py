"""Makes an analysis's tables from its stored windows, one file's at a time."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pigjax.analysis import bouts
from pigjax.analysis.recordings import Placed, as_table
from pigjax.analysis.store import Store
from pigjax.analysis.windows import WHOLE_FRAME
from pigjax.data.clips import UNCERTAIN
from pigjax.formats import boris
from pigjax.formats.tables import as_csv, open_csv

_DECIMALS = 4


def write_windows(
    file: Path, store: Store, files: Sequence[Placed], labelling: bouts.Labelling
) -> pd.DataFrame:
    """Returns their runs within each file, which are few enough to keep."""
    names = [
        name
        for own in files
        for name in (own.recording.name, own.recording.pen, *own.found.subjects)
    ]
    parts: list[pd.DataFrame] = []
    with open_csv(file, "".join([*names, *labelling.classes])) as stream:
        for number, own in enumerate(files):
            for subject in own.found.subjects:
                cells, context = _cells(store, files, number, subject, len(labelling.classes))
                table = labelling.windows(cells, context).assign(subject=subject)
                stream.write(as_csv(for_users(table.assign(file=0), [own]), header=not parts))
                parts.append(bouts.runs(table.assign(file=number)))
    return pd.concat(parts, ignore_index=True)


def for_users(table: pd.DataFrame, files: Sequence[Placed]) -> pd.DataFrame:
    """With each `file` number spelt out as a path, a pen and the time on the clock."""
    about = as_table(files).iloc[table["file"]].set_index(table.index)
    clock = (about["start_time"] + pd.to_timedelta(table["start_s"], "s")).dt.round("ms")
    first = ["subject", "label", "start_s", "stop_s"]
    result = table[first].assign(
        pen=about["pen"], start_time=clock.dt.strftime("%F %T.%f").fillna("").str[:-3]
    )
    result.insert(0, "path", about["name"])
    return rounded(result.join(table.drop(columns=["file", *first])))


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    return table.round(dict.fromkeys(table.select_dtypes(float), _DECIMALS))


def as_project(
    name: str, parts: pd.DataFrame, files: Sequence[Placed], classes: Sequence[str]
) -> dict[str, Any]:
    """A BORIS project, in the time of its player."""
    states: list[list[boris.State]] = [[] for _ in files]
    for part in parts.itertuples():
        subject = "" if part.subject == WHOLE_FRAME else part.subject
        pace = files[part.file].found.pace
        states[part.file].append(
            boris.State(subject, part.label, pace * part.start_s, pace * part.stop_s)
        )
    observations = {
        file.recording.name: (_media(file), own) for file, own in zip(files, states, strict=True)
    }
    return boris.project(name, [*classes, UNCERTAIN], observations)


def _media(file: Placed) -> boris.Media:
    path, length_s = file.recording.path, file.duration_s * file.found.pace
    date = file.recording.start_time or datetime.fromtimestamp(path.stat().st_mtime)
    return boris.Media(str(path), length_s, round(file.found.frames / length_s, 3), f"{date:%FT%T}")


def _cells(
    store: Store, files: Sequence[Placed], number: int, subject: str, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A subject's cells in one file, alone and among those of the files that it joins."""

    def of(file: Placed, later_s: float = 0) -> np.ndarray:
        cells = store.cells(file.found.key, subject, classes).copy()
        cells[:, :2] = cells[:, :2].clip(min=file.skip_s) + later_s
        return cells[cells[:, 1] > cells[:, 0]]

    own = files[number]
    previous = files[number - 1]
    before = [of(previous, own.skip_s - previous.duration_s)] if own.continues else []
    after = [
        of(f, own.duration_s - f.skip_s) for f in files[number + 1 : number + 2] if f.continues
    ]
    return (cells := of(own)), np.concatenate([*before, cells, *after])
