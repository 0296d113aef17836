"""A frozen model's view of a prepared dataset. It is computed once, and kept beside the records."""

import contextlib
import dataclasses
import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from pigjax.data.builder import ClipBuilder
from pigjax.data.clips import SPLITS, Clip
from pigjax.data.records import Records, picked
from pigjax.files import whole
from pigjax.inference.scorer import MomentScorer
from pigjax.inference.views import Viewing
from pigjax.models.network import Weights, frozen_params
from pigjax.progress import Progress
from pigjax.training.head import Summaries
from pigjax.training.job import Job

VERSION = 1  # Names the stored features: raise it when a model's features change.
FILE_CLIPS = 64  # A stopped run loses no more than these.


class Features:
    def __init__(self, job: Job, weights: Weights, dataset: ClipBuilder) -> None:
        description, devices = job.description, job.devices
        view, viewing = description.preprocessing, Viewing(description.windows)
        scorer = MomentScorer(job.network, view, viewing, devices, job.recipe.batch_size)
        name = hashlib.sha256(ascii((VERSION, view, viewing, devices.dtype)).encode())
        for leaf in jax.tree.leaves(frozen_params(weights)["encoder"]):
            name.update(np.asarray(leaf).tobytes())
        folder = Path(dataset.data_dir) / f"features-{name.hexdigest()[:16]}"
        placed = devices.local.replicate(weights)

        def stored(file: Path, records: Records) -> list[Summaries]:
            with contextlib.suppress(FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
                return _read(file)
            with whole(file) as partial:
                _write(partial, list(scorer.summaries(placed, records)))
            return _read(file)

        self._by_clip: dict[Clip, Summaries] = {}
        total = sum(len(dataset.clips(split)) for split in SPLITS)
        with Progress(desc="Encoding", total=total) as progress:
            for split in SPLITS:
                clips, records = dataset.clips(split), dataset.records(split)
                for first in range(0, len(clips), FILE_CLIPS):
                    numbers = range(len(clips))[first : first + FILE_CLIPS]
                    found = stored(folder / f"{split}-{first}.npz", picked(records, numbers))
                    self._by_clip.update(
                        zip((_unsplit(clips[n]) for n in numbers), found, strict=True)
                    )
                    progress.update(len(numbers))

    def of(self, clips: Sequence[Clip]) -> list[Summaries]:
        return [self._by_clip[_unsplit(clip)] for clip in clips]


def _unsplit(clip: Clip) -> Clip:
    """Folds give one clip several splits."""
    return dataclasses.replace(clip, split="")


def _write(file: Path, clips: Sequence[np.ndarray]) -> None:
    """Each clip's [views, D]. A short clip's views are all one window, which is kept once."""
    views = np.stack(clips)
    is_new = np.diff(views, axis=1, prepend=np.nan).any(2)
    np.savez(file, windows=views[is_new], is_new=is_new)


def _read(file: Path) -> list[Summaries]:
    with np.load(file) as arrays:
        windows, is_new = arrays["windows"], arrays["is_new"]
    by_clip = np.split(windows, is_new.sum(1).cumsum()[:-1])
    return list(map(Summaries, by_clip, is_new.cumsum(1) - 1))
