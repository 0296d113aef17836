"""Kills each kind of work at random moments, and checks that running it again ends as if unbroken.

    python -m experiments.faults [--kills=20] [KIND ...]

The models are tiny and the clips synthetic, so that the moments fall in the work itself.
"""

import argparse
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pigjax.data import synthetic
from pigjax.data.synthetic_pen import record_pen
from pigjax.main import run_program

TINY_FROZEN = ["model.name=dino_motion_mini", "model.weights=random", "data.crop_size=28"]
_TINY_LOOP = ["data.crop_size=32", "data.frames=4", "train.epochs=8", "train.checkpoint_every_s=0"]


class Work(NamedTuple):
    arguments: Sequence[str]  # They write to `out` in the working folder.
    sign: str  # A pattern of files that change once the work is under way.
    longest_s: float  # From then to the kill.
    results: Sequence[str]


def flags(settings: Sequence[str]) -> list[str]:
    return [f"--config.{setting}" for setting in settings]


def kinds_of_work(folder: Path, recording_s: float = 400) -> dict[str, Work]:
    """Writes their inputs there."""
    clips = synthetic.generate(folder / "clips", ("lying", "walking"), pens=12)
    (folder / "tracks").mkdir()
    record_pen(folder, ["pen.mp4"], recording_s, np.random.default_rng(0))
    data = [f"--config.data.path={clips}", "--workdir=out"]
    frozen = ["--config=recommended", *flags([*TINY_FROZEN, "cache_dir=cache"]), *data]
    loop = ["--config=pmbscn:small", *flags(_TINY_LOOP), *data]
    _finish(frozen, folder)
    run, model = ["predictions.csv", "model/weights.safetensors"], str(folder / "out")
    analyse = ["analyze", model, f"{folder}/pen.mp4", f"--tracks={folder}/tracks", "--out=out"]
    export = ["export", model, "--format=stablehlo", "--out=out"]
    return {
        "preparation": Work(frozen, "cache/datasets/*/*/*incomplete*", 0.5, run),
        "training": Work(loop, "out/tensorboard/*", 2, run),
        "checkpoint write": Work(loop, "out/checkpoints/*tmp*", 0.05, run),
        "export": Work(
            export, ".partial-*", 1, ["model.json", "weights.safetensors", "model.stablehlo"]
        ),
        "analysis": Work(
            analyse, "out/.windows.sqlite", 1.5, ["windows.csv", "bouts.csv", "budget.csv"]
        ),
    }


def outcomes(
    work: Work, folder: Path, kills: int, rng: np.random.Generator, how: int = signal.SIGKILL
) -> Iterator[bool]:
    """Whether each job that was killed, perhaps many times, ended with an unbroken one's files."""

    def results(place: Path) -> list[bytes]:
        _finish(work.arguments, place)
        return [(place / "out" / name).read_bytes() for name in work.results]

    expected, places = results(folder / "unbroken"), (folder / str(n) for n in itertools.count())
    while kills:
        place, before = next(places), kills
        while kills and _is_killed(work, place, rng.uniform(0, work.longest_s), how):
            kills -= 1
        if kills < before:
            yield results(place) == expected
        shutil.rmtree(place)


def _is_killed(work: Work, place: Path, delay_s: float, how: int) -> bool:
    """Unless it ends first, which it must do well."""
    with _start(work.arguments, place) as process:
        started = time.time()
        while process.poll() is None and not _has_changed(place, work.sign, started):
            time.sleep(0.005)
        time.sleep(delay_s)
        process.send_signal(how)
        _check(process, allowed=(0, -how, 128 + how))
    return process.returncode != 0


def _has_changed(place: Path, pattern: str, since: float) -> bool:
    try:
        return any(path.stat().st_mtime > since for path in place.glob(pattern))
    except FileNotFoundError:
        return True


def _start(arguments: Sequence[str], place: Path) -> subprocess.Popen:
    place.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "pigjax.main", *arguments]
    return subprocess.Popen(
        command, cwd=place, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def _finish(arguments: Sequence[str], place: Path) -> None:
    with _start(arguments, place) as process:
        _check(process, allowed=[0])


def _check(process: subprocess.Popen, allowed: Sequence[int]) -> None:
    _, messages = process.communicate()
    if process.returncode not in allowed:
        raise RuntimeError(f"{process.args!r} ended with {process.returncode}:\n{messages}")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m experiments.faults", description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="of each kind of work")
    parser.add_argument("kinds", nargs="*", help="of work, such as export (default: all)")
    options, failures = parser.parse_args(arguments), 0
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PIGJAX_CACHE"] = f"{scratch}/shared"
        for name, work in kinds_of_work(Path(scratch)).items():
            if options.kinds and name not in options.kinds:
                continue
            kills, rng = options.kills, np.random.default_rng(0)
            ends = list(outcomes(work, Path(scratch, name), kills, rng))
            print(
                f"{name}: {kills} kills in {len(ends)} jobs, {sum(ends)} as if unbroken", flush=True
            )
            failures += len(ends) - sum(ends)
    return 1 if failures else 0


if __name__ == "__main__":
    run_program(main)
