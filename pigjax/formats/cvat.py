"""CVAT for video 1.1: a track for each animal, with its behaviour as label or attribute."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from pigjax.errors import UserError
from pigjax.formats.tables import check_size, keyword
from pigjax.formats.tracks import Boxes, checked_boxes

MAX_BYTES = 2**29  # About four million boxes.
MAX_DEPTH = 64  # CVAT needs 8.
_BEHAVIOUR = ("behaviour", "behavior", "action", "activity")  # Names of the attribute.


class Task(NamedTuple):
    names: list[str]  # That its video may have.
    tracks: dict[str, Boxes]


def read_cvat(path: Path) -> Task:
    check_size(path, path.stat().st_size, MAX_BYTES)
    meta, tracks = ElementTree.Element("meta"), {}
    try:
        for element in _elements(path):
            if element.tag == "meta":
                meta = element
                if meta.find("project") is not None:
                    raise UserError(f"{path} is a whole CVAT project. Export each task by itself.")
            elif element.tag == "track":
                name = element.attrib["id"]
                if boxes := _boxes(element, meta, f"{path}, track {name},"):
                    tracks[name] = boxes
                element.clear()
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        cause = f"an element lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not readable as CVAT XML: {cause}.") from None
    if not tracks:
        raise UserError(f"{path} holds no tracks of boxes. Export it as 'CVAT for video 1.1'.")
    names = (meta.findtext(place, "").strip() for place in (".//source", "task/name"))
    return Task([name for name in names if name], tracks)


def _elements(path: Path) -> Iterator[ElementTree.Element]:
    """Each as it ends."""
    depth = 0
    for event, element in ElementTree.iterparse(path, ("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH:
            raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH}")
        if event == "end":
            yield element


def _boxes(track: ElementTree.Element, meta: ElementTree.Element, where: str) -> Boxes | None:
    step = int(meta.findtext("*/frame_filter", "").partition("step=")[2] or 1)
    first = int(meta.findtext("*/start_frame") or 0)
    every = sorted(track.findall("box"), key=lambda box: int(box.attrib["frame"]))
    is_seen = np.array([box.get("outside") != "1" for box in every], bool)
    if not is_seen.any():
        return None
    frames = first + step * np.array([int(box.attrib["frame"]) for box in every])
    if step < 1 or frames[0] < 0:
        raise ValueError("its frames must count upwards from 0")
    corners = np.array(
        [[box.attrib[key] for key in ("xtl", "ytl", "xbr", "ybr")] for box in every], float
    )
    corners[:, 2:] -= corners[:, :2]

    said = [_behaviour(box) for box in every]
    # Once the boxes name behaviours, the track's label is the kind of animal.
    label = _behaviour(track) or ("" if any(said) else track.get("label", ""))
    labels = [label := label if own is None else own for own in said]
    height, width = (
        int(meta.findtext(f".//original_size/{side}") or 0) for side in ("height", "width")
    )
    return Boxes(
        frames[is_seen],
        checked_boxes(corners[is_seen], where),
        np.append(frames[1:], frames[-1] + step)[is_seen],
        np.array(labels)[is_seen].tolist(),
        (height, width) if height and width else None,
    )


def _behaviour(element: ElementTree.Element) -> str | None:
    for attribute in element.findall("attribute"):
        if keyword(attribute.get("name", "")) in _BEHAVIOUR:
            return (attribute.text or "").strip().removeprefix("__undefined__")
    return None
