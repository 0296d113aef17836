"""Long synthetic recordings of four pigs, with their true tracks and events.

They show that the pipeline works from end to end. They say nothing about real pigs.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pigjax.data.synthetic import FPS, Pose, draw_drinker, draw_pig, draw_trough, floor_of, skin_of
from pigjax.data.workers import worker_pool
from pigjax.errors import UserError
from pigjax.files import whole
from pigjax.formats import boris
from pigjax.formats.tables import write_csv
from pigjax.formats.video import write_video
from pigjax.progress import log

HEIGHT, WIDTH, PIGS = 240, 320, 4
CLASSES = ("drinking", "eating", "investigating", "lying", "scratching", "walking")
TRAINING_PENS, TRAINING_S = 4, 90
_START = datetime(2027, 1, 1, 7, 58)  # So that a recording crosses the hour.


class Farm(NamedTuple):
    labels: Path  # A BORIS project of the training pens.
    tracks: Path  # A folder of MOT files.
    recordings: Path  # A table of another pen's two consecutive files.
    truth: Path  # Their events.


@dataclasses.dataclass
class _Pig:
    """It keeps to a strip of the pen, with a trough at one end and a drinker at the other."""

    rng: np.random.Generator
    lane: float  # The x of the strip's middle.
    size: float
    pose: Pose

    def life(self) -> Iterator[tuple[str, Pose]]:
        """Each frame's behaviour and pose. Every behaviour comes once in each round."""
        while True:
            for label in self.rng.permutation(CLASSES):
                frames = round(self.rng.uniform(12, 24) * FPS * (1 + (label == "lying")))
                if label in ("eating", "drinking"):
                    yield from (("walking", pose) for pose in self._walk_to(self._place(label)))
                elif label != "walking" and not 60 < self.pose.centre.imag < HEIGHT - 60:
                    yield from (("walking", pose) for pose in self._walk_to(self._anywhere()))
                yield from (
                    (str(label), pose) for pose in itertools.islice(self._do(label), frames)
                )

    def _do(self, label: str) -> Iterator[Pose]:
        pace = self.rng.uniform(0.8, 1.2)
        while label in ("walking", "investigating"):
            yield from self._walk_to(self._anywhere(), pace * (20 if label == "walking" else 5))
        reach, hertz = {
            "lying": (0, 0),
            "scratching": (4, 1.6),
            "eating": (2.5, 1),
            "drinking": (0.7, 2),
        }[label]
        centre, heading = self.pose
        for frame in itertools.count():
            self.pose = Pose(
                centre + reach * np.sin(2 * np.pi * hertz * pace * frame / FPS) * heading, heading
            )
            yield self.pose

    def _walk_to(self, goal: Pose, speed: float = 20) -> Iterator[Pose]:
        while abs(way := goal.centre - self.pose.centre) > speed / FPS:
            wanted = goal.heading if goal.heading and abs(way) < self.size else way
            turn = np.clip(np.angle(wanted / self.pose.heading), -speed / 80, speed / 80)
            self.pose = Pose(
                self.pose.centre + speed / FPS * way / abs(way),
                self.pose.heading * np.exp(1j * turn),
            )
            yield self.pose

    def _anywhere(self) -> Pose:
        return Pose(
            complex(self.lane + self.rng.uniform(-22, 22), self.rng.uniform(65, HEIGHT - 65)), 0
        )

    def _place(self, label: str) -> Pose:
        snout, heading = _fitting(self.lane, label)
        return Pose(snout - 1.2 * self.size * heading, heading)


def generate_farm(folder: Path, seconds: float, seed: int) -> Farm:
    """Writes it unless it is there."""
    farm = Farm(
        *(folder / name for name in ("labels.boris", "tracks", "recordings.csv", "truth.csv"))
    )
    about = json.dumps({"synthetic": True, "seconds": seconds, "seed": seed})
    if folder.exists():
        if not (folder / "farm.json").is_file() or (folder / "farm.json").read_text() != about:
            raise UserError(f"{folder} holds something else, which is kept. Give another --out.")
        return farm
    log.info("Drawing %d synthetic pens.", TRAINING_PENS + 1)
    names = [[f"synthetic_pen{n + 1}.mp4"] for n in range(TRAINING_PENS)]
    names.append([f"synthetic_new_pen_{part}.mp4" for part in "ab"])
    lengths = [TRAINING_S] * TRAINING_PENS + [round(seconds / 2 * FPS) / FPS]
    with whole(folder) as partial, worker_pool() as pool:
        (partial / "tracks").mkdir(parents=True)
        rngs = (np.random.default_rng([seed, number]) for number in range(len(names)))
        *pens, new = pool.map(record_pen, itertools.repeat(partial), names, lengths, rngs)
        observations = {
            name: (boris.Media(name, TRAINING_S, FPS, _START.isoformat()), states)
            for pen in pens
            for name, states in pen.items()
        }
        (partial / farm.labels.name).write_text(
            json.dumps(boris.project("synthetic", CLASSES, observations))
        )
        rows = [(name, *state[:4]) for name, states in new.items() for state in states]
        write_csv(
            pd.DataFrame(rows, columns=["path", "subject", "label", "start_s", "stop_s"]),
            partial / farm.truth.name,
        )
        recordings = {
            "path": list(new),
            "pen": "new pen",
            "start_time": [_START + timedelta(seconds=n * lengths[-1]) for n in range(len(new))],
            "tracks": [f"tracks/{Path(name).stem}.txt" for name in new],
        }
        write_csv(pd.DataFrame(recordings), partial / farm.recordings.name)
        (partial / "farm.json").write_text(about)
    return farm


def record_pen(
    folder: Path, names: list[str], seconds: float, rng: np.random.Generator
) -> dict[str, list[boris.State]]:
    """Consecutive files of one pen, so long each, with their tracks. Returns each one's events."""
    floor, lanes = floor_of(rng, HEIGHT, WIDTH), (np.arange(PIGS) + 0.5) * WIDTH / PIGS
    for lane in lanes:
        draw_trough(floor, _fitting(lane, "eating"), rng)
        draw_drinker(floor, _fitting(lane, "drinking"), rng)
    starts = (Pose(complex(lane, HEIGHT / 2), np.exp(2j * np.pi * rng.random())) for lane in lanes)
    pigs = [
        _Pig(own, pose.centre.real, own.uniform(17, 20), pose)
        for own, pose in zip(rng.spawn(PIGS), starts, strict=True)
    ]
    lives, skins = zip(*(pig.life() for pig in pigs), strict=True), skin_of(rng, PIGS)
    events = {}
    for name in names:
        moments = list(itertools.islice(lives, round(seconds * FPS)))

        def picture(moment: tuple[tuple[str, Pose], ...]) -> np.ndarray:
            frame = floor.copy()
            for (_, pose), pig, skin in zip(moment, pigs, skins, strict=True):
                draw_pig(frame, pose, pig.size, skin)
            return frame

        write_video(folder / name, map(picture, moments), FPS)
        rows = [
            (
                frame + 1,
                number + 1,
                *_box(pose, pig.size) + rng.normal(0, 0.5, 4),
            )  # Trackers tremble.
            for frame, moment in enumerate(moments)
            for number, (pig, (_, pose)) in enumerate(zip(pigs, moment, strict=True))
        ]
        np.savetxt(
            folder / "tracks" / f"{Path(name).stem}.txt",
            rows,
            "%d,%d,%.1f,%.1f,%.1f,%.1f,1,-1,-1,-1",
        )
        events[name] = [
            state
            for number in range(PIGS)
            for state in _states(f"pig {number + 1}", [m[number][0] for m in moments])
        ]
    return events


def _fitting(lane: float, label: str) -> Pose:
    return (
        Pose(complex(lane, 14), -1j) if label == "eating" else Pose(complex(lane, HEIGHT - 14), 1j)
    )


def _box(pose: Pose, size: float) -> np.ndarray:
    along, across = abs(pose.heading.real), abs(pose.heading.imag)
    extent = 2 * size * np.hypot(1.25 * np.array([along, across]), 0.52 * np.array([across, along]))
    return np.append(np.array([pose.centre.real, pose.centre.imag]) - extent / 2, extent)


def _states(subject: str, labels: list[str]) -> Iterator[boris.State]:
    end = 0
    for label, run in itertools.groupby(labels):
        start, end = end, end + len(list(run))
        yield boris.State(subject, label, start / FPS, end / FPS)
