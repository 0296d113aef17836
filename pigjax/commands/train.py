"""Prepares the clips, trains and tests. Run it again to resume."""

import argparse
import importlib.resources
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

import pigjax
from pigjax.data.clips import TESTED_SPLITS
from pigjax.errors import UserError
from pigjax.progress import log


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "pigjax train",
        description=__doc__,
        epilog="--config.KEY=VALUE changes a setting: --config.data.path=clips/ names your clips, "
        "and without it the `small` preset trains on synthetic ones.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:PRESET]",
        help="a config file, or the name of a shipped one: pmbscn, tsml, pmbscn:small",
    )
    parser.add_argument("--workdir", metavar="DIR", help="the run's folder (default: under runs/)")
    options, overrides = parser.parse_known_args(arguments)

    name, _, preset = options.config.partition(":")
    config = load_config(name, preset, overrides)
    is_demonstration = config.data.path is None and config.data.dataset == "clips"
    if is_demonstration and not preset:
        log.info("No data.path is set, so the `small` preset runs as a demonstration.")
        config = load_config(name, "small", overrides)
    result = pigjax.train(config, options.workdir)

    data = result.metrics["data"]
    for split in TESTED_SPLITS:
        if split in result.metrics:
            print(_headline(split, result.metrics[split], data["synthetic"]))
            for number, student in enumerate(result.metrics[split].get("students", ()), start=1):
                parts = (*student["stream_weights"], "fused")
                top1s = ", ".join(f"{part} {student[part]['top1']:.1%}" for part in parts)
                print(f"  student {number} ({student['model']}): {top1s}")
    print(f"Report: {result.workdir / 'report.html'}")
    if data["unreadable"]:
        log.warning("Unreadable clips were left out: %d. See the report.", len(data["unreadable"]))
    return 1 if data["unreadable"] else 0


def load_config(name: str, preset: str, overrides: Sequence[str]) -> ConfigDict:
    """A config file or a shipped config, with `--config.KEY=VALUE` flags applied."""
    shipped = Path(str(importlib.resources.files("pigjax.configs") / f"{name}.py"))
    file = next((path for path in (Path(name).expanduser(), shipped) if path.is_file()), None)
    if file is None:
        raise UserError(f"There is no config file {name}, nor a shipped config of that name.")
    argv = ["pigjax", f"--config={file}{':' if preset else ''}{preset}", *overrides]
    values = flags.FlagValues()
    values.set_gnu_getopt()
    config = config_flags.DEFINE_config_file("config", flag_values=values, sys_argv=argv)
    try:
        _, *unused = values(argv)
    except UserError:
        raise
    except Exception as error:  # A config is a program, and can raise anything.
        cause = " ".join(str(error.args[0] if isinstance(error, KeyError) else error).split())
        raise UserError(f"{name} and its flags cannot be read: {cause}") from error
    if unused:
        raise UserError(f"Unexpected argument {unused[0]!r}. Clips go in --config.data.path=...")
    return config.value


def _headline(split: str, scores: dict[str, Any], synthetic: bool) -> str:
    low, high = scores["top1_interval"]
    return (
        f"{split}, {scores['clips']} {'synthetic ' * synthetic}clips: "
        f"top-1 {scores['top1']:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"views accuracy {scores['views_accuracy']:.1%}, macro-F1 {scores['macro_f1']:.3f}"
    )
