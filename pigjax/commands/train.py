"""Prepares the clips, trains and tests. Run it again to resume."""

import argparse
from collections.abc import Sequence

import pigjax
from pigjax.commands.flags import add_config_flag, load_config
from pigjax.commands.scores import print_scores, status_of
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
        print_scores(result)
    return status_of(result)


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
