"""Merges the result files of `pigjax benchmark`, from any machines, into a table and a chart."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pigjax.benchmark.measurement import Measurement, read_measurements
from pigjax.commands.flags import picture_path
from pigjax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

MOST_BARS = 500


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax compare", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="from --out or --json")
    parser.add_argument("--figure", type=picture_path, help="chart them: a .png, .svg or .pdf")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write every field as a table")
    options = parser.parse_args(arguments)

    from pigjax.formats.tables import write_csv
    from pigjax.reports.speed import speed_chart, speed_table

    results: list[Measurement] = []
    for file in options.files:
        if not (found := list(read_measurements(file))):
            raise UserError(f"{file} holds no results.")
        if options.csv and options.csv.resolve() == file.resolve():
            raise UserError(f"--csv would overwrite {file}. Give it another name.")
        results += found
    table = as_table(list(dict.fromkeys(results)))  # Files may have been joined before.
    print(speed_table(table))
    if options.csv:
        write_csv(table, options.csv)
    if options.figure:
        if len(table) > MOST_BARS:
            raise UserError(
                f"A chart holds at most {MOST_BARS} results, and these are {len(table)}."
            )
        speed_chart(table).savefig(options.figure, dpi=150)
    return 0


def as_table(results: Sequence[Measurement]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(map(dataclasses.asdict, results))
