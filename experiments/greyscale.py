"""Tests each fold of a cross-validated run on grey copies of the videos that it held out.

python -m experiments.greyscale RUN clips.csv --out=DIR
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import av
import pandas as pd

import pigjax
from pigjax.data.workers import worker_pool
from pigjax.formats.tables import write_csv
from pigjax.formats.video import write_video
from pigjax.main import run_program
from pigjax.storage.run import RunFolder


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m experiments.greyscale", description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("table", type=Path, help="that it was trained on")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    options = parser.parse_args(arguments)

    run, grey = RunFolder(options.run), []
    colour = pd.read_csv(run.predictions, dtype={"label": str, "predicted": str})
    copies = {name: f"{number}.mp4" for number, name in enumerate(colour["path"].unique())}
    options.out.mkdir(parents=True, exist_ok=True)
    with worker_pool() as pool:
        list(
            pool.map(
                lambda name: _copy(options.table.parent / name, options.out / copies[name]), copies
            )
        )
    for fold, tested in colour.assign(path=colour["path"].map(copies)).groupby("fold"):
        table = options.out / f"fold{fold}.csv"
        write_csv(tested[["path", "label", "start_s", "stop_s"]], table)
        grey.append(
            pigjax.evaluate(run.fold(fold).path, table, table.with_suffix("")).metrics["test"]
        )
    top1 = sum(own["top1"] * own["clips"] for own in grey) / sum(own["clips"] for own in grey)
    print(
        f"Top-1 in colour {(colour['label'] == colour['predicted']).mean():.1%}, in grey {top1:.1%}"
    )
    return 0


def _copy(source: Path, copy: Path) -> None:
    """Frame for frame, at the source's mean rate."""
    with av.open(source) as container:
        frames = (frame.to_ndarray(format="gray") for frame in container.decode(video=0))
        rate = float(container.streams.video[0].average_rate or 25)
        write_video(copy, (frame[..., None].repeat(3, -1) for frame in frames), rate)


if __name__ == "__main__":
    run_program(main)
