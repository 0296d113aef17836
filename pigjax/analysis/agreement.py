"""Compares an analysis with the user's own scoring, over the time that was scored."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pigjax.analysis.recordings import Recording
from pigjax.analysis.windows import WHOLE_FRAME
from pigjax.data import events
from pigjax.data.annotations import LeftOut, timings_at
from pigjax.data.clips import UNCERTAIN, Clip, first_few, name_key, with_classes
from pigjax.data.sources import Reading, read_events
from pigjax.data.subjects import subject_among
from pigjax.errors import UserError
from pigjax.formats import spans


def read_scoring(
    source: Path,
    reading: Reading,
    recordings: Sequence[Recording],
    classes: Sequence[str],
    left_out: LeftOut,
) -> list[Clip]:
    """The events of these recordings, each with its recording's own path and name."""
    source, paths = source.expanduser().absolute(), [own.path for own in recordings]
    listed = read_events(source, reading, timings_at(reading.fps), left_out, paths).clips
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


def confusions(
    scoring: Sequence[Clip],
    parts: pd.DataFrame,
    recordings: Sequence[Recording],
    subjects: Sequence[Sequence[str]],
    classes: Sequence[str],
    left_out: LeftOut,
) -> dict[Recording, np.ndarray]:
    """Seconds: a row for each scored label; columns for the classes, uncertain and unobserved."""
    numbers = {own.path: n for n, own in enumerate(recordings)}
    clips = []
    for clip in (clip for clip in scoring if clip.path in numbers):
        if subject := _subject(clip, subjects[numbers[clip.path]]):
            clips.append(dataclasses.replace(clip, subject=subject))
        left_out["events without a subject to follow"] += not subject
    truths, found = defaultdict(list), defaultdict(list)
    for clip in events.unambiguous(clips, left_out, by_subject=True):
        truths[numbers[clip.path], clip.subject, clip.label].append(clip.span)
    for part in parts.itertuples():
        found[part.file, part.subject, part.label].append((part.start_s, part.stop_s))

    result: dict[Recording, np.ndarray] = {}
    for (file, subject, label), own in truths.items():
        matrix = result.setdefault(recordings[file], np.zeros((len(classes), len(classes) + 2)))
        scored = spans.union(own)
        seconds = [
            spans.length(
                part for span in scored for part in spans.within(span, found[file, subject, name])
            )
            for name in (*classes, UNCERTAIN)
        ]
        unobserved = spans.length(span for span in scored if span[1] < np.inf) - sum(seconds)
        matrix[classes.index(label)] += [*seconds, max(unobserved, 0)]
    return result


def agreement(
    by_recording: Mapping[Recording, np.ndarray], classes: Sequence[str]
) -> dict[str, Any] | None:
    """Of all the scored time that was observed, and of each day's."""
    by_day = defaultdict(list)
    for recording, matrix in by_recording.items():
        if recording.start_time:
            by_day[recording.start_time.date().isoformat()].append(matrix)
    days = {day: scores(sum(own), classes) for day, own in sorted(by_day.items())}
    pooled = scores(sum(by_recording.values()), classes) if by_recording else None
    return pooled and pooled | {"days": {day: own for day, own in days.items() if own}}


def scores(confusion: Any, classes: Sequence[str]) -> dict[str, Any] | None:
    """Uncertain time stays in every denominator, and counts as disagreement."""
    observed, count = confusion[:, :-1], len(classes)
    if not (total := observed.sum()):
        return None
    scored, found, right = (
        observed.sum(1) / total,
        observed.sum(0) / total,
        observed.diagonal() / total,
    )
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


def _subject(clip: Clip, subjects: Sequence[str]) -> str | None:
    if list(subjects) == [WHOLE_FRAME] or (not clip.subject and len(subjects) == 1):
        return subjects[0]
    if clip.subject and not subject_among(clip.subject, subjects):
        raise UserError(
            f"The events name the subject {clip.subject!r} in {clip.name}, whose tracks "
            f"are {first_few(subjects, 20)}."
        )
    return subject_among(clip.subject, subjects)
