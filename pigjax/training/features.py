"""A frozen model's view of clips. Each clip's is computed once, whichever datasets it is in."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from pigjax.data.builder import ClipBuilder
from pigjax.data.clips import SPLITS, Clip
from pigjax.data.records import mapped
from pigjax.files import whole
from pigjax.inference.scorer import MomentScorer
from pigjax.inference.views import Viewing
from pigjax.models.network import Weights, frozen_params
from pigjax.progress import Progress
from pigjax.training.head import Summaries
from pigjax.training.job import Job

VERSION = 1  # Names the stored features: raise it when a model's features change.


class Features:
    def __init__(self, job: Job, weights: Weights, dataset: ClipBuilder) -> None:
        view, viewing = job.description.preprocessing, Viewing(job.description.windows)
        name = _name_of(weights, view, viewing, job.devices.dtype)
        folder, self._key = Path(dataset.data_dir_root, "features", name), dataset.key

        places = {
            self._key(clip): (split, number)
            for split in SPLITS
            for number, clip in enumerate(dataset.clips(split))
        }
        self._by_key = {key: own for key in places if (own := _read(folder / f"{key}.npz"))}
        if not (missing := [key for key in places if key not in self._by_key]):
            return
        records = {split: dataset.records(split) for split in SPLITS}
        clips = mapped(lambda key: records[places[key][0]][places[key][1]], missing)
        scorer = MomentScorer(job.network, view, viewing, job.devices, job.recipe.batch_size)
        encoded = scorer.summaries(job.devices.local.replicate(weights), clips)
        for key, views in zip(
            missing, Progress(encoded, desc="Encoding", total=len(missing)), strict=True
        ):
            self._by_key[key] = own = _without_repeats(views)
            with whole(folder / f"{key}.npz") as partial:
                np.savez(partial, **own._asdict())

    def of(self, clips: Sequence[Clip]) -> list[Summaries]:
        return [self._by_key[self._key(clip)] for clip in clips]


def _name_of(weights: Weights, *settings: object) -> str:
    """It changes with all that features depend on, but for the clip."""
    name = hashlib.sha256(ascii((VERSION, *settings)).encode())
    for leaf in jax.tree.leaves(frozen_params(weights)["encoder"]):
        name.update(np.asarray(leaf).tobytes())
    return name.hexdigest()[:16]


def _without_repeats(views: np.ndarray) -> Summaries:
    """From [views, D]. A short clip's views are all one window."""
    is_new = np.diff(views, axis=0, prepend=np.nan).any(1)
    return Summaries(views[is_new], is_new.cumsum() - 1)


def _read(file: Path) -> Summaries | None:
    """Unless it is missing or damaged."""
    try:
        with np.load(file) as arrays:
            return Summaries(**arrays)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile):
        return None
