"""Scores a run or an export on labelled clips, and writes the three result files of a run."""

import argparse
from collections.abc import Sequence

import pigjax
from pigjax.commands.flags import (
    add_model_argument,
    add_one_pass_flag,
    add_reading_flags,
    add_scoring_flags,
    load_options,
    reading_options,
)
from pigjax.commands.scores import print_scores, status_of


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax evaluate", description=__doc__)
    add_model_argument(parser)
    parser.add_argument("data", help="class folders, a clip table, or a BORIS or CVAT file")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the results go")
    parser.add_argument(
        "--unseen", action="store_true", help="leave out clips that trained or chose the model"
    )
    add_reading_flags(parser)
    add_scoring_flags(parser)
    add_one_pass_flag(parser)
    options = parser.parse_args(arguments)

    result = pigjax.evaluate(
        options.model,
        options.data,
        options.out,
        unseen=options.unseen,
        **reading_options(options),
        **load_options(options),
    )
    print_scores(result)
    return status_of(result)
