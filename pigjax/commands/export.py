"""Writes a trained model as a self-contained folder, and checks it against its source."""

import argparse
from collections.abc import Sequence

import pigjax
from pigjax.commands.flags import add_model_argument


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax export", description=__doc__)
    add_model_argument(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--format",
        action="append",
        metavar="LIST",
        help="safetensors, which is always written; stablehlo and onnx add a graph",
    )
    options = parser.parse_args(arguments)

    exported = pigjax.export(
        options.model, options.out, ",".join(options.format or ["safetensors"])
    )
    for name, difference in exported.differences.items():
        print(f"{name}: probabilities within {difference:.1g} of the source's")
    print(f"Export: {exported.folder}")
    return 0
