"""Files and folders that appear whole or not at all."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from pigjax.errors import UserError

_SCRATCH = ".partial-"


@contextlib.contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Gives a place to write a file or a folder, which then appears at `path` all at once."""
    with scratch_in(path.parent) as scratch:
        try:
            yield scratch / path.name
        except OSError as error:
            if error.errno and not error.filename:  # A full disk names no file.
                error.filename = str(path)
            raise
        for written in scratch.rglob("*"):  # Or a power cut could leave the name without content.
            if written.is_file():
                with written.open("rb") as file:
                    os.fsync(file)
        (scratch / path.name).replace(path)


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A hidden folder from which work can be moved into this one without copying."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch:
        yield Path(scratch)


@contextlib.contextmanager
def held(folder: Path, flag: str) -> Iterator[None]:
    """Keeps other processes out of the folder that this flag named."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another pigjax is running in {folder}. Wait for it, or give another {flag}."
        ) from None
    with lock:
        yield


def clear_scratch(folder: Path) -> None:
    """Removes what killed processes left. No other may be writing there."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        shutil.rmtree(scratch)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(value: object, path: Path) -> None:
    with whole(path) as partial:
        partial.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n")
