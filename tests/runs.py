"""A run that is small enough for quick tests, through Python or the command line."""

import os
import subprocess
import sys

import numpy as np

from pigjax.commands.train import load_config
from tests.videos import make_video

TINY = {
    "data.frames": 4,
    "data.crop_size": 32,
    "train.learning_rate": 0.01,
    "train.epochs": 6,
    "train.batch_size": 4,
    "precision": "float32",
}
COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}


def flags(data, settings=()):
    chosen = {**TINY, "data.path": data, **dict(settings)}
    return [f"--config.{name}={value}" for name, value in chosen.items()]


def tiny_config(data, settings=()):
    return load_config("pmbscn", "small", flags(data, settings))


def coloured_clip(path, colour, seed, frames=20, size=(24, 32)):
    noise = np.random.default_rng(seed).normal(0, 15, (frames, *size, 3))
    return make_video(path, list((noise + COLOURS[colour]).clip(0, 255).astype(np.uint8)))


def coloured_classes(folder, clips_per_class=8):
    """Classes that any model can tell apart, in clips of several lengths and shapes."""
    for offset, colour in enumerate(COLOURS):
        for n in range(clips_per_class):
            size = [(24, 32), (32, 24), (24, 24)][n % 3]
            coloured_clip(folder / colour / f"{n}.mp4", colour, [offset, n], 10 + 5 * n, size)
    return folder


def start(*arguments, env=(), **options):
    return subprocess.Popen(
        [sys.executable, "-m", "pigjax.main", *map(str, arguments)],
        env=os.environ | dict(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def command(*arguments, **options):
    """Runs pigjax to its end, which must be a good one. Returns standard output and error."""
    process = start(*arguments, **options)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out, err
