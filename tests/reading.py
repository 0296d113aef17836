"""What the tests of the video reader share."""

import numpy as np
import pytest

from pigjax.data.sources import Reading, read_source
from pigjax.formats.video import (
    read_clip,
    read_spans,
)
from tests.videos import index_of, indices

SECOND_GOPS = {"g": "25", "sc_threshold": "0", "bf": "2"}
X265 = "log-level=none:pools=none:frame-threads=1:ctu=16"


def sample(path, spans, **settings):
    """Each span's result, in the order given, with frames as their painted indices."""
    defaults = {"rate": 25, "short_side": 24, "encode": index_of, "max_duration_s": 60}
    results = sorted(read_spans(path, spans, **defaults | settings), key=lambda item: item[0])
    assert [index for index, _ in results] == list(range(len(spans)))
    return [result for _, result in results]


def shown(path, rate=25, **settings):
    return indices(read_clip(path, rate=rate, short_side=24, **settings))


def near(spans, within=1e-3):
    return tuple(pytest.approx(span, abs=within) for span in spans)


def overwrite(path, marker, offset, value):
    data = bytearray(path.read_bytes())
    start = data.index(marker) + offset
    data[start : start + len(value)] = value
    path.write_bytes(data)


def flat(colour, height=48, width=64):
    return np.full((height, width, 3), colour, np.uint8)


def list_clips(source):
    return read_source(source, Reading()).clips


def table(file, *rows):
    file.write_text("\n".join(rows))
    return file
