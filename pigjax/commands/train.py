"""Prepares the clips, trains and tests. Run it again to resume."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pigjax
from pigjax.commands.flags import add_config_flag, load_config
from pigjax.data.clips import TESTED_SPLITS
from pigjax.errors import UserError
from pigjax.progress import log

if TYPE_CHECKING:
    from pigjax.workflows import Result


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "pigjax train",
        description=__doc__,
        epilog="--config.KEY=VALUE changes a setting: --config.data.path=clips/ names your clips, "
        "and without it the `small` preset trains on synthetic ones.",
        allow_abbrev=False,
    )
    add_config_flag(parser)
    parser.add_argument("--workdir", metavar="DIR", help="the run's folder (default: under runs/)")
    _add_host_flags(parser)
    options, overrides = parser.parse_known_args(arguments)
    is_lead = _join_hosts(options)

    name, _, preset = options.config.partition(":")
    config = load_config(name, preset, overrides)
    is_demonstration = config.data.path is None and config.data.dataset == "clips"
    if is_demonstration and not preset:
        log.info("No data.path is set, so the `small` preset runs as a demonstration.")
        config = load_config(name, "small", overrides)
    result = pigjax.train(config, options.workdir)

    if is_lead:
        _print_scores(result)
    unreadable = result.metrics["data"]["unreadable"]
    if unreadable:
        log.warning("Unreadable clips were left out: %d. See the report.", len(unreadable))
    return 1 if unreadable else 0


def _add_host_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several machines, each running this same command")
    either = group.add_mutually_exclusive_group()
    either.add_argument("--slurm", action="store_true", help="join srun's tasks, one for each GPU")
    either.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where process 0 listens")
    group.add_argument("--processes", type=int, metavar="N", help="how many meet there")
    group.add_argument("--process", type=int, metavar="I", help="which this is, from 0")


def _join_hosts(options: argparse.Namespace) -> bool:
    """Returns whether this process is the one that reports."""
    from pigjax import hosts

    given = (options.coordinator, options.processes, options.process)
    if options.slurm:
        hosts.join_slurm()
    elif any(value is not None for value in given):
        if None in given:
            raise UserError("--coordinator, --processes and --process are needed together.")
        hosts.join(*given)
    else:
        return True
    log.disabled = not hosts.is_lead()
    return hosts.is_lead()


def _print_scores(result: "Result") -> None:
    data = result.metrics["data"]
    for split in TESTED_SPLITS:
        if split in result.metrics:
            print(_headline(split, result.metrics[split], data["synthetic"]))
            for number, student in enumerate(result.metrics[split].get("students", ()), start=1):
                parts = (*student["stream_weights"], "fused")
                top1s = ", ".join(f"{part} {student[part]['top1']:.1%}" for part in parts)
                print(f"  student {number} ({student['model']}): {top1s}")
    print(f"Report: {result.workdir / 'report.html'}")


def _headline(split: str, scores: dict[str, Any], synthetic: bool) -> str:
    low, high = scores["top1_interval"]
    return (
        f"{split}, {scores['clips']} {'synthetic ' * synthetic}clips: "
        f"top-1 {scores['top1']:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"views accuracy {scores['views_accuracy']:.1%}, macro-F1 {scores['macro_f1']:.3f}"
    )
