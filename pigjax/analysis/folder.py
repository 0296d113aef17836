"""An analysis's folder, in which only an earlier analysis's own work is ever replaced."""

import contextlib
import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pigjax.analysis.store import Store, open_store
from pigjax.errors import UserError
from pigjax.files import clear_scratch, held, sha256_of, whole

_STORE = ".windows.sqlite"


class AnalysisFolder:
    def __init__(self, path: Path) -> None:
        self.path = path = path.expanduser().absolute()
        self.windows = path / "windows.csv"
        self.bouts = path / "bouts.csv"
        self.budget = path / "budget.csv"
        self.report = path / "report.html"
        self.summary = path / "analysis.json"
        self.overlays = path / "overlay"

    @contextlib.contextmanager
    def claim(self) -> Iterator[Store]:
        is_taken = any(path.exists() for path in vars(self).values() if path != self.path)
        if self.path.is_file() or (is_taken and not (self.path / _STORE).exists()):
            raise UserError(f"{self.path} holds other results, which are kept. Give another --out.")
        with held(self.path, "--out"), open_store(self.path / _STORE) as store:
            clear_scratch(self.path)
            clear_scratch(self.overlays)
            yield store

    def write_project(self, project: dict[str, Any], store: Store) -> Path:
        """One that has been corrected by hand stays as it is, and the new one gets a number."""
        text = json.dumps(project).encode()
        store.note_written(hashlib.sha256(text).hexdigest())
        for number in itertools.count(1):
            file = self.path / ("bouts.boris" if number == 1 else f"bouts-{number}.boris")
            if not file.exists() or store.was_written(sha256_of(file)):
                break
        with whole(file) as partial:
            partial.write_bytes(text)
        return file


def is_overlay(video: Path) -> bool:
    """Whether some analysis wrote it, so that it is no recording."""
    return any(
        (folder.parent / _STORE).exists()
        for folder in video.parents[:2]
        if folder.name == "overlay"
    )
