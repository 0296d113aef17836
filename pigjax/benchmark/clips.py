"""Random videos with the size and length of PBVD-5's, for timing only."""

from pathlib import Path

import cv2
import numpy as np

from pigjax.data.workers import worker_pool
from pigjax.formats.video import write_video

HEIGHT, WIDTH, FPS, DURATION_S = 240, 320, 25, 6
CLASSES, CLIPS = 5, 10


def write_random_clips(folder: Path) -> Path:
    """A folder for each class. Frames pan over smooth noise, which compresses as a scene does."""

    def write(number: int) -> None:
        frames = FPS * DURATION_S
        noise = np.random.default_rng(number).integers(256, size=(30, 60, 3), dtype=np.uint8)
        scene = cv2.resize(noise, (WIDTH + frames, HEIGHT), interpolation=cv2.INTER_CUBIC)
        path = folder / f"class{number % CLASSES}" / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, (scene[:, left : left + WIDTH] for left in range(frames)), FPS)

    with worker_pool() as pool:
        list(pool.map(write, range(CLIPS)))
    return folder
