"""Decodes every clip, and shows class counts, durations, duplicates and damage."""

import argparse
import collections
import dataclasses
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pigjax.commands.flags import add_fps_flag, add_reading_flags, picture_path, reading_options
from pigjax.data.clips import duplicates, first_few, with_digests
from pigjax.data.decoding import check_fps
from pigjax.data.faults import describe_loss
from pigjax.data.sources import Reading, read_source
from pigjax.data.survey import Finding, duration_counts, survey
from pigjax.progress import log


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax inspect", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a video, class folders, a clip table, or a BORIS or CVAT file"
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each clip")
    parser.add_argument(
        "--figure", type=picture_path, help="chart the durations: a .png, .svg or .pdf"
    )
    parser.add_argument(
        "--sheet", type=picture_path, help="draw frames around the events, to check their times"
    )
    add_reading_flags(parser)
    add_fps_flag(parser)
    options = parser.parse_args(arguments)

    check_fps(options.fps)
    clips, notes = read_source(options.data, Reading(**reading_options(options)))
    for note in notes:
        log.warning("%s", note)
    findings = survey(with_digests(clips), options.fps)
    lines = (json.dumps(_row(f)) for f in findings) if options.json else _summary(findings)
    print(*lines, sep="\n")
    if options.figure and not all(finding.error for finding in findings):
        from pigjax.reports.figures import durations_by_class  # Matplotlib is slow to import.

        durations_by_class(duration_counts(findings)).savefig(options.figure, dpi=150)
    readable = [
        dataclasses.replace(f.clip, stop_s=f.clip.start_s + f.duration_s)
        for f in findings
        if f.duration_s and not f.error
    ]
    if options.sheet and readable:
        from pigjax.reports.contact_sheet import contact_sheet

        contact_sheet(readable, options.fps).savefig(options.sheet, dpi=100)
    return 1 if any(finding.error for finding in findings) else 0


def _row(finding: Finding) -> dict[str, Any]:
    clip = finding.clip
    span = {"start_s": clip.start_s, "stop_s": clip.stop_s} if clip.stop_s < math.inf else {}
    subject = {"subject": clip.subject} if clip.subject else {}
    measured = {name: value for name, value in vars(finding).items() if name != "clip"}
    return {"path": clip.name, "label": clip.label or None, **subject, **span, **measured}


def _summary(findings: Sequence[Finding]) -> Iterator[str]:
    clips = [finding.clip for finding in findings]
    readable = [finding for finding in findings if not finding.error]
    minutes = sum(finding.duration_s or 0 for finding in readable) / 60
    yield f"Clips: {len(clips)}, of which {len(readable)} are readable ({minutes:.1f} min)"
    if groups := {clip.group for clip in clips} - {""}:
        yield f"Groups: {len(groups)}"
    if readable:
        sizes = collections.Counter(f"{f.width}x{f.height}" for f in readable).most_common()
        yield "Sizes: " + first_few(f"{size} ({count})" for size, count in sizes)
        counts = duration_counts(findings)
        yield f"\n{counts.assign(all=counts.sum(axis=1)).to_string()}\n"
    faults = {
        "Duplicates": [
            " = ".join(f"{clip} [{clip.label}]" for clip in copies) for copies in duplicates(clips)
        ],
        "Damaged": [f"{f.clip}: {describe_loss(f.lost)}" for f in readable if f.lost],
        "Unreadable": [f"{f.clip}: {f.error}" for f in findings if f.error],
    }
    for title, cases in faults.items():
        yield f"{title}: {len(cases) or 'none'}"
        yield from (f"  {case}" for case in cases)
