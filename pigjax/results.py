"""From a run's trained students to its deployed model, scores and report."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pigjax import hosts
from pigjax.data.builder import ClipBuilder
from pigjax.data.clips import TESTED_SPLITS
from pigjax.data.records import Records, picked
from pigjax.formats.tables import write_csv
from pigjax.inference import fusion, metrics
from pigjax.inference.classifier import Classifier
from pigjax.inference.fusion import Fusion
from pigjax.models.network import only_student
from pigjax.progress import log
from pigjax.reports import run_page
from pigjax.storage.checkpoints import write_model
from pigjax.storage.run import RunFolder, whole, write_json


def finish(run: RunFolder, dataset: ClipBuilder, trained: Classifier) -> None:
    """Writes the model, predictions.csv, report.html and, last, metrics.json."""
    kept, by_student = _choose_on_validation(dataset, trained)
    description, classes = trained.description, dataset.classes
    deployed = dataclasses.replace(
        description,
        students=[description.students[kept.student]],
        stream_weights=kept.stream_weights,
    )
    if not hosts.from_lead(run.model.exists):
        write_model(run.model, only_student(trained.weights, kept.student), deployed)

    summary: dict[str, Any] = {
        "model": description.title,
        "classes": classes,
        "parameters": deployed.network().parameters,
        "kept_epoch": hosts.from_lead(lambda: _kept_epoch(run)),
        "kept_student": kept.student + 1,
    }
    tables = []
    for split in TESTED_SPLITS:
        if clips := dataset.clips(split):
            log.info("Testing on the %d clips of the %s split.", len(clips), split)
            views = _score(trained, dataset.records(split))
            fused, labels = kept(views), metrics.label_numbers(clips, classes)
            summary[split] = metrics.scores(fused, labels, classes)
            if description.has_choices:
                summary[split]["students"] = [
                    _student_scores(trained, own, views, labels) for own in by_student
                ]
            tables.append(metrics.prediction_table(fused, clips, classes))
    summary["data"] = dataset.summary()
    none = metrics.prediction_table(np.empty((0, 1, len(classes))), [], classes)
    hosts.on_lead(lambda: _write(run, dataset, summary, pd.concat(tables or [none])))


def _kept_epoch(run: RunFolder) -> int:
    history = pd.read_csv(run.history)
    return int(history.loc[history["kept"], "epoch"].item())


def _write(
    run: RunFolder,
    dataset: ClipBuilder,
    summary: dict[str, Any],
    predictions: pd.DataFrame,
) -> None:
    history = pd.read_csv(run.history)
    page = run_page.render(
        summary, history, predictions, lambda split, n: dataset.records(split)[n]["frames"]
    )
    with whole(run.predictions) as table_file, whole(run.report) as page_file:
        write_csv(predictions, table_file)
        page_file.write_text(page, encoding="utf-8", errors="backslashreplace")
    write_json(summary, run.metrics)


def _score(trained: Classifier, records: Records) -> np.ndarray:
    return hosts.in_shares(lambda own: trained.score_all(picked(records, own)), len(records))


def _choose_on_validation(
    dataset: ClipBuilder, trained: Classifier
) -> tuple[Fusion, Sequence[Fusion]]:
    """The fusion to keep, and each student's best. With no validation clips, the first, evenly."""
    description, clips = trained.description, dataset.clips("validation")
    students = range(len(description.students))
    if not (clips and description.has_choices):
        even = [fusion.even(student, len(description.streams)) for student in students]
        return even[0], even
    log.info("Choosing the student and the streams' weights on the validation clips.")
    views = _score(trained, dataset.records("validation"))
    labels = metrics.label_numbers(clips, dataset.classes)
    by_student = [fusion.choose(views, labels, [student])[0] for student in students]
    return fusion.choose(views, labels)[0], by_student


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
