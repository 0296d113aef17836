"""Times the training step, whole training and prediction, for any config."""

import argparse
import contextlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from pigjax.benchmark.measurement import TASKS, Measurement
from pigjax.benchmark.timing import Timer
from pigjax.commands.compare import as_table
from pigjax.commands.flags import add_config_flag, chosen_config
from pigjax.progress import log


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "pigjax benchmark",
        description=__doc__,
        epilog="--config.KEY=VALUE changes a setting. Lists have commas: --batch-sizes=8,32.",
        allow_abbrev=False,
    )
    add_common_flags(parser)
    add = parser.add_argument
    add("--precisions", type=list_of(str), default=(), metavar="LIST", help="bfloat16, float32")
    add("--devices", type=list_of(int), default=(), metavar="LIST", help="counts of devices")
    add("--all-modes", action="store_true", help="both values of data.feed and of test.one_pass")
    add(
        "--clips", type=int, metavar="N", help="in an epoch of `train` (default: two rounds' worth)"
    )
    add("--trace", type=Path, metavar="DIR", help="write a JAX profiler trace of each measurement")
    options, overrides = parser.parse_known_args(arguments)
    config = chosen_config(options, overrides)

    from pigjax.benchmark.sweep import Sweep  # JAX is slow to import.
    from pigjax.workflows import open_bench

    sweep = Sweep(
        options.tasks,
        options.batch_sizes,
        options.precisions,
        options.devices,
        options.all_modes,
        options.clips,
        Timer(options.rounds, options.seconds),
        options.trace,
    )
    with open_bench(config) as bench:
        report(bench.run(sweep), options)
    return 0


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    add, timer = parser.add_argument, Timer()
    add_config_flag(parser)
    add("--tasks", type=list_of(str), default=TASKS, metavar="LIST", help=", ".join(TASKS))
    add(
        "--batch-sizes",
        type=list_of(int),
        default=(),
        metavar="LIST",
        help="of all devices together",
    )
    add("--rounds", type=int, default=timer.rounds, help="to time (default: %(default)s)")
    add(
        "--seconds",
        type=float,
        default=timer.round_s,
        help="a round's least (default: %(default)s)",
    )
    add("--json", action="store_true", help="print a line of JSON for each measurement")
    add("--out", type=Path, metavar="FILE", help="add those lines to a file, for `pigjax compare`")


def report(measurements: Iterable[Measurement], options: argparse.Namespace) -> list[Measurement]:
    """Gives out each result as it comes, so that stopping loses none."""
    from pigjax.reports.speed import speed_table

    results = []
    with options.out.open("a") if options.out else contextlib.nullcontext() as file:
        for result in measurements:
            results.append(result)
            log.info("  %s", result.error or f"{result.clips_per_s:.4g} clips/s")
            if file:
                print(result.to_json(), file=file, flush=True)
            if options.json:
                print(result.to_json(), flush=True)
    if not options.json:
        print(speed_table(as_table(results)))
    return results


def list_of(kind: Callable[[str], Any]) -> Callable[[str], list]:
    def comma_separated(text: str) -> list:
        return list(dict.fromkeys(kind(part.strip()) for part in text.split(",")))

    return comma_separated
