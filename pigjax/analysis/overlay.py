"""A copy of a recording that shows each subject's crop and label."""

import bisect
import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from pigjax.analysis.recordings import Recording
from pigjax.analysis.windows import subjects_of
from pigjax.formats.timing import timing_of
from pigjax.formats.video import VideoError, read_spans, write_video

RATE, SHORT_SIDE = 12.5, 480
_PIECE_S = 2.0  # Of video in memory at a time.


def write_overlay(
    file: Path,
    recording: Recording,
    parts: pd.DataFrame,
    colours: dict[str, tuple[int, ...]],
) -> None:
    """`parts` are the recording's runs, by subject and in order."""
    timing = timing_of(recording.path, fps=recording.fps)
    tracks = subjects_of(recording, timing)
    runs = {subject: list(own.itertuples()) for subject, own in parts.groupby("subject")}

    def draw(frame: np.ndarray, time_s: float) -> np.ndarray:
        zoom = np.divide(frame.shape[1::-1], timing.size[::-1])
        for subject, own in runs.items():
            run = own[max(bisect.bisect_right(own, time_s, key=lambda run: run.start_s) - 1, 0)]
            if not run.start_s <= time_s < run.stop_s:
                continue
            colour, text, corner = colours[run.label], run.label, np.zeros(2, int)
            if track := tracks[subject]:
                centre, extent = np.reshape(track.box_at(time_s), (2, 2)) * zoom
                corner, far = ((centre + side * extent / 2).astype(int) for side in (-1, 1))
                cv2.rectangle(frame, corner.tolist(), far.tolist(), colour, 2)
                text = f"{subject} {text}"
            (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
            x, y = corner.clip(min=0).tolist()
            cv2.rectangle(
                frame, (x, y), (x + width + 6, y + height + below + 4), colour, cv2.FILLED
            )
            cv2.putText(
                frame,
                text,
                (x + 3, y + height + 2),
                cv2.FONT_HERSHEY_SIMPLEX,
                0.5,
                (0, 0, 0),
                1,
                cv2.LINE_AA,
            )
        return frame

    def frames() -> Iterator[np.ndarray]:
        pieces = list(
            itertools.pairwise([*np.arange(0, timing.duration_s, _PIECE_S), timing.duration_s])
        )
        read = read_spans(
            recording.path,
            pieces,
            rate=RATE,
            short_side=SHORT_SIDE,
            fps=recording.fps,
            encode=np.asarray,
            max_duration_s=_PIECE_S,
        )
        size, written = None, 0
        for number, piece in read:
            for count, frame in enumerate(() if isinstance(piece, VideoError) else piece.frames):
                size = size or frame.shape[1::-1]
                while written < round(pieces[number][0] * RATE) + count:  # Lost time is black.
                    written += 1
                    yield np.zeros((*size[::-1], 3), np.uint8)
                yield draw(cv2.resize(frame, size), written / RATE)
                written += 1

    write_video(file, frames(), RATE)
