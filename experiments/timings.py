"""Times each command, and its call from Python, on usual inputs and on ten times as much.

    python -m experiments.timings [--scales=1,10]

The inputs are synthetic and the models tiny, so that the work around the model shows.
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
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from experiments.faults import TINY_FROZEN, flags
from pigjax.commands.benchmark import list_of
from pigjax.formats.tables import write_csv
from pigjax.formats.video import write_video
from pigjax.main import run_program

_ONE_EPOCH = ["data.crop_size=32", "train.epochs=1", "test.windows=2"]


class Row(NamedTuple):
    name: str
    arguments: Sequence[str]
    call: str = ""  # The same in Python, if there is a way.


def rows(folder: Path, scale: int) -> Iterator[Row]:
    """Each input is written just before it is needed. Commands run in a folder below this one."""
    yield from _of_clips(folder, 1000 * scale, 5 * scale)
    yield from _of_events(folder, 200 * scale)
    yield from _of_recordings(folder, 12 * scale)
    yield from _of_one_video(folder, *((320, 240) if scale == 1 else (1920, 1080)))


def _of_clips(folder: Path, count: int, classes: int) -> Iterator[Row]:
    def add(label: int, numbers: range) -> None:
        video = _film(folder / "base.mp4", 12, 12.5, seed=label).read_bytes()
        (folder / f"clips/{label}").mkdir(parents=True, exist_ok=True)
        for number in numbers:  # An empty MP4 box keeps them from being copies.
            padding = struct.pack(">I4sI", 12, b"free", number)
            (folder / f"clips/{label}/{number}.mp4").write_bytes(video + padding)

    for label in range(classes):
        add(label, range(count // classes))
    clips, data = f"{count} clips in {classes} classes", "data.path=../clips"
    yield Row(f"inspect, {clips}", ["inspect", "../clips"])
    yield _training(f"train, {clips}", "recommended", [*TINY_FROZEN, data], "run")
    add(0, range(count, count + 1))
    yield _training("train again with one more clip", "recommended", [*TINY_FROZEN, data], "more")
    settings = [*_ONE_EPOCH, "data.frames=4", data]
    yield _training(f"train pmbscn:small for an epoch, {clips}", "pmbscn", settings, "loop")
    yield _writing(f"evaluate, {clips}", "evaluate", "run", "../clips")
    yield _writing(f"export, {clips}", "export", "run")


def _of_events(folder: Path, count: int) -> Iterator[Row]:
    starts = np.arange(count)
    _film(folder / "long.mp4", count * 5, 5, seed=0)
    table = {"path": "long.mp4", "label": starts % 5, "start_s": starts, "stop_s": starts + 1}
    write_csv(pd.DataFrame(table), folder / "events.csv")
    settings = [
        *TINY_FROZEN,
        "data.path=../events.csv",
        "data.folds=4",
        "data.split_by_group=False",
    ]
    yield _training(f"train 4 folds, {count} events in one file", "recommended", settings, "folds")


def _of_recordings(folder: Path, count: int) -> Iterator[Row]:
    names = [f"{number}.mp4" for number in range(count)]
    _film(folder / names[0], 720, 1, seed=0)
    for name in names[1:]:
        os.link(folder / names[0], folder / name)
    times = pd.date_range("2027-01-01", periods=count, freq="12min")
    write_csv(pd.DataFrame({"path": names, "start_time": times}), folder / "day.csv")
    name = f"analyze, {count / 5:g} hours at 1 frame a second"
    yield _writing(name, "analyze", "folds", "../day.csv")


def _of_one_video(folder: Path, width: int, height: int) -> Iterator[Row]:
    _film(folder / "sharp.mp4", 500, 25, seed=0, size=(width, height))
    name, video = f"20 s of {width}x{height}", "../sharp.mp4"
    call = f"pigjax.load('folds').predict({video!r})"
    yield Row(f"predict, {name}", ["predict", "folds", video], call)
    yield _writing(f"explain, {name}", "explain", "folds", video)


def _training(name: str, method: str, settings: Sequence[str], workdir: str) -> Row:
    arguments = [f"--config={method}:small", *flags(settings), f"--workdir={workdir}"]
    config = f"load_config({method!r}, 'small', {flags(settings)})"
    return Row(name, arguments, f"pigjax.train({config}, {workdir!r})")


def _writing(name: str, verb: str, *inputs: str) -> Row:
    return Row(name, [verb, *inputs, f"--out={verb}"], f"pigjax.{verb}(*{inputs}, {verb!r})")


def _film(file: Path, frames: int, fps: float, seed: int, size: tuple[int, int] = (64, 48)) -> Path:
    picture = cv2.resize(
        np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype="u1"), size
    )
    write_video(file, (np.roll(picture, number, axis=1) for number in range(frames)), fps)
    return file


def _measured(arguments: Sequence[str], place: Path) -> str:
    """The time and peak memory of a new Python process, which has its cache in that folder."""
    place.mkdir(exist_ok=True)
    environment = os.environ | {"PIGJAX_CACHE": f"{place}/cache"}
    environment.pop("GLIBC_TUNABLES", None)  # As a user's shell has it.
    started = time.perf_counter()
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, cwd=place, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m experiments.timings", description=__doc__)
    parser.add_argument("--scales", type=list_of(int), default=[1, 10], help="(default: 1,10)")
    imports = "import pigjax; from pigjax.commands.flags import load_config"
    for scale in parser.parse_args(arguments).scales:
        with tempfile.TemporaryDirectory() as folder:
            for name, own, call in rows(Path(folder), scale):
                found = [_measured(["-m", "pigjax.main", *own], Path(folder, "command"))]
                if call:
                    found.append(_measured(["-c", f"{imports}; {call}"], Path(folder, "python")))
                print(f"{name}: {'; in Python '.join(found)}", flush=True)
    return 0


if __name__ == "__main__":
    run_program(main)
