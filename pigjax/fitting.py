"""Takes prepared clips through training and testing, fold by fold, past whatever is done."""

import dataclasses
import statistics
from collections.abc import Sequence

import pandas as pd

from pigjax import hosts, results
from pigjax.data.folds import Dataset, Fold
from pigjax.errors import UserError
from pigjax.formats.tables import write_csv
from pigjax.progress import log
from pigjax.storage.files import whole
from pigjax.storage.model import Provenance, write_model
from pigjax.storage.run import RunFolder
from pigjax.training.history import History
from pigjax.training.job import Job
from pigjax.training.trainer import Trainer

STATISTICS_BATCHES = 200  # At most, for the final batch-norm statistics.


def train_and_test(job: Job, run: RunFolder, dataset: Dataset, folds: Sequence[Fold]) -> None:
    """Each fold is a whole run of its own, and `dataset` gives the model that is kept."""
    # Epochs of one length give every fold the same schedule, and so the same compiled step.
    sizes = (len(part.clips("train")) for part in (*folds, dataset))
    epoch = max(round(statistics.fmean(sizes)), 1)
    trainer = job.trainer(job.recipe.steps(epoch))
    folders = [run.fold(number) for number in range(1, len(folds) + 1)]
    for folder, fold in zip(folders, folds, strict=True):
        if not is_finished(folder):
            log.info("Training %s.", fold.split.kind)
            _train(job, trainer, epoch, folder, fold)
            results.finish(folder, fold, job, None)
    if folds:
        log.info("Training the model to keep.")
    _train(job, trainer, epoch, run, dataset)
    results.finish(run, dataset, job, results.pool(folders, folds) if folds else None)


def is_finished(run: RunFolder) -> bool:
    return hosts.from_lead(lambda: run.is_finished)


def _train(job: Job, trainer: Trainer, epoch: int, run: RunFolder, dataset: Dataset) -> None:
    """Writes the history and the students, after epochs of so many clips. It opens no test clip."""
    if hosts.from_lead(lambda: run.students.exists() or run.model.exists()):
        return
    if not (records := dataset.records("train")):
        raise UserError(f"No readable clip is left for training in {dataset.split.kind}.")
    log.info("Compiling for %s.", trainer)
    feed = dataclasses.replace(hosts.on_each(lambda: job.feed(trainer, records)), epoch_clips=epoch)
    best, history = job.fit(run, trainer, feed, dataset.records("validation"))
    hosts.on_lead(lambda: _write_history(history, run))
    log.info("Keeping epoch %d, and recomputing its batch-norm statistics.", history.best_epoch)
    count = min(job.recipe.steps_per_epoch(len(records)), STATISTICS_BATCHES)
    with feed.batches(range(count), job.devices.share) as batches:
        weights = trainer.with_fresh_statistics(best, batches)
    hosts.on_lead(lambda: write_model(run.students, weights, job.description, Provenance()))


def _write_history(history: History, run: RunFolder) -> None:
    table = pd.DataFrame(history.epochs)
    with whole(run.history) as partial:
        write_csv(table.assign(kept=table["epoch"] == history.best_epoch), partial)
