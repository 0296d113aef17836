"""JSON from other programs, whose faults become messages."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pigjax.errors import UserError
from pigjax.formats.tables import check_size

MAX_BYTES = 2**28


@contextlib.contextmanager
def reading_json(path: Path, kind: str) -> Iterator[Any]:
    """The file's content. Whatever is missing or misshapen as it is used is the file's fault."""
    check_size(path, path.stat().st_size, MAX_BYTES)
    try:
        yield json.loads(path.read_bytes())
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not readable as {kind}: {cause}.") from None
