"""The `output.json` of the Edinburgh pig dataset. This was written without an original file."""

from pathlib import Path
from typing import Any

import numpy as np

from pigjax.formats.json_files import reading_json
from pigjax.formats.tracks import Boxes, checked_boxes

LABELS, VIDEO = "output.json", "color.mp4"
FPS = 6.0  # Of the capture. The videos state 30.
_STEP = 3  # Video frames to one labelled frame.
_END = 2**31


def read_edinburgh(path: Path) -> dict[str, Boxes]:
    with reading_json(path, "the Edinburgh pig dataset's labels") as content:
        pigs = {str(pig["id"]): pig["frames"] for pig in content["objects"]}
        tracks = {name: _boxes(entries, f"{path}, pig {name},") for name, entries in pigs.items()}
    return {name: boxes for name, boxes in tracks.items() if boxes}


def _boxes(entries: list[dict[str, Any]], where: str) -> Boxes | None:
    """Entries mark changes, so each one's box and behaviour hold until the next."""
    by_frame = {_STEP * int(entry["frameNumber"]): entry for entry in entries}
    starts, rows, label = sorted(by_frame), [], ""
    for start, end in zip(starts, [*starts[1:], _END], strict=False):
        entry = by_frame[start]
        label = str(entry.get("behaviour") or label)
        if entry.get("visible", True):
            box = [float(entry["bbox"][key]) for key in ("x", "y", "width", "height")]
            held = [start, end - _STEP] if start + _STEP < end < _END else [start]
            rows += [(*span, box, label) for span in zip(held, [*held[1:], end], strict=True)]
    if not rows:
        return None
    frames, ends, boxes, labels = zip(*rows, strict=True)
    return Boxes(np.array(frames), checked_boxes(np.array(boxes), where), np.array(ends), labels)
