"""The public functions: from a config to prepared data, a trained model and its results."""

import contextlib
import dataclasses
import importlib
import json
import os
import pkgutil
from pathlib import Path
from typing import Any

import pandas as pd
from ml_collections import ConfigDict

from pigjax import results, settings
from pigjax.data import synthetic
from pigjax.data.builder import ClipBuilder
from pigjax.data.splits import split_counts
from pigjax.devices import Devices, cache_compilations
from pigjax.errors import require
from pigjax.formats.tables import write_csv
from pigjax.inference import fusion, metrics
from pigjax.inference.classifier import Classifier
from pigjax.inference.scorer import Scorer
from pigjax.models.network import Weights
from pigjax.progress import log
from pigjax.storage.checkpoints import Checkpoints, write_model
from pigjax.storage.description import Description
from pigjax.storage.run import Identity, RunFolder, whole
from pigjax.training.loop import fit
from pigjax.training.recipe import Recipe
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer, trainer_for


@dataclasses.dataclass(frozen=True)
class Result:
    workdir: Path
    metrics: dict[str, Any]  # As in the run's metrics.json.


def train(config: ConfigDict, workdir: str | os.PathLike[str] | None = None) -> Result:
    """Prepares the data, trains and tests. Called again, it goes on from where it stopped.

    With no `workdir`, the run gets a folder under runs/ that is named for its settings and data.
    """
    # Every setting is checked before any video is decoded.
    settings.check_keys(config)
    recipe, seed = Recipe(**config.train), settings.checked_seed(config.seed, "seed")
    cache_compilations(settings.cache_dir(config) / "compiled")
    devices = Devices.for_batch(recipe.batch_size, config.precision)
    dataset = open_dataset(config)
    description = settings.description(config, dataset.classes)
    network = description.network(config.model.dropout)
    source = settings.weights_source(config)

    identity = Identity(settings.decisive(config), dataset.contents)
    run = RunFolder(Path(workdir or f"runs/{description.title}-{dataset.title}-{identity.digest}"))
    with run.claim(identity):
        log.info("Run folder: %s", run.path)
        if not run.is_finished:
            _prepare(dataset)
            trained = run.students if description.has_choices else run.model
            if not trained.exists():
                optimiser = recipe.optimiser(recipe.steps(len(dataset.clips("train"))))
                step = Step(
                    network, description.preprocessing, optimiser, devices.dtype, recipe.alpha
                )
                weights = _fit(
                    run, dataset, description, recipe, trainer_for(step, devices), seed, source
                )
                write_model(trained, weights, description)
            results.finish(run, dataset, Classifier(trained, devices, recipe.batch_size))
        return Result(run.path, json.loads(run.metrics.read_bytes()))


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


def _fit(
    run: RunFolder,
    dataset: ClipBuilder,
    description: Description,
    recipe: Recipe,
    trainer: Trainer,
    seed: int,
    source: str,
) -> Weights:
    """Trains, and writes the history. Nothing here opens a test clip."""
    network = trainer.step.network
    log.info("%s: %s parameters, on %s.", description.title, f"{network.parameters:,}", trainer)
    scorer = Scorer(network, description.preprocessing, trainer.devices, recipe.batch_size)
    labels = metrics.label_numbers(dataset.clips("validation"), dataset.classes)

    def validate(weights: Weights) -> metrics.Validation:
        return fusion.choose(scorer(weights, dataset.records("validation")), labels)[1]

    with (
        contextlib.closing(Checkpoints(run.checkpoints, description)) as checkpoints,
        run.scalars() as write_scalars,
    ):
        weights, history = fit(
            trainer,
            recipe,
            dataset.records("train"),
            seed=seed,
            source=source,
            validate=validate if len(labels) else None,
            checkpoints=checkpoints,
            write_scalars=write_scalars,
        )
    table = pd.DataFrame(history.epochs)
    with whole(run.history) as partial:
        write_csv(table.assign(kept=table["epoch"] == history.best_epoch), partial)
    return weights


def _prepare(dataset: ClipBuilder) -> None:
    """Shows the split before the long work of decoding, and the clips' faults after it."""
    counts = split_counts(dataset.split.clips).rename_axis(index=None, columns=None)
    log.info("Split: %s.\n%s", dataset.split.kind, counts.to_string())
    for warning in dataset.warnings:
        log.warning("%s", warning)
    dataset.prepare()
    summary = dataset.summary()
    for fault, consequence in (("unreadable", "left out"), ("damaged", "used in part")):
        for clip in summary[fault]:
            log.warning("%s is %s, and %s: %s.", clip["clip"], fault, consequence, clip["cause"])
