"""The public functions: from a config to prepared data, a trained model and its results."""

import contextlib
import dataclasses
import importlib
import json
import os
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from pigjax import settings
from pigjax.data import synthetic
from pigjax.data.builder import ClipBuilder
from pigjax.devices import Devices, cache_compilations
from pigjax.errors import require
from pigjax.formats.tables import write_csv
from pigjax.inference import metrics
from pigjax.inference.classifier import Classifier
from pigjax.inference.scorer import Scorer
from pigjax.models.catalogue import Network, Weights
from pigjax.progress import log
from pigjax.reports import run_page
from pigjax.storage.checkpoints import Checkpoints, write_model
from pigjax.storage.description import Description
from pigjax.storage.run import Identity, RunFolder, whole, write_json
from pigjax.training.history import Validation
from pigjax.training.loop import fit
from pigjax.training.recipe import Recipe
from pigjax.training.step import Trainer

TESTED_SPLITS = ("test", "new_pen")


@dataclasses.dataclass(frozen=True)
class Result:
    workdir: Path
    metrics: dict[str, Any]  # As in the run's metrics.json.


def train(config: ConfigDict, workdir: str | os.PathLike[str] | None = None) -> Result:
    """Prepares the data, trains and tests. Called again, it goes on from where it stopped.

    With no `workdir`, the run gets a folder under runs/ that is named for its settings and data.
    """
    # Every setting is checked before any video is decoded.
    recipe, preprocessing = Recipe(**config.train), settings.preprocessing(config)
    seed = settings.checked_seed(config.seed, "seed")
    cache_compilations(settings.cache_dir(config) / "compiled")
    devices = Devices.for_batch(recipe.batch_size, config.precision)
    dataset = open_dataset(config)
    network = Network(config.model.name, len(dataset.classes), config.model.dropout)
    description = Description(config.model.name, dataset.classes, preprocessing, **config.test)

    identity = Identity(settings.decisive(config), dataset.contents)
    run = RunFolder(Path(workdir or f"runs/{description.model}-{dataset.title}-{identity.digest}"))
    with run.claim(identity):
        log.info("Run folder: %s", run.path)
        if not run.is_finished:
            dataset.prepare()
            _show(dataset)
            if not run.model.exists():
                log.info("%s parameters, on %s.", f"{network.parameters:,}", devices)
                _fit(run, dataset, description, recipe, network, devices, seed)
            classifier = Classifier(
                run.path, batch_size=recipe.batch_size, precision=config.precision
            )
            _test(run, dataset, classifier)
        return Result(run.path, json.loads(run.metrics.read_bytes()))


def open_dataset(config: ConfigDict) -> ClipBuilder:
    """The config's TFDS builder, with its clips listed and split. `prepare` writes its records."""
    cache, name, path = settings.cache_dir(config), config.data.dataset, config.data.path
    sampling, splitting = settings.sampling(config), settings.splitting(config)
    # The builders import pigjax, so pigjax finds them by name.
    package = importlib.import_module("pigjax.datasets")
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    require(name in names, "data.dataset", name, f"one of {', '.join(names)}")
    if path is None and name in ("clips", "synthetic"):
        log.warning("This is a demonstration on synthetic clips. For your own, set data.path.")
        folder = cache / f"synthetic-pmbscn-{synthetic.VERSION}-{splitting.seed}"
        path = synthetic.generate(folder, synthetic.PMBSCN_CLASSES, seed=splitting.seed)
        name = "synthetic"
    require(bool(path), "data.path", path, "a folder of class folders, or a clip table")
    builder = importlib.import_module(f"{package.__name__}.{name}").Builder
    return builder(Path(path), sampling, splitting, data_dir=cache / "datasets")


def _fit(
    run: RunFolder,
    dataset: ClipBuilder,
    description: Description,
    recipe: Recipe,
    network: Network,
    devices: Devices,
    seed: int,
) -> None:
    """Trains, and stores the model. Nothing here opens a test clip."""
    records = dataset.records("train")
    optimiser = recipe.optimiser(recipe.steps(len(records)))
    scorer = Scorer(network, description.preprocessing, devices, recipe.batch_size)
    labels = metrics.label_numbers(dataset.clips("validation"), dataset.classes)

    def validate(weights: Weights) -> Validation:
        views = scorer(weights, dataset.records("validation"))
        return Validation(*metrics.loss_and_top1(views, labels))

    with (
        contextlib.closing(Checkpoints(run.checkpoints, description)) as checkpoints,
        run.scalars() as write_scalars,
    ):
        weights, history = fit(
            Trainer(network, description.preprocessing, optimiser, devices, seed),
            recipe,
            records,
            validate=validate if len(labels) else None,
            checkpoints=checkpoints,
            write_scalars=write_scalars,
        )
    table = pd.DataFrame(history.epochs)
    with whole(run.history) as partial:
        write_csv(table.assign(kept=table["epoch"] == history.best_epoch), partial)
    write_model(run.model, weights, description)


def _test(run: RunFolder, dataset: ClipBuilder, classifier: Classifier) -> None:
    """Writes predictions.csv, report.html and, last, metrics.json."""
    classes, history = dataset.classes, pd.read_csv(run.history)
    summary = {
        "model": classifier.description.model,
        "classes": classes,
        "parameters": classifier.parameters,
        "kept_epoch": int(history.loc[history["kept"], "epoch"].item()),
    }
    tables = [metrics.prediction_table(np.empty((0, 1, len(classes))), [], classes)]
    for split in TESTED_SPLITS:
        if clips := dataset.clips(split):
            log.info("Testing on the %d clips of the %s split.", len(clips), split)
            views = classifier.score(dataset.records(split))
            summary[split] = metrics.scores(views, metrics.label_numbers(clips, classes), classes)
            tables.append(metrics.prediction_table(views, clips, classes))
    summary["data"] = dataset.summary()
    predictions = pd.concat(tables[1:] or tables)
    page = run_page.render(
        summary, history, predictions, lambda split, n: dataset.records(split)[n]["frames"]
    )
    with whole(run.predictions) as table_file, whole(run.report) as page_file:
        write_csv(predictions, table_file)
        page_file.write_text(page, encoding="utf-8", errors="backslashreplace")
    write_json(summary, run.metrics)


def _show(dataset: ClipBuilder) -> None:
    summary = dataset.summary()
    log.info("Split: %s.\n%s", summary["split"], pd.DataFrame(summary["counts"]).to_string())
    for warning in summary["warnings"]:
        log.warning("%s", warning)
    for fault, consequence in (("unreadable", "left out"), ("damaged", "used in part")):
        for clip in summary[fault]:
            log.warning("%s is %s, and %s: %s.", clip["clip"], fault, consequence, clip["cause"])
