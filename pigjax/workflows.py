"""The public functions: from a config to prepared data, a trained model and its results."""

import contextlib
import copy
import dataclasses
import functools
import importlib
import json
import pkgutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from pigjax import hosts, settings
from pigjax.benchmark.clips import write_random_clips
from pigjax.benchmark.sweep import Bench
from pigjax.data import synthetic
from pigjax.data.builder import ClipBuilder
from pigjax.data.folds import Fold, make_folds
from pigjax.data.splits import split_counts
from pigjax.devices import cache_compilations, naming_exhaustion
from pigjax.errors import UserError, require
from pigjax.fitting import is_finished, train_and_test
from pigjax.formats.video_file import PathLike
from pigjax.progress import log
from pigjax.reports.result_files import Result
from pigjax.storage.run import Identity, RunFolder
from pigjax.training.start import Start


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
        job = hosts.on_each(lambda: settings.job(config, dataset.classes, dataset.single_animal))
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
        if not is_finished(run):
            stack.enter_context(naming_exhaustion())
            hosts.on_each(lambda: _prepare(dataset, folds))
            train_and_test(job, run, dataset, folds)
        return Result(run.path, hosts.from_lead(lambda: json.loads(run.metrics.read_bytes())))


@contextlib.contextmanager
def open_bench(config: ConfigDict) -> Iterator[Bench]:
    """The config's job with prepared clips, ready to be timed. It leaves the devices alone."""
    own, random = (config.copy_and_resolve_references() for _ in range(2))
    random.model.weights = "random"
    settings.check(random)
    own.data.folds = random.data.folds = 0
    with tempfile.TemporaryDirectory(prefix="pigjax-") as folder:
        scratch = Path(folder)
        random.cache_dir, random.data.path = folder, str(write_random_clips(scratch / "random"))
        random.data.update(
            dataset="clips", fps=None, tracks=None, labels="", test_share=0.0, validation_share=0.0
        )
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
    return builder(
        Path(path),
        sampling,
        splitting,
        data_dir=cache / "datasets",
        reading=settings.reading(config),
    )


def _contents(dataset: ClipBuilder, folds: Sequence[Fold]) -> dict[str, list[str]]:
    """What identifies each clip, with its part in every fold."""
    contents = copy.deepcopy(dataset.contents)
    for clip in (clip for fold in folds for clip in fold.split.clips):
        contents[str(clip)].append(clip.split)
    return contents


def _prepare(dataset: ClipBuilder, folds: Sequence[Fold] = ()) -> None:
    """Shows the splits before the long work of decoding, and the clips' faults after it."""
    for split in [fold.split for fold in folds[:-1]] or [dataset.split]:
        counts = split_counts(split.clips).rename_axis(index=None, columns=None)
        log.info("Split: %s.\n%s", split.kind, counts.to_string())
    for warning in [*dataset.warnings, *(folds[-1].split.warnings if folds else ())]:
        log.warning("%s", warning)
    dataset.prepare()
    dataset.faults.warn()
