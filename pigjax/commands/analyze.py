"""Turns long recordings into bouts, time budgets and a report. Run it again to resume."""

import argparse
from collections.abc import Sequence
from typing import Any

import pigjax
from pigjax.analysis import HOP_S, SMOOTH_S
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
    add("--names", metavar="PATTERN", help="read the clock from names: {pen}/*_%%Y%%m%%d_%%H%%M%%S")
    seconds: dict[str, Any] = {"type": float, "metavar": "S"}
    add("--hop", dest="hop_s", default=HOP_S, help=f"between windows (default: {HOP_S})", **seconds)
    add(
        "--smooth",
        dest="smooth_s",
        default=SMOOTH_S,
        help=f"to average over (default: {SMOOTH_S})",
        **seconds,
    )
    add(
        "--min-confidence",
        type=float,
        metavar="P",
        help="below it, time is uncertain (default: by the classes' number)",
    )
    add_reading_flags(parser)
    add_scoring_flags(parser)
    options = parser.parse_args(arguments)

    passed_on = ("names", "events", "overlay", "whole_frame", "hop_s", "smooth_s", "min_confidence")
    chosen = {name: value for name, value in vars(options).items() if name in passed_on}
    chosen |= reading_options(options) | load_options(options)
    analysis = pigjax.analyze(options.model, options.recordings, options.out, **chosen)
    print_analysis(analysis)
    return 1 if analysis.summary["unreadable"] else 0
