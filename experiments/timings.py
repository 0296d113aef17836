"""Times whole commands, and takes their peak memory, on usual inputs and on ten times as much.

    python -m experiments.timings

The inputs are synthetic. Most rows use a tiny model, so that the work around the model shows.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from experiments.faults import TINY_FROZEN, flags
from pigjax.formats.tables import write_csv
from pigjax.formats.video import write_video
from pigjax.main import run_program

Row = tuple[str, Sequence[str]]  # What is timed, and the command's arguments.


def rows(folder: Path, scale: int) -> Iterator[Row]:
    """Each input is written just before it is needed."""
    tiny = ["--config=recommended", *flags(TINY_FROZEN)]
    count, classes = 1000 * scale, 5 * scale
    for label in range(classes):
        video = _film(folder / "base.mp4", 12, 12.5, seed=label).read_bytes()
        (folder / f"clips/{label}").mkdir(parents=True)
        for number in range(count // classes):  # An empty MP4 box keeps them from being copies.
            padding = struct.pack(">I4sI", 12, b"free", number)
            (folder / f"clips/{label}/{number}.mp4").write_bytes(video + padding)
    clips = f"{count} clips in {classes} classes"
    yield f"inspect, {clips}", ["inspect", "clips"]
    yield f"train, {clips}", [*tiny, "--config.data.path=clips", "--workdir=run"]
    yield f"evaluate, {clips}", ["evaluate", "run", "clips", "--out=scores"]
    yield f"export, {clips}", ["export", "run", "--out=model"]

    starts = np.arange(200 * scale)
    _film(folder / "long.mp4", len(starts) * 5, 5, seed=0)
    table = {"path": "long.mp4", "label": starts % 5, "start_s": starts, "stop_s": starts + 1}
    write_csv(pd.DataFrame(table), folder / "events.csv")
    events = flags(["data.path=events.csv", "data.folds=4", "data.split_by_group=False"])
    yield (
        f"train with 4 folds, {len(starts)} events in one file",
        [*tiny, *events, "--workdir=folds"],
    )

    _film(folder / "0.mp4", 720, 1, seed=0)
    names = [f"{number}.mp4" for number in range(12 * scale)]
    for name in names[1:]:
        os.link(folder / names[0], folder / name)
    times = pd.date_range("2027-01-01", periods=len(names), freq="12min")
    write_csv(pd.DataFrame({"path": names, "start_time": times}), folder / "day.csv")
    yield (
        f"analyze, {len(names) / 5:g} hours at 1 frame a second",
        ["analyze", "folds", "day.csv", "--out=day"],
    )

    size = (320, 240) if scale == 1 else (1920, 1080)
    _film(folder / "sharp.mp4", 500, 25, seed=0, size=size)
    yield "predict, 20 s of {}x{}".format(*size), ["predict", "folds", "sharp.mp4"]


def _film(file: Path, frames: int, fps: float, seed: int, size: tuple[int, int] = (64, 48)) -> Path:
    picture = cv2.resize(
        np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype="u1"), size
    )
    write_video(file, (np.roll(picture, number, axis=1) for number in range(frames)), fps)
    return file


def main(arguments: Sequence[str]) -> int:
    argparse.ArgumentParser("python -m experiments.timings", description=__doc__).parse_args(
        arguments
    )
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for name, own in rows(Path(folder), scale):
                started = time.perf_counter()
                process = subprocess.Popen(
                    [sys.executable, "-m", "pigjax.main", *own],
                    cwd=folder,
                    env=os.environ | {"PIGJAX_CACHE": f"{folder}/cache"},
                    stdout=subprocess.DEVNULL,
                )
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - started
                if status:
                    return 1
                print(
                    f"{name}: {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB",
                    flush=True,
                )
    return 0


if __name__ == "__main__":
    run_program(main)
