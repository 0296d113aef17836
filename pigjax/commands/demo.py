"""Shows the whole job on a synthetic pen: from BORIS labels and tracks to time budgets."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pigjax
from pigjax.commands.flags import load_config
from pigjax.commands.scores import print_analysis, print_scores
from pigjax.errors import require
from pigjax.progress import log


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax demo", description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default="demo", metavar="DIR", help="(default: demo)")
    parser.add_argument(
        "--minutes", type=float, default=6, help="of the pen to analyse (default: 6)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the pens")
    options, overrides = parser.parse_known_args(arguments)
    require(0.5 <= options.minutes <= 1440, "--minutes", options.minutes, "from 0.5 to 1440")
    require(options.seed >= 0, "--seed", options.seed, "at least 0")

    from pigjax.data.synthetic_pen import generate_farm  # Slow to import.

    farm = generate_farm(options.out / "farm", 60 * options.minutes, options.seed)
    data = {"path": farm.labels, "tracks": farm.tracks, "dataset": "synthetic"}
    flags = [f"--config.data.{name}={value}" for name, value in data.items()]
    log.info("pigjax --config=recommended %s --workdir=%s", " ".join(flags), options.out / "run")
    run = pigjax.train(load_config("recommended", "", flags + overrides), options.out / "run")
    print_scores(run)
    out = options.out / "analysis"
    log.info(
        "pigjax analyze %s %s --events=%s --overlay --out=%s",
        run.workdir,
        farm.recordings,
        farm.truth,
        out,
    )
    print_analysis(
        pigjax.analyze(run.workdir, farm.recordings, out, events=farm.truth, overlay=True)
    )
    return 0
