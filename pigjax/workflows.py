"""The public functions: from a config to prepared data, a trained model and its results."""

import contextlib
import copy
import dataclasses
import functools
import importlib
import json
import pkgutil
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from pigjax import hosts, results, settings
from pigjax.benchmark.clips import write_random_clips
from pigjax.benchmark.sweep import Bench
from pigjax.data import synthetic
from pigjax.data.builder import ClipBuilder
from pigjax.data.clips import warn_of_faults
from pigjax.data.folds import Fold, make_folds
from pigjax.data.splits import split_counts
from pigjax.devices import cache_compilations, naming_exhaustion
from pigjax.errors import UserError, require
from pigjax.formats.tables import write_csv
from pigjax.formats.video_file import PathLike
from pigjax.models.network import Weights
from pigjax.progress import log
from pigjax.reports.result_files import Result
from pigjax.storage.files import whole
from pigjax.storage.model import Provenance, write_model
from pigjax.storage.run import Identity, RunFolder
from pigjax.training.history import History
from pigjax.training.job import Job
from pigjax.training.start import Start
from pigjax.training.trainer import Trainer

STATISTICS_BATCHES = 200  # At most, for the final batch-norm statistics.


def train(
    config: ConfigDict, workdir: PathLike | None = None, *, under: PathLike = "runs"
) -> Result:
    """Prepares the data, trains and tests. Called again, it goes on from where it stopped.

    With no `workdir`, the run gets a folder `under` there, named for its settings and data.
    """
    hosts.on_each(lambda: settings.check(config))
    cache_compilations(settings.cache_dir(config) / "compiled")
    with contextlib.ExitStack() as stack:
        dataset = hosts.on_each(lambda: open_dataset(config))
        job = hosts.on_each(lambda: settings.job(config, dataset.classes))
        description = job.description
        log.info("%s: %s parameters.", description.title, f"{job.network.parameters:,}")
        splitting = settings.splitting(config)
        folds = hosts.on_each(lambda: make_folds(dataset, splitting)) if splitting.folds else []
        identity = Identity(settings.decisive(config), _contents(dataset, folds))
        name = f"{description.title}-{dataset.title}-{identity.digest}"
        run = RunFolder(Path(workdir or Path(under, name)))
        if len(set(hosts.from_each(lambda: f"{identity.digest} {run.path}"))) > 1:
            raise UserError("The processes differ in their settings, clips or run folder.")
        hosts.on_lead(lambda: stack.enter_context(run.claim(identity)))
        log.info("Run folder: %s", run.path)
        if not _is_finished(run):
            stack.enter_context(naming_exhaustion())
            hosts.on_each(lambda: _prepare(dataset, folds))
            _train_and_test(job, run, dataset, folds)
        return Result(run.path, hosts.from_lead(lambda: json.loads(run.metrics.read_bytes())))


@contextlib.contextmanager
def open_bench(config: ConfigDict) -> Iterator[Bench]:
    """The config's job with prepared clips, ready to be timed. It leaves the devices alone."""
    settings.check(config)
    own, random = (config.copy_and_resolve_references() for _ in range(2))
    with tempfile.TemporaryDirectory(prefix="pigjax-") as folder:
        scratch = Path(folder)
        random.cache_dir, random.data.path = folder, str(write_random_clips(scratch / "random"))
        random.data.update(dataset="clips", fps=None, test_share=0.0, validation_share=0.0)
        random.model.weights = "random"
        dataset = open_dataset(random)
        dataset.prepare()
        if config.data.path:
            _prepare(dataset := open_dataset(own))
        yield Bench(
            dataclasses.replace(settings.job(config, dataset.classes), start=Start()),
            functools.partial(open_dataset, random),
            functools.partial(open_dataset, own) if config.data.path else None,
            scratch,
        )


def open_dataset(config: ConfigDict) -> ClipBuilder:
    """The config's TFDS builder, with its clips listed and split. `prepare` writes its records."""
    cache, name, path = settings.cache_dir(config), config.data.dataset, config.data.path
    sampling = settings.preprocessing(config).sampling(config.data.fps)
    splitting = settings.splitting(config)
    # The builders import pigjax, so pigjax finds them by name.
    package = importlib.import_module("pigjax.datasets")
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    require(name in names, "data.dataset", name, f"one of {', '.join(names)}")
    if path is None and name in ("clips", "synthetic"):
        log.warning("This is a demonstration on synthetic clips. For your own, set data.path.")
        folder = cache / f"synthetic-{config.method}-{synthetic.VERSION}-{splitting.seed}"
        path = synthetic.generate(folder, synthetic.CLASSES[config.method], seed=splitting.seed)
        name = "synthetic"
    require(bool(path), "data.path", path, "a folder of class folders, or a clip table")
    builder = importlib.import_module(f"{package.__name__}.{name}").Builder
    return builder(Path(path), sampling, splitting, data_dir=cache / "datasets")


def _contents(dataset: ClipBuilder, folds: Sequence[Fold]) -> dict[str, list[str]]:
    """What identifies each clip, with its part in every fold."""
    contents = copy.deepcopy(dataset.contents)
    for clip in (clip for fold in folds for clip in fold.split.clips):
        contents[str(clip)].append(clip.split)
    return contents


def _train_and_test(job: Job, run: RunFolder, dataset: ClipBuilder, folds: Sequence[Fold]) -> None:
    """Each fold is a whole run of its own. The last is the model that is kept."""
    parts: Sequence[ClipBuilder | Fold] = folds or [dataset]
    folders = [*map(run.fold, range(1, len(parts))), run]
    # Epochs of one length give every fold the same schedule, and so the same compiled step.
    epoch = max(round(statistics.fmean(len(part.clips("train")) for part in parts)), 1)
    trainer = job.trainer(job.recipe.steps(epoch))
    for folder, part in zip(folders, parts, strict=True):
        if _is_finished(folder):
            continue
        if folds:
            log.info(
                "%s.",
                "The model to keep, on all clips"
                if folder is run
                else part.split.kind.capitalize(),
            )
        _train_unless_done(job, trainer, epoch, folder, part)
        is_pooled = folds and folder is run
        results.finish(
            folder, part, job, results.pool(folders[:-1], folds[:-1]) if is_pooled else None
        )


def _is_finished(run: RunFolder) -> bool:
    return hosts.from_lead(lambda: run.is_finished)


def _train_unless_done(
    job: Job, trainer: Trainer, epoch: int, run: RunFolder, dataset: ClipBuilder | Fold
) -> None:
    if not hosts.from_lead(lambda: run.students.exists() or run.model.exists()):
        weights = _fit(job, trainer, epoch, run, dataset)
        hosts.on_lead(lambda: write_model(run.students, weights, job.description, Provenance()))


def _fit(
    job: Job, trainer: Trainer, epoch: int, run: RunFolder, dataset: ClipBuilder | Fold
) -> Weights:
    """Trains on epochs of so many clips, and writes the history. Nothing here opens a test clip."""
    if not (records := dataset.records("train")):
        raise UserError(f"No readable clip is left for training in {dataset.split.kind}.")
    log.info("Compiling for %s.", trainer)
    feed = dataclasses.replace(hosts.on_each(lambda: job.feed(trainer, records)), epoch_clips=epoch)
    weights, history = job.fit(run, trainer, feed, dataset.records("validation"))
    hosts.on_lead(lambda: _write_history(history, run))
    log.info("Keeping epoch %d, and recomputing its batch-norm statistics.", history.best_epoch)
    count = min(job.recipe.steps_per_epoch(len(records)), STATISTICS_BATCHES)
    with feed.batches(range(count), job.devices.share) as batches:
        return trainer.with_fresh_statistics(weights, batches)


def _write_history(history: History, run: RunFolder) -> None:
    table = pd.DataFrame(history.epochs)
    with whole(run.history) as partial:
        write_csv(table.assign(kept=table["epoch"] == history.best_epoch), partial)


def _prepare(dataset: ClipBuilder, folds: Sequence[Fold] = ()) -> None:
    """Shows the splits before the long work of decoding, and the clips' faults after it."""
    for split in [fold.split for fold in folds[:-1]] or [dataset.split]:
        counts = split_counts(split.clips).rename_axis(index=None, columns=None)
        log.info("Split: %s.\n%s", split.kind, counts.to_string())
    for warning in [*dataset.warnings, *(folds[-1].split.warnings if folds else ())]:
        log.warning("%s", warning)
    dataset.prepare()
    warn_of_faults(dataset.summary())
