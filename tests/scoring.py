"""What the tests of annotations and of tracks share."""

import json

import numpy as np

from pigjax.data.sources import Reading, read_source
from tests.reading import table


def events(source, **reading):
    clips = read_source(source, Reading(**reading)).clips
    return [(c.name, c.subject, c.label, *np.round(c.span, 3).tolist()) for c in clips]


def project(folder, marks, videos=("C:\\pigs\\A.mp4", "/home/pigs/b.mp4"), offset=0):
    kinds = {"eat": "State event", "lie": "State event", "bite": "Point event"}
    content = {
        "behaviors_conf": {code: {"code": code, "type": kind} for code, kind in kinds.items()},
        "observations": {
            "day 1": {
                "type": "MEDIA",
                "file": {"1": videos},
                "time offset": offset,
                "events": marks,
            },
            "by eye": {"type": "LIVE", "file": [], "events": [[1, "", "eat", "", ""]]},
        },
    }
    return table(folder / "study.boris", json.dumps(content))


def state(label, start, stop, subject="", modifier=""):
    return [[time, subject, label, modifier, "", 7] for time in (start, stop)]
