"""Makes an analysis's tables from its stored windows, one file's at a time."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pigjax.analysis import bouts
from pigjax.analysis.recordings import Placed
from pigjax.analysis.store import Finished, Store
from pigjax.analysis.windows import WHOLE_FRAME
from pigjax.data.clips import UNCERTAIN
from pigjax.formats import boris
from pigjax.formats.tables import as_csv

_DECIMALS = 4


def windows_by_file(
    store: Store,
    keys: Sequence[str],
    files: Sequence[Placed],
    subjects: Sequence[Sequence[str]],
    labelling: bouts.Labelling,
) -> Iterator[pd.DataFrame]:
    """Each subject's in each file, smoothed across the joins between files."""

    def cells(number: int, subject: str) -> np.ndarray:
        own = store.cells(keys[number], subject, len(labelling.classes)).copy()
        own[:, :2] = own[:, :2].clip(min=files[number].skip_s)
        return own[own[:, 1] > own[:, 0]]

    def moved(own: np.ndarray, seconds: float) -> np.ndarray:
        own[:, :2] += seconds
        return own

    for number, file in enumerate(files):
        for subject in subjects[number]:
            context = [own := cells(number, subject)]
            if file.continues:
                context.insert(
                    0, moved(cells(number - 1, subject), file.skip_s - files[number - 1].duration_s)
                )
            if number + 1 < len(files) and files[number + 1].continues:
                context.append(
                    moved(cells(number + 1, subject), file.duration_s - files[number + 1].skip_s)
                )
            yield labelling.windows(own, np.concatenate(context)).assign(
                file=number, subject=subject
            )


def write_windows(
    file: Path, windows: Iterator[pd.DataFrame], files: Sequence[Placed], is_ascii: bool
) -> pd.DataFrame:
    """Returns their runs within each file, which are few enough to keep."""
    parts: list[pd.DataFrame] = []
    with file.open(
        "w", encoding="ascii" if is_ascii else "utf-8-sig", errors="backslashreplace", newline=""
    ) as stream:
        for table in windows:
            stream.write(as_csv(for_users(table, files), header=not parts))
            parts.append(bouts.runs(table))
    return pd.concat(parts, ignore_index=True)


def for_users(table: pd.DataFrame, files: Sequence[Placed]) -> pd.DataFrame:
    """With each `file` number spelt out as a path, a pen and the time on the clock."""
    numbers, places = np.unique(table["file"], return_inverse=True)
    recordings = [files[number].recording for number in numbers]
    about = pd.DataFrame(map(vars, recordings), columns=["name", "pen", "start_time"]).iloc[places]
    clock = pd.to_datetime(about["start_time"]).to_numpy() + pd.to_timedelta(
        table["start_s"].to_numpy(float), "s"
    )
    first = ["subject", "label", "start_s", "stop_s"]
    result = table[first].assign(
        pen=about["pen"].to_numpy(),
        start_time=pd.DatetimeIndex(clock).round("ms").strftime("%Y-%m-%d %H:%M:%S.%f").str[:-3]
        if len(table) and files[0].recording.start_time
        else "",
    )
    result.insert(0, "path", about["name"].to_numpy())
    return rounded(result.join(table.drop(columns=["file", *first])))


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    return table.round(dict.fromkeys(table.select_dtypes(float), _DECIMALS))


def as_project(
    name: str,
    parts: pd.DataFrame,
    files: Sequence[Placed],
    finished: Sequence[Finished],
    classes: Sequence[str],
) -> dict[str, Any]:
    states: list[list[boris.State]] = [[] for _ in files]
    for part in parts.itertuples():
        subject = "" if part.subject == WHOLE_FRAME else part.subject
        states[part.file].append(boris.State(subject, part.label, part.start_s, part.stop_s))
    observations = {}
    for file, about, own in zip(files, finished, states, strict=True):
        path, start_time = file.recording.path, file.recording.start_time
        date = (start_time or datetime.fromtimestamp(path.stat().st_mtime)).isoformat(
            timespec="seconds"
        )
        observations[file.recording.name] = (
            boris.Media(str(path), about.duration_s, round(about.fps, 3), date),
            own,
        )
    return boris.project(name, [*classes, UNCERTAIN], observations)
