"""Draws a model's feature maps for a video, and by Grad-CAM where it finds its answer."""

import argparse
from collections.abc import Sequence

import pigjax
from pigjax.commands.flags import add_fps_flag, add_model_argument


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax explain", description=__doc__)
    add_model_argument(parser)
    parser.add_argument("video")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the two pictures go")
    parser.add_argument("--label", metavar="CLASS", help="to look for (default: the predicted one)")
    parser.add_argument("--stage", metavar="NAME", help="of Grad-CAM (default: the last)")
    add_fps_flag(parser)
    options = parser.parse_args(arguments)

    result = pigjax.explain(**vars(options))
    label, probabilities = result.prediction
    print(f"{options.video}: {label} ({probabilities[label]:.1%})", *result.pictures, sep="\n")
    return 0
