"""A frozen model's view of clips. Each clip's is computed once, whichever datasets it is in."""

import contextlib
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
        description, devices = job.description, job.devices
        view, viewing = description.preprocessing, Viewing(description.windows)
        name = hashlib.sha256(ascii((VERSION, view, viewing, devices.dtype)).encode())
        for leaf in jax.tree.leaves(frozen_params(weights)["encoder"]):
            name.update(np.asarray(leaf).tobytes())
        folder = Path(dataset.data_dir_root, "features", name.hexdigest()[:16])

        self._key, self._by_key, due = dataset.key, dict[str, Summaries](), {}
        for split in SPLITS:
            records = dataset.records(split)
            for number, key in enumerate(map(self._key, dataset.clips(split))):
                with contextlib.suppress(OSError, EOFError, ValueError, zipfile.BadZipFile):
                    self._by_key[key] = _read(folder / f"{key}.npz")
                    continue
                due[key] = records, number

        scorer = MomentScorer(job.network, view, viewing, devices, job.recipe.batch_size)
        missing = mapped(lambda place: place[0][place[1]], list(due.values()))
        encoded = scorer.summaries(devices.local.replicate(weights), missing) if due else ()
        for key, views in Progress(zip(due, encoded, strict=True), desc="Encoding", total=len(due)):
            # A short clip's views are all one window, which is kept once.
            is_new = np.diff(views, axis=0, prepend=np.nan).any(1)
            self._by_key[key] = Summaries(views[is_new], is_new.cumsum() - 1)
            with whole(folder / f"{key}.npz") as partial:
                np.savez(partial, **self._by_key[key]._asdict())

    def of(self, clips: Sequence[Clip]) -> list[Summaries]:
        return [self._by_key[self._key(clip)] for clip in clips]


def _read(file: Path) -> Summaries:
    with np.load(file) as arrays:
        return Summaries(**arrays)
