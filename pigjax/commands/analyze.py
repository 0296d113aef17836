"""Turns long recordings into bouts, time budgets and a report. Run it again to resume."""

import argparse
from collections.abc import Sequence
from typing import Any

import pigjax
from pigjax.commands.flags import (
    add_model_argument,
    add_reading_flags,
    add_scoring_flags,
    load_options,
    reading_options,
)
from pigjax.commands.scores import print_analysis


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax analyze", description=__doc__)
    add = parser.add_argument
    add_model_argument(parser)
    add(
        "recordings",
        help="a video, a folder, or a table of path and perhaps pen, start_time, tracks",
    )
    add("--out", required=True, metavar="DIR", help="where the results go")
    add("--events", metavar="FILE", help="your own scoring, to compare the result with")
    add("--overlay", action="store_true", help="also write each video with its labels drawn in")
    add("--whole-frame", action="store_true", help="run a model of single animals without tracks")
    unset: dict[str, Any] = {"type": float, "default": argparse.SUPPRESS}
    add("--hop", dest="hop_s", metavar="S", help="seconds between windows (default: 1.28)", **unset)
    add(
        "--smooth",
        dest="smooth_s",
        metavar="S",
        help="seconds to average over (default: 3.84)",
        **unset,
    )
    add(
        "--min-confidence",
        metavar="P",
        help="below it, time is uncertain (default: by the classes' number)",
        **unset,
    )
    add_reading_flags(parser)
    add_scoring_flags(parser)
    options = parser.parse_args(arguments)

    names = ("events", "overlay", "whole_frame", "hop_s", "smooth_s", "min_confidence")
    chosen = {name: value for name, value in vars(options).items() if name in names}
    chosen |= reading_options(options) | load_options(options)
    analysis = pigjax.analyze(options.model, options.recordings, options.out, **chosen)
    print_analysis(analysis)
    return 1 if analysis.summary["unreadable"] else 0
