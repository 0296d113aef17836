"""PyTorch's input: a DataLoader on every core, over prepared frames or over the videos."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import joblib
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from pigjax.data import flow
from pigjax.data.builder import ClipBuilder
from pigjax.data.preprocessing import Preprocessing
from pigjax.data.records import Records
from pigjax.formats import jpeg
from pigjax.formats.video import read_clip
from pigjax.inference.views import Viewing, cut_moments, view_corners

ENDLESS = 10**9
WORKERS = joblib.cpu_count()


class PreparedCrops(Dataset):
    """Random, flipped crops of prepared clips: uint8 [T, H, W, C], with their labels."""

    def __init__(self, dataset: ClipBuilder, view: Preprocessing) -> None:
        self.records, self.clips, self.view = dataset.records("train"), dataset.clips("train"), view
        self.fps = dataset.sampling.fps

    def __getitem__(self, number: int) -> tuple[np.ndarray, int]:
        rng, clip, size = (
            np.random.default_rng(number),
            number % len(self.records),
            self.view.crop_size,
        )
        length = len(self.records[clip]["frames"])
        frames = self.window(clip, int(rng.integers(self.view.last_start(length), endpoint=True)))
        top, left = (rng.integers(side - size, endpoint=True) for side in frames[0].shape[:2])
        crops = [frame[top : top + size, left : left + size] for frame in frames]
        if is_flipped := rng.random() < 0.5:
            crops = [cv2.flip(crop, 1) for crop in crops]
        stack = np.stack(crops)
        if is_flipped:
            stack[..., 3::2] = 255 - stack[..., 3::2]  # The flow's x.
        return stack, self.records[clip]["label"]

    def window(self, clip: int, start: int) -> Sequence[np.ndarray]:
        record = self.records[clip]
        return [
            self.view.picture(record, n) for n in self.view.window(len(record["frames"]), start)
        ]


class DecodedCrops(PreparedCrops):
    """The same, with each window decoded from its video, as PySlowFast does."""

    def window(self, clip: int, start: int) -> Sequence[np.ndarray]:
        source, view, rate = self.clips[clip], self.view, self.view.frame_rate
        start_s = source.start_s + start / rate
        stop_s = min(start_s + (view.frames + view.flow_stack) / rate, source.stop_s)
        frames = read_clip(
            source.path,
            rate=rate,
            short_side=view.short_side,
            start_s=start_s,
            stop_s=stop_s,
            fps=self.fps,
        )
        numbers = view.window(len(frames), 0)
        if not view.flow_stack:
            return [frames[n] for n in numbers]
        stills = list(map(jpeg.encode, frames))
        record = {
            "frames": stills,
            "flow": flow.of_clip(stills, [n / rate for n in range(len(stills))]),
        }
        return [view.picture(record, n) for n in numbers]


class ViewedClips(Dataset):
    """The frames that a clip's views need, each once, and each view's frames, top and left."""

    def __init__(self, records: Records, view: Preprocessing, viewing: Viewing) -> None:
        self.records, self.view, self.viewing = records, view, viewing

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray, list[tuple[int, int]]]:
        record, view = self.records[number % len(self.records)], self.view
        length, size = len(record["frames"]), view.picture(record, 0).shape[:2]
        corners = list(dict.fromkeys(view_corners(length, size, view, self.viewing)))
        needed, places = np.unique(
            [view.window(length, c[0]) for c in corners], return_inverse=True
        )
        return np.stack([view.picture(record, n) for n in needed]), places, [c[1:] for c in corners]


class ClipMoments(ViewedClips):
    """The frame of each moment that a clip's views need: uint8 [N, S, S, 3]."""

    def __getitem__(self, number: int) -> np.ndarray:  # type: ignore[override]
        cuts = cut_moments(self.records[number % len(self.records)], self.view, self.viewing).cuts
        return np.stack([cut.frames[0][..., :3] for cut in cuts])


def endless(dataset: Dataset, batch_size: int | None) -> Iterator[Any]:
    loader = DataLoader(
        dataset,
        batch_size,
        sampler=range(ENDLESS),
        num_workers=WORKERS,
        pin_memory=torch.cuda.is_available(),
        multiprocessing_context="fork",
        worker_init_fn=lambda _: cv2.setNumThreads(1),
    )
    return iter(loader)
