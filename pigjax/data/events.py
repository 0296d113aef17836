"""The rules that turn scored events into clips of one behaviour each."""

import contextlib
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pigjax.data.annotations import LeftOut, Timings
from pigjax.data.clips import MAX_CLIP_S, SHORTEST_S, UNCERTAIN, Clip, first_few, name_key
from pigjax.data.decoding import by_video
from pigjax.data.subjects import matched_subjects, read_subjects
from pigjax.errors import UserError, require
from pigjax.formats import spans
from pigjax.formats.spans import Span
from pigjax.formats.video import VideoError

_UNSCORED = ("", UNCERTAIN, "unobserved")


def relabelled(clips: Sequence[Clip], changes: str, left_out: LeftOut) -> list[Clip]:
    """By changes such as "sit=rest,lie=rest,other=", which merge two labels and drop a third."""
    pairs = [change.split("=") for change in changes.split(",") if change.strip()]
    rule = "changes such as sit=rest,lie=rest,other= (which drops other)"
    require(all(len(pair) == 2 for pair in pairs), "The list of labels", changes, rule)
    new = {name_key(old): name.strip() for old, name in pairs}
    if unknown := new.keys() - {name_key(clip.label) for clip in clips}:
        found = first_few(sorted({clip.label for clip in clips}), 30)
        raise UserError(
            f"No clip has the label {min(unknown)!r} that is to change. There are: {found}."
        )
    kept = [clip for clip in clips if new.get(name_key(clip.label)) != ""]
    left_out["clips with a dropped label"] += len(clips) - len(kept)
    return [replace(clip, label=new.get(name_key(clip.label), clip.label)) for clip in kept]


def scored(clips: Sequence[Clip], left_out: LeftOut) -> list[Clip]:
    """Time that nobody could call is no class. A video without a label is not such time."""
    kept = [c for c in clips if c.stop_s == math.inf or name_key(c.label) not in _UNSCORED]
    left_out["spans that are unlabelled or uncertain"] += len(clips) - len(kept)
    return kept


def tracked(
    clips: Sequence[Clip], files: Mapping[Path, Path], timings: Timings, left_out: LeftOut
) -> Iterator[Clip]:
    """Each event as a crop of its subject, for as long as that is there."""
    subjects, matches, indices = {}, {}, by_video(clips)
    for video, file in files.items():
        with contextlib.suppress(VideoError):  # Its clips are reported as unreadable.
            subjects[video] = read_subjects(file, timings(video))
            matches[video] = matched_subjects(
                {clips[n].subject for n in indices[video]}, subjects[video], video.name
            )
    for clip in clips:
        if (tracks := subjects.get(clip.path)) is None:
            yield clip
        elif name := matches[clip.path].get(clip.subject):
            parts = spans.within(clip.span, tracks[name].spans)
            left_out["events whose subject is out of sight"] += not parts
            yield from cut(replace(clip, subject=name, track=tracks[name]), parts, left_out)
        elif not clip.subject:
            left_out["events without a subject to follow"] += 1
        else:
            raise UserError(
                f"{files[clip.path]} has no track for the subject {clip.subject!r} of {clip.name}. "
                f"It has {first_few(tracks, 20)}. Put its track's id in each name, as in 'pig 3'."
            )


def unambiguous(
    clips: Sequence[Clip], left_out: LeftOut, by_subject: bool = False
) -> Iterator[Clip]:
    """Without the time in which one picture has two labels. Untracked subjects share a picture."""

    def picture(clip: Clip) -> tuple[Path, str]:
        return clip.path, clip.subject if by_subject or clip.track else ""

    together = defaultdict(list)
    for clip in clips:
        together[picture(clip)].append(clip)
    conflicts = {key: _conflicts(own) for key, own in together.items()}
    for clip in clips:
        disputed = spans.within(clip.span, conflicts[picture(clip)])
        left_out["overlaps with another behaviour"] += len(disputed)
        yield from cut(clip, spans.without(clip.span, disputed), left_out)


def in_pieces(clips: Sequence[Clip]) -> Iterator[Clip]:
    """A pig may lie for longer than a clip may last."""
    for clip in clips:
        count = min(math.ceil((clip.stop_s - clip.start_s) / MAX_CLIP_S), 1000)
        edges = np.linspace(*clip.span, count + 1).tolist()
        yield from (replace(clip, start_s=a, stop_s=b) for a, b in itertools.pairwise(edges))


def _conflicts(clips: Sequence[Clip]) -> list[Span]:
    edges = sorted(
        (time_s, step, clip.label)
        for clip in clips
        for time_s, step in zip(clip.span, (1, -1), strict=True)
    )
    under_way: Counter[str] = Counter()
    found = []
    for (time_s, step, label), (next_s, *_) in itertools.pairwise(edges):
        under_way += Counter({label: step})
        if len(under_way) > 1:
            found.append((time_s, next_s))
    return spans.union(found)


def cut(clip: Clip, parts: Sequence[Span], left_out: LeftOut) -> list[Clip]:
    """These parts of a clip. A sliver that the cutting leaves would show nothing."""
    kept = [(a, b) for a, b in parts if b - a >= min(SHORTEST_S, (clip.stop_s - clip.start_s) / 2)]
    left_out["slivers of events"] += len(parts) - len(kept)
    return [replace(clip, start_s=start_s, stop_s=stop_s) for start_s, stop_s in kept]
