"""A run that is small enough for quick tests, through Python or the command line."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import pigjax
from pigjax.commands.flags import load_config
from pigjax.data.batches import Feed
from pigjax.data.preprocessing import Preprocessing
from tests.videos import make_video

TINY = {
    "data.crop_size": 32,
    "train.learning_rate": 0.01,
    "train.epochs": 6,
    "train.batch_size": 4,
    "precision": "float32",
}
SHORT = {"train.epochs": 2, "train.batch_size": 8, "train.alpha": 0.3, "test.windows": 3}  # TSML
SQUARE_48 = Preprocessing(32, 12.5, 48, 40, [0.45] * 3, [0.225] * 3)
ROUNDING = 0 if jax.default_backend() == "cpu" else 2e-2  # Between two like runs.
COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}


def flags(data, settings=(), method="pmbscn"):
    chosen = {
        **TINY,
        "data.frames": 4 if method == "pmbscn" else 1,
        "data.path": data,
        **dict(settings),
    }
    return [f"--config.{name}={value}" for name, value in chosen.items()]


def tiny_config(data, settings=(), method="pmbscn"):
    return load_config(method, "small", flags(data, settings, method))


def frozen_flags(settings=()):
    """They give the recommended recipe a tiny encoder of random weights."""
    chosen = {"model.name": "dino_motion_mini", "model.weights": "random", "precision": "float32"}
    chosen |= {"data.crop_size": 28, "data.frames": 4, "data.flow_stack": 4, **dict(settings)}
    return [f"--config.{name}={value}" for name, value in chosen.items()]


def frozen_config(data, settings=()):
    return load_config("recommended", "small", frozen_flags({"data.path": data, **dict(settings)}))


def coloured_clip(path, colour, seed, frames=20, size=(24, 32)):
    noise = np.random.default_rng(seed).normal(0, 15, (frames, *size, 3))
    return make_video(path, list((noise + COLOURS[colour]).clip(0, 255).astype(np.uint8)))


def still_frames(*script, seed=99):
    """Frames at 10 a second, from colours and their seconds, over one fixed pattern."""
    colours = np.repeat([COLOURS[c] for c, _ in script], [round(10 * s) for _, s in script], axis=0)
    pattern = np.random.default_rng(seed).normal(0, 3, (24, 32, 1))
    return (pattern + colours[:, None, None]).astype(np.uint8)


def coloured_classes(folder, clips_per_class=8):
    """Classes that any model can tell apart, in clips of several lengths and shapes."""
    for offset, colour in enumerate(COLOURS):
        for n in range(clips_per_class):
            size = [(24, 32), (32, 24), (24, 24)][n % 3]
            coloured_clip(folder / colour / f"{n}.mp4", colour, [offset, n], 10 + 5 * n, size)
    return folder


def start(*arguments, env=(), program=(sys.executable, "-m", "pigjax.main"), **options):
    return subprocess.Popen(
        [*program, *map(str, arguments)],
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


def with_random_norms(params, rng):
    """Scales start at zero, which would hide every residual branch."""

    def draw(path, value):
        low, high = {"scale": (0.2, 0.6), "bias": (-0.3, 0.3)}.get(path[-1].key, (0, 0))
        return jax.numpy.asarray(rng.uniform(low, high, value.shape), "float32") if high else value

    return jax.tree.map_with_path(draw, params)


def first_batch(records, preprocessing, size):
    with Feed(records, preprocessing, size, seed=0).batches(range(1), jax.device_put) as batches:
        return next(batches)


def assert_same_weights(workdir, other, atol):
    weights = (jax.tree.leaves(pigjax.load(path).weights) for path in (workdir, other))
    for actual, expected in zip(*weights, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


def assert_same_run(workdir, other, atol=ROUNDING):
    assert_same_weights(workdir, other, atol)
    for name in ("history.csv", "predictions.csv"):
        tables = (pd.read_csv(path / name) for path in (workdir, other))
        tables = (table.drop(columns="clips_per_s", errors="ignore") for table in tables)
        pd.testing.assert_frame_equal(*tables, rtol=0, atol=atol)


def newest_checkpoint(workdir):
    """Its step, whether or not it is complete."""
    return max((int(path.stem) for path in workdir.glob("checkpoints/[0-9]*")), default=0)


def kill_at_checkpoint(step, workdir, *arguments, **options):
    """Starts a run, and kills it as it begins to write that step's checkpoint."""
    every_step = "--config.train.checkpoint_every_s=0"
    with start(f"--workdir={workdir}", *arguments, every_step, **options) as process:
        while newest_checkpoint(workdir) < step:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.kill()


def cpu_devices(count):
    return {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu"}


def read_predictions(folder):
    return pd.read_csv(folder / "predictions.csv", index_col="path")


def documented_program(page, marker):
    """The block of Python on a page of the manual that holds `marker`."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    [program] = [
        block for block in re.findall(r"```python\n(.*?)```", text, re.S) if marker in block
    ]
    return program
