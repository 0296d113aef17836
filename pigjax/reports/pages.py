"""What the HTML reports share. Each is one file that needs nothing beside it."""

import base64
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

FRAMES_SHOWN = 6


def fill(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pigjax.reports", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["percent"] = lambda share: "undefined" if share is None else f"{share:.1%}"
    return environment.get_template(template).render(**values)


def embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def film_strip(frames: Sequence[bytes]) -> list[str]:
    """A few of a clip's JPEG frames, from its first to its last."""
    shown = np.linspace(0, len(frames) - 1, FRAMES_SHOWN).round().astype(int)
    return [embedded(frames[number], "jpeg") for number in shown if frames]
