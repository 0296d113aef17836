"""Compares an analysis with the user's own scoring, over the time that was scored."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pigjax.analysis.recordings import Placed, Recording
from pigjax.analysis.windows import WHOLE_FRAME
from pigjax.data import events
from pigjax.data.annotations import LeftOut, Timings
from pigjax.data.clips import UNCERTAIN, Clip, name_key, with_classes
from pigjax.data.decoding import by_video
from pigjax.data.sources import Reading, read_events
from pigjax.data.subjects import matched_subjects
from pigjax.errors import UserError
from pigjax.formats import spans
from pigjax.formats.spans import Span


def read_scoring(
    source: Path,
    reading: Reading,
    recordings: Sequence[Recording],
    classes: Sequence[str],
    left_out: LeftOut,
) -> list[Clip]:
    """The events of these recordings, each with its recording's own path and name."""
    source, paths = source.expanduser().absolute(), [own.path for own in recordings]
    listed = read_events(source, reading, Timings(reading.fps), left_out, paths).clips
    by_path, by_name = {own.path.resolve(): own for own in recordings}, defaultdict(list)
    for recording in recordings:
        by_name[name_key(recording.path.name)].append(recording)
    found = {}
    for path in {clip.path for clip in listed}:
        namesakes = [] if path.exists() else by_name[name_key(path.name)]
        found[path] = by_path.get(path.resolve()) or (namesakes[0] if len(namesakes) == 1 else None)
    clips = [
        dataclasses.replace(c, path=own.path, name=own.name)
        for c in listed
        if (own := found[c.path])
    ]
    if not clips:
        raise UserError(f"{source} has no events in these recordings.")
    left_out["events in other recordings"] += len(listed) - len(clips)
    return with_classes(clips, classes)


def compare(
    scoring: Sequence[Clip],
    parts: pd.DataFrame,
    files: Sequence[Placed],
    classes: Sequence[str],
    left_out: LeftOut,
) -> dict[str, Any] | None:
    """The scores of all the scored time that was observed, and of each day's."""
    found = defaultdict(list)
    for part in parts.itertuples():
        found[part.file, part.subject, part.label].append((part.start_s, part.stop_s))
    by_day: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(classes), len(classes) + 2)))
    for (file, subject, label), scored in _truths(scoring, files, left_out).items():
        seconds = [
            spans.length(
                part for span in scored for part in spans.within(span, found[file, subject, name])
            )
            for name in (*classes, UNCERTAIN)
        ]
        start_time = files[file].recording.start_time
        unobserved_s = spans.length(scored) - sum(seconds)
        by_day[f"{start_time:%F}" if start_time else ""][classes.index(label)] += [
            *seconds,
            max(unobserved_s, 0),
        ]
    days = {day: scores(confusion, classes) for day, confusion in sorted(by_day.items()) if day}
    pooled = scores(sum(by_day.values()), classes) if by_day else None
    return pooled and pooled | {"days": {day: own for day, own in days.items() if own}}


def scores(confusion: Any, classes: Sequence[str]) -> dict[str, Any] | None:
    """From seconds: a row for each label, and columns for the classes, uncertain and unobserved.

    Uncertain time stays in every denominator, and counts as disagreement.
    """
    observed, count = confusion[:, :-1], len(classes)
    if not (total := observed.sum()):
        return None
    scored = observed.sum(1) / total
    found = observed.sum(0) / total
    right = observed.diagonal() / total
    chance = scored @ found[:count]
    return {
        "scored_s": round(total, 3),
        "unobserved_s": round(confusion[:, -1].sum(), 3),
        "agreement": right.sum(),
        "kappa": (right.sum() - chance) / (1 - chance) if chance < 1 - 1e-9 else None,
        "uncertain": found[-1],
        "per_class": {
            name: {
                "f1": 2 * right[n] / (scored[n] + found[n]) if scored[n] else None,
                "scored_share": scored[n],
                "share": found[n],
                "budget_error_points": 100 * (found[n] - scored[n]),
            }
            for n, name in enumerate(classes)
        },
        "confusion_s": confusion.round(3).tolist(),
    }


def _truths(
    scoring: Sequence[Clip], files: Sequence[Placed], left_out: LeftOut
) -> dict[tuple[int, str, str], list[Span]]:
    """The scored time, by file, subject and label."""
    indices, truths = by_video(scoring), defaultdict(list)
    for number, file in enumerate(files):
        clips, subjects = [scoring[n] for n in indices[file.recording.path]], file.found.subjects
        names = {clip.subject for clip in clips}
        if subjects == [WHOLE_FRAME]:
            matches = dict.fromkeys(names, WHOLE_FRAME)
        else:
            matches = matched_subjects(names, subjects, file.recording.name)
        left_out.update(
            f"events of {c.subject or 'no subject'}, who has no track"
            for c in clips
            if c.subject not in matches
        )
        followed = [
            dataclasses.replace(
                c, subject=matches[c.subject], stop_s=min(c.stop_s, file.duration_s)
            )
            for c in clips
            if c.subject in matches and c.start_s < file.duration_s
        ]
        for clip in events.unambiguous(followed, left_out, by_subject=True):
            truths[number, clip.subject, clip.label].append(clip.span)
    return {key: spans.union(own) for key, own in truths.items()}
