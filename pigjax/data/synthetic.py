"""Synthetic pen clips, seen from above, for the demonstration and the tests.

They show that the pipeline can learn motion. They say nothing about real pigs.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import filelock
import numpy as np
import pandas as pd

from pigjax.data.workers import worker_pool
from pigjax.files import whole
from pigjax.formats.tables import write_csv
from pigjax.formats.video import write_video
from pigjax.progress import Progress

VERSION = 1  # Names the cached copy: raise it when the clips change.
HEIGHT, WIDTH, FPS = 72, 96, 12.5
CLASSES = {
    "pmbscn": ("feeding", "lying", "motoring", "mounting", "scratching"),
    "tsml": ("drinking", "eating", "fighting", "investigating", "lying", "walking"),
}
CLASSES["recommended"] = CLASSES["tsml"]

_CENTRE = complex(WIDTH, HEIGHT) / 2
_SUBPIXEL_BITS = 4


class Pose(NamedTuple):
    """Points and directions are complex numbers, x + iy, in pixels."""

    centre: complex
    heading: complex  # Of length 1.


@dataclasses.dataclass(frozen=True)
class Pen:
    floor: np.ndarray  # uint8 [H, W, 3], with the trough and the drinker.
    trough: Pose  # Where a feeding pig's snout is, and the way it faces.
    drinker: Pose


@dataclasses.dataclass(frozen=True)
class Scene:
    """What differs between two clips of one behaviour in one pen."""

    pen: Pen
    size: float  # Half a pig's length.
    radius: float  # Of the ring on which pigs roam.
    angle: float  # Where on the ring the clip starts.
    turn: int  # 1 or -1: which way round.
    pace: float
    phase: float

    def on_ring(self, travelled: float) -> Pose:
        spoke = np.exp(1j * (self.angle + self.turn * travelled / self.radius))
        return Pose(_CENTRE + self.radius * spoke, 1j * self.turn * spoke)

    def swing(self, hertz: float, t: float) -> float:
        return np.sin(2 * np.pi * hertz * self.pace * t + self.phase)

    def with_snout_at(self, place: Pose, reach: float) -> Pose:
        heading = place.heading * np.exp(0.3j * np.sin(self.angle))
        return Pose(place.centre + (reach - 1.2 * self.size) * heading, heading)


def _mounting(scene: Scene, t: float) -> list[Pose]:
    below = scene.on_ring(2 * t)
    heading = below.heading * np.exp(0.5j * scene.turn)
    return [below, Pose(below.centre + (3 * scene.swing(1, t) - scene.size) * heading, heading)]


def _fighting(scene: Scene, t: float) -> list[Pose]:
    axis = np.exp(1j * (scene.angle + scene.turn * t + 0.3 * scene.swing(1.5, t)))
    clash = _CENTRE + 4 * scene.swing(0.8, t) * axis
    return [Pose(clash - 1.1 * scene.size * side, side) for side in (axis, -axis)]


_BEHAVIOURS: dict[str, Callable[[Scene, float], list[Pose]]] = {
    "lying": lambda scene, t: [scene.on_ring(0)],
    "walking": lambda scene, t: [scene.on_ring(20 * scene.pace * t)],
    "scratching": lambda scene, t: [scene.on_ring(4 * scene.swing(1.6, t))],
    "investigating": lambda scene, t: [scene.on_ring(6 * scene.pace * t + scene.swing(0.5, t))],
    "eating": lambda scene, t: [scene.with_snout_at(scene.pen.trough, 2.5 * scene.swing(1, t))],
    "drinking": lambda scene, t: [scene.with_snout_at(scene.pen.drinker, 0.5 * scene.swing(2, t))],
    "mounting": _mounting,
    "fighting": _fighting,
}
_BEHAVIOURS |= {"motoring": _BEHAVIOURS["walking"], "feeding": _BEHAVIOURS["eating"]}


def generate(
    folder: Path, classes: Sequence[str], *, pens: int = 75, repeats: int = 2, seed: int = 0
) -> Path:
    """Writes `repeats` clips of each class in each pen, unless they exist. Returns their table."""
    table = folder / "clips.csv"
    jobs = list(itertools.product(range(pens), range(len(classes)), range(repeats)))

    def write(job: tuple[int, int, int]) -> tuple[str, str, str]:
        pen, label = f"pen{job[0]:02}", classes[job[1]]
        name = f"{label}/synthetic_{pen}_{job[2]}.mp4"
        scenery = _pen(np.random.default_rng([seed, 0, job[0]]))
        frames = _film(label, scenery, np.random.default_rng([seed, 1, *job]))
        write_video(folder / name, frames, FPS)
        return name, label, pen

    for label in classes:
        (folder / label).mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / ".lock"):
        if not table.exists():
            with worker_pool() as pool:
                rows = list(Progress(pool.map(write, jobs), desc="Generating", total=len(jobs)))
            with whole(table) as partial:  # Last, since it marks the set as whole.
                write_csv(pd.DataFrame(rows, columns=["path", "label", "group"]), partial)
    return table


def _pen(rng: np.random.Generator) -> Pen:
    """With fittings on its own walls."""
    floor, outward = floor_of(rng, HEIGHT, WIDTH), rng.choice([1j, -1j])
    trough, drinker = (
        Pose(_CENTRE + side * (HEIGHT / 2 - 8) + rng.uniform(-10, 10), side)
        for side in (outward, -outward)
    )
    draw_trough(floor, trough, rng)
    draw_drinker(floor, drinker, rng)
    return Pen(floor, trough, drinker)


def floor_of(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Slatted and stained, in its own colours."""
    rows, columns = np.mgrid[:height, :width]
    tilt = rng.uniform(0, np.pi)
    slats = np.sin((rows * np.cos(tilt) + columns * np.sin(tilt)) * rng.uniform(0.4, 0.9))
    stains = cv2.resize(rng.normal(size=(5, 6)), (width, height), interpolation=cv2.INTER_CUBIC)
    shade = rng.uniform(55, 100) + rng.uniform(3, 12) * slats + 8 * stains
    return (shade[..., None] + rng.uniform(-12, 12, 3)).clip(0, 255).astype(np.uint8)


def draw_trough(floor: np.ndarray, trough: Pose, rng: np.random.Generator) -> None:
    _ellipse(floor, trough, 7, 20, np.array([45, 40, 35]))
    _ellipse(floor, trough, 4, 17, rng.uniform(0.8, 1.1) * np.array([200, 170, 70]))


def draw_drinker(floor: np.ndarray, drinker: Pose, rng: np.random.Generator) -> None:
    _ellipse(floor, drinker, 5, 5, rng.uniform(0.8, 1.1) * np.array([80, 150, 220]))


def skin_of(rng: np.random.Generator, pigs: int) -> np.ndarray:
    return rng.uniform(0.9, 1.05, (pigs, 1)) * np.array([235, 180, 170]) + rng.uniform(
        -8, 8, (pigs, 3)
    )


def _film(label: str, pen: Pen, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Three to four seconds of uint8 frames [H, W, 3]."""
    scene = Scene(
        pen,
        size=rng.uniform(15, 18),
        radius=rng.uniform(10, 14),
        angle=rng.uniform(0, 2 * np.pi),
        turn=rng.choice([-1, 1]),
        pace=rng.uniform(0.8, 1.2),
        phase=rng.uniform(0, 2 * np.pi),
    )
    skins = skin_of(rng, 2)
    light = rng.uniform(0.9, 1.1)
    for t in np.arange(0, rng.uniform(3, 4), 1 / FPS):
        frame = pen.floor.copy()
        for pose, skin in zip(_BEHAVIOURS[label](scene, t), skins, strict=False):
            draw_pig(frame, pose, scene.size, skin)
        yield cv2.convertScaleAbs(frame, alpha=light)


def draw_pig(frame: np.ndarray, pose: Pose, size: float, skin: np.ndarray) -> None:
    parts = [  # Place along and across the body, half length, half width, shade.
        (-1.05, 0.15, 0.06, 0.8),  # Tail
        (0, 1.04, 0.52, 0.55),  # Outline, which parts two pigs that touch
        (0, 0.97, 0.45, 1),  # Body
        (0.9, 0.36, 0.3, 0.93),  # Head
        (0.75 + 0.32j, 0.18, 0.12, 0.72),  # Ears
        (0.75 - 0.32j, 0.18, 0.12, 0.72),
        (1.25, 0.1, 0.15, 0.75),  # Snout
    ]
    for place, length, width, shade in parts:
        part = Pose(pose.centre + size * place * pose.heading, pose.heading)
        _ellipse(frame, part, size * length, size * width, shade * skin)


def _ellipse(frame: np.ndarray, pose: Pose, length: float, width: float, rgb: np.ndarray) -> None:
    x, y, a, b = (
        round(value * 2**_SUBPIXEL_BITS)
        for value in (pose.centre.real, pose.centre.imag, length, width)
    )
    degrees = float(np.angle(pose.heading, deg=True))
    colour = rgb.tolist()
    cv2.ellipse(frame, (x, y), (a, b), degrees, 0, 360, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
