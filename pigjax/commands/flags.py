"""The flags that several commands take."""

import argparse
import importlib.resources
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from pigjax.errors import UserError


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:PRESET]",
        help="a config file, or the name of a shipped one: recommended, pmbscn, tsml:small",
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


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="the folder of a finished run, or an export")


def add_fps_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fps", type=float, help="the frame rate, if the videos' own is false")


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--labels", default="", metavar="OLD=NEW,...", help="rename or merge labels; OLD= drops one"
    )
    add(
        "--tracks",
        "--regions",
        metavar="FILE",
        help="MOT or CVAT tracks, a table of regions, or a folder of them",
    )
    add("--videos", metavar="DIR", help="where an annotation file's videos are, if not beside it")


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("labels", "tracks", "videos", "fps")}


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    add_fps_flag(parser)
    parser.add_argument("--batch-size", type=int, metavar="N", help="views at a time")
    parser.add_argument("--precision", default="auto", help="auto, bfloat16 or float32")


def add_one_pass_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--one-pass",
        action=argparse.BooleanOptionalAction,
        help="run overlapping views at once: faster, and not exact (default: as it was tested)",
    )


def load_options(options: argparse.Namespace) -> dict[str, Any]:
    return {k: v for k, v in vars(options).items() if k in ("batch_size", "precision", "one_pass")}


def picture_path(name: str) -> Path:
    if Path(name).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{name} does not end in .png, .svg or .pdf")
    return Path(name)
