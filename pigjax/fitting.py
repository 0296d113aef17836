"""Takes prepared clips through training and testing, fold by fold, past whatever is done."""

import dataclasses
import functools
import statistics
from collections.abc import Sequence

import jax
import numpy as np
import pandas as pd

from pigjax import hosts, results
from pigjax.data.builder import ClipBuilder
from pigjax.data.folds import Dataset, Fold, inner_folds
from pigjax.data.records import picked
from pigjax.errors import UserError
from pigjax.files import whole
from pigjax.formats.tables import write_csv
from pigjax.inference.classifier import Classifier
from pigjax.inference.metrics import label_numbers
from pigjax.models.frozen import Head
from pigjax.models.network import Weights, frozen_params, with_parts
from pigjax.progress import log
from pigjax.storage.description import Description
from pigjax.storage.model import Provenance, write_model
from pigjax.storage.run import RunFolder
from pigjax.training.features import Features
from pigjax.training.head import HeadFitter, score
from pigjax.training.history import History
from pigjax.training.job import Job

STATISTICS_BATCHES = 200  # At most, for the final batch-norm statistics.


def train_and_test(job: Job, run: RunFolder, prepared: ClipBuilder, splits: Sequence[Fold]) -> None:
    """Each fold is a whole run of its own. The last of any `splits` gives the model to keep."""
    parts: Sequence[Dataset] = splits or [prepared]
    learner = _HeadLearner(job, prepared) if job.network.is_frozen else _LoopLearner(job, parts)

    def train(folder: RunFolder, dataset: Dataset) -> None:
        """Writes the students. It opens no test clip."""
        if hosts.from_lead(lambda: folder.students.exists() or folder.model.exists()):
            return
        if not dataset.clips("train"):
            raise UserError(f"No readable clip is left for training in {dataset.split.kind}.")
        trained = learner.train(folder, dataset)
        hosts.on_lead(lambda: write_model(folder.students, *trained, Provenance()))

    folds = splits[:-1]
    folders = [run.fold(number) for number in range(1, len(folds) + 1)]
    for folder, fold in zip(folders, folds, strict=True):
        if not is_finished(folder):
            log.info("Training %s.", fold.split.kind)
            train(folder, fold)
            results.finish(folder, fold, job, learner.score, None)
    if folds:
        log.info("Training the model to keep.")
    train(run, parts[-1])
    results.finish(
        run, parts[-1], job, learner.score, results.pool(folders, folds) if folds else None
    )


def is_finished(run: RunFolder) -> bool:
    return hosts.from_lead(lambda: run.is_finished)


class _LoopLearner:
    """Trains all of a network, step by step."""

    def __init__(self, job: Job, parts: Sequence[Dataset]) -> None:
        # Epochs of one length give every fold the same schedule, and so the same compiled step.
        self._epoch = max(round(statistics.fmean(len(part.clips("train")) for part in parts)), 1)
        self._job, self._trainer = job, job.trainer(job.recipe.steps(self._epoch))

    def train(self, run: RunFolder, dataset: Dataset) -> tuple[Weights, Description]:
        job, trainer, records = self._job, self._trainer, dataset.records("train")
        log.info("Compiling for %s.", trainer)
        feed = hosts.on_each(lambda: job.feed(trainer, records))
        feed = dataclasses.replace(feed, epoch_clips=self._epoch)
        best, history = job.fit(run, trainer, feed, dataset.records("validation"))
        hosts.on_lead(lambda: _write_history(history, run))
        log.info("Keeping epoch %d, and recomputing its batch-norm statistics.", history.best_epoch)
        count = min(job.recipe.steps_per_epoch(len(records)), STATISTICS_BATCHES)
        with feed.batches(range(count), job.devices.share) as batches:
            return trainer.with_fresh_statistics(best, batches), job.description

    def score(self, trained: Classifier, dataset: Dataset, split: str) -> np.ndarray:
        records = dataset.records(split)
        return hosts.in_shares(lambda own: trained.score_all(picked(records, own)), len(records))


class _HeadLearner:
    """Fits only the head of a frozen model. Every fold uses the same features."""

    def __init__(self, job: Job, prepared: ClipBuilder) -> None:
        self._job, self._prepared = job, prepared
        self._start = hosts.on_each(lambda: job.start.weights(job.description, job.seed))

    def train(self, run: RunFolder, dataset: Dataset) -> tuple[Weights, Description]:
        job, clips = self._job, dataset.clips("train")
        examples = self._features.of(clips), label_numbers(clips, dataset.classes)
        importance = job.network.frozen_model(self._start).importance
        fitter, temperature = HeadFitter(job.recipe, importance, len(dataset.classes)), 1.0
        if job.recipe.calibrate and not dataset.clips("validation"):
            temperature = fitter.temperature(*examples, inner_folds(clips, job.seed))
        weights = with_parts(self._start, head=fitter.fit(*examples)._asdict())
        return weights, dataclasses.replace(job.description, temperature=temperature)

    def score(self, trained: Classifier, dataset: Dataset, split: str) -> np.ndarray:
        head = Head(**jax.device_get(frozen_params(trained.weights)["head"]))
        return score(head, self._features.of(dataset.clips(split)))[:, :, None, None]

    @functools.cached_property
    def _features(self) -> Features:
        return hosts.on_each(lambda: Features(self._job, self._start, self._prepared))


def _write_history(history: History, run: RunFolder) -> None:
    table = pd.DataFrame(history.epochs)
    with whole(run.history) as partial:
        write_csv(table.assign(kept=table["epoch"] == history.best_epoch), partial)
