"""The windows scored so far. A killed analysis goes on from them, and its tables come of them."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pigjax.errors import UserError
from pigjax.formats.spans import Span

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS stretches (
        key, subject, start_s, cells, lost, PRIMARY KEY (key, subject, start_s)
    );
    CREATE TABLE IF NOT EXISTS recordings (key PRIMARY KEY, finished);
    CREATE TABLE IF NOT EXISTS written (digest PRIMARY KEY);
"""


class Finished(NamedTuple):
    """A recording that has been scored to its end."""

    key: str
    duration_s: float
    subjects: list[str]
    astray: Sequence[str] = ()  # Subjects whose boxes all lie outside the frame.
    cut_off_s: float = 0.0
    frames: int = 0
    pace: float = 1.0  # A player's seconds to each of ours.


class Store:
    """A recording's `key` changes with all that its windows' probabilities depend on."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(
        self, key: str, subject: str, start_s: float, cells: np.ndarray, lost: list[Span]
    ) -> None:
        row = key, subject, start_s, cells.astype("<f8").tobytes(), json.dumps(lost)
        self._database.execute("REPLACE INTO stretches VALUES (?, ?, ?, ?, ?)", row)

    def stretches(self, key: str) -> set[tuple[str, float]]:
        return set(
            self._database.execute("SELECT subject, start_s FROM stretches WHERE key = ?", [key])
        )

    def cells(self, key: str, subject: str, classes: int) -> np.ndarray:
        """[N, 2 + classes], in order: a start, a stop and the probabilities of the window there."""
        query = "SELECT cells FROM stretches WHERE key = ? AND subject = ? ORDER BY start_s"
        data = b"".join(cells for (cells,) in self._database.execute(query, [key, subject]))
        return np.frombuffer(data, "<f8").reshape(-1, 2 + classes)

    def lost(self, key: str) -> list[Span]:
        rows = self._database.execute("SELECT lost FROM stretches WHERE key = ?", [key])
        return [(start, stop) for (lost,) in rows for start, stop in json.loads(lost)]

    def finish(self, finished: Finished) -> None:
        self._database.execute(
            "REPLACE INTO recordings VALUES (?, ?)", [finished.key, json.dumps(finished)]
        )

    def finished(self, key: str) -> Finished | None:
        row = self._database.execute(
            "SELECT finished FROM recordings WHERE key = ?", [key]
        ).fetchone()
        return Finished(*json.loads(row[0])) if row else None

    def note_written(self, digest: str) -> None:
        """Of a file that users may edit, so that their edits are known from our own work."""
        self._database.execute("REPLACE INTO written VALUES (?)", [digest])

    def was_written(self, digest: str) -> bool:
        return bool(
            self._database.execute("SELECT 1 FROM written WHERE digest = ?", [digest]).fetchone()
        )


@contextlib.contextmanager
def open_store(file: Path) -> Iterator[Store]:
    """Each change is saved at once, and whole."""
    try:
        with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            yield Store(database)
    except sqlite3.Error as error:
        raise UserError(
            f"{file} cannot be used: {error}. If it is damaged, give another --out."
        ) from None
