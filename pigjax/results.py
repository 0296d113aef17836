"""From a run's trained students to its deployed model, scores and report."""

import dataclasses
import json
import shutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pigjax import hosts
from pigjax.data.clips import SPLITS, TESTED_SPLITS
from pigjax.data.folds import Dataset, Fold
from pigjax.data.records import Records
from pigjax.inference import fusion, metrics
from pigjax.inference.calibration import fit_temperature
from pigjax.inference.classifier import Classifier
from pigjax.inference.fusion import Fusion
from pigjax.inference.pooling import pooled
from pigjax.models.network import only_student
from pigjax.progress import log
from pigjax.reports.result_files import write_results
from pigjax.storage.model import Provenance, StoredModel, write_model
from pigjax.storage.run import RunFolder
from pigjax.training.job import Job

# A split's probabilities: [clips, views, students, streams, classes].
Score = Callable[[Classifier, Dataset, str], np.ndarray]


class Pooled(NamedTuple):
    """The test of cross-validation: every clip, as the fold that held it out predicted it."""

    scores: dict[str, Any]
    predictions: pd.DataFrame
    records: Records


def pool(runs: Sequence[RunFolder], folds: Sequence[Fold]) -> Pooled:
    classes = folds[0].classes

    def read(run: RunFolder) -> tuple[list, dict[str, Any]]:
        means = pd.read_csv(run.predictions).iloc[:, -len(classes) :].to_numpy(float).tolist()
        return means, json.loads(run.metrics.read_bytes()).get("test", {})

    means, scores = zip(*hosts.from_lead(lambda: list(map(read, runs))), strict=True)
    arrays = [np.reshape(own, (-1, len(classes))) for own in means]
    together = pooled([fold.clips("test") for fold in folds], arrays, scores, classes)
    return Pooled(*together, [record for fold in folds for record in fold.records("test")])


def finish(run: RunFolder, dataset: Dataset, job: Job, score: Score, folds: Pooled | None) -> None:
    """Tests the trained students, and writes the model that is kept and the three result files."""
    folder = run.students if hosts.from_lead(run.students.exists) else run.model
    stored = hosts.on_each(lambda: StoredModel.open_any(folder))
    description, classes = stored.description, dataset.classes
    weights = hosts.on_each(stored.read_weights)
    trained = Classifier(description, weights, job.devices, job.recipe.batch_size)
    kept, by_student = _choose_on_validation(dataset, trained, score, job.recipe.calibrate)
    deployed = dataclasses.replace(
        description,
        students=[description.students[kept.student]],
        stream_weights=kept.stream_weights,
        temperature=kept.temperature,
    )
    summary: dict[str, Any] = {
        "model": description.title,
        "classes": classes,
        "parameters": deployed.network().parameters,
        "kept_student": kept.student + 1,
        "temperature": kept.temperature,
    }
    history = None
    if not job.network.is_frozen:
        history = pd.DataFrame(hosts.from_lead(lambda: pd.read_csv(run.history).to_dict("list")))
        summary["kept_epoch"] = int(history.loc[history["kept"], "epoch"].item())
    tables, records = [], {split: dataset.records(split) for split in TESTED_SPLITS}
    if folds:
        summary["test"], records["test"] = folds.scores, folds.records
        tables.append(folds.predictions)
    for split in TESTED_SPLITS:
        if clips := dataset.clips(split):
            log.info("Testing on the %d clips of the %s split.", len(clips), split)
            views = score(trained, dataset, split)
            fused, labels = kept(views), metrics.label_numbers(clips, classes)
            summary[split] = metrics.scores(fused, labels, classes)
            if description.has_choices:
                summary[split]["students"] = [
                    _student_scores(trained, own, views, labels) for own in by_student
                ]
            tables.append(metrics.prediction_table(fused, clips, classes))
    summary["data"] = dataset.summary()
    none = metrics.prediction_table(np.empty((0, 1, len(classes))), [], classes)

    def frames_of(rows: pd.DataFrame) -> list[Sequence[bytes]]:
        return [records[split][n]["frames"] for n, split in rows["split"].items()]

    def write() -> None:
        if not run.model.exists():
            provenance = _provenance(summary, dataset, job)
            write_model(run.model, only_student(weights, kept.student), deployed, provenance)
        write_results(run, summary, pd.concat(tables or [none]), frames_of, history)
        if not description.has_choices:
            shutil.rmtree(run.students, ignore_errors=True)  # `model` holds just the same.

    hosts.on_lead(write)


def _provenance(summary: dict[str, Any], dataset: Dataset, job: Job) -> Provenance:
    return Provenance(
        {split: summary[split] for split in TESTED_SPLITS if split in summary},
        {key: summary["data"][key] for key in ("name", "synthetic", "fps", "split", "counts")},
        [*(clip for split in SPLITS for clip in dataset.clips(split)), *job.start.learnt],
    )


def _choose_on_validation(
    dataset: Dataset, trained: Classifier, score: Score, calibrate: bool
) -> tuple[Fusion, Sequence[Fusion]]:
    """The fusion to keep, and each student's best. With no validation clips, the first, evenly."""
    description, clips = trained.description, dataset.clips("validation")
    students = range(len(description.students))
    if not (clips and (description.has_choices or calibrate)):
        even = [fusion.even(student, len(description.streams)) for student in students]
        return even[0]._replace(temperature=description.temperature), even
    log.info("Scoring the validation clips, to choose the model's last settings.")
    views = score(trained, dataset, "validation")
    labels = metrics.label_numbers(clips, dataset.classes)
    by_student = [fusion.choose(views, labels, [student])[0] for student in students]
    best = fusion.choose(views, labels)[0]
    temperature = fit_temperature(best(views), labels) if calibrate else 1.0
    return best._replace(temperature=temperature), by_student


def _student_scores(
    trained: Classifier, own: Fusion, views: np.ndarray, labels: np.ndarray
) -> dict[str, Any]:
    description = trained.description
    streams = dict(
        zip(description.streams, np.moveaxis(views[:, :, own.student], 2, 0), strict=True)
    )
    return {
        "model": description.students[own.student],
        "stream_weights": dict(zip(description.streams, own.stream_weights, strict=True)),
        **{
            name: metrics.scores(probabilities, labels, description.classes)
            for name, probabilities in (streams | {"fused": own(views)}).items()
        },
    }
