"""The flags that several commands take."""

import argparse
import importlib.resources
from collections.abc import Sequence
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict, config_flags

from pigjax.errors import UserError


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:PRESET]",
        help="a config file, or the name of a shipped one: pmbscn, tsml, pmbscn:small",
    )


def chosen_config(options: argparse.Namespace, overrides: Sequence[str]) -> ConfigDict:
    name, _, preset = options.config.partition(":")
    return load_config(name, preset, overrides)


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


def picture_path(name: str) -> Path:
    if Path(name).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{name} does not end in .png, .svg or .pdf")
    return Path(name)
