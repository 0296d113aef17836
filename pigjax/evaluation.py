"""Scores a stored model on any labelled clips."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pigjax.data.clips import (
    TESTED_SPLITS,
    Clip,
    first_few,
    shares_footage,
    with_classes,
    with_digests,
)
from pigjax.data.decoding import Sampling, decode_frames_of
from pigjax.data.faults import Faults
from pigjax.data.sources import Reading, read_source
from pigjax.data.splits import split_counts
from pigjax.devices import digest_cache
from pigjax.errors import UserError
from pigjax.formats.video import VideoError
from pigjax.formats.video_file import PathLike
from pigjax.inference import metrics
from pigjax.inference.classifier import Scored, load
from pigjax.progress import log
from pigjax.reports.result_files import Result, write_results
from pigjax.storage.model import StoredModel
from pigjax.storage.run import RunFolder

_MARK = ".evaluation"  # Stands for metrics.json until that is written.


def evaluate(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    unseen: bool = False,
    fps: float | None = None,
    labels: str = "",
    tracks: PathLike | None = None,
    videos: PathLike | None = None,
    **options: Any,
) -> Result:
    """Writes the three result files of a run. `options` are those of `load`.

    Clips that the model was trained or chosen on are reported, and left out if `unseen` is set.
    """
    stored, source, folder = StoredModel.open(model), Path(data), RunFolder(Path(out))
    classes, sampling = stored.description.classes, stored.description.preprocessing.sampling(fps)
    _refuse_other_results(folder, source)
    clips, notes = read_source(source, Reading(labels, tracks, videos, fps))
    clips, kind = _tested(clips)
    clips = with_digests(with_classes(clips, classes), digest_cache())
    learnt = stored.provenance.learnt
    seen = shares_footage(clips, learnt)
    if unseen and not (clips := [clip for clip in clips if clip not in seen]):
        raise UserError(f"The model was trained or chosen on every clip of {source}.")
    warnings = notes + _leaks(clips, seen, learnt)
    for warning in warnings:
        log.warning("%s", warning)

    classifier = load(model, **options)
    folder.path.mkdir(parents=True, exist_ok=True)
    results = list(zip(clips, classifier.score_clips(clips, fps), strict=True))
    faults = _faults(results)
    scored = [(clip, result.views) for clip, result in results if isinstance(result, Scored)]
    if not scored:
        raise UserError(f"No clip of {source} is readable. {faults.causes}.")
    clips, views = [clip for clip, _ in scored], np.stack([views for _, views in scored])

    summary: dict[str, Any] = {
        "model": stored.description.title,
        "weights_sha256": stored.digest,
        "classes": classes,
        "temperature": stored.description.temperature,
        "parameters": stored.description.network().parameters,
    }
    is_new = np.array([clip not in seen for clip in clips])
    parts = {split: np.array([clip.split == split for clip in clips]) for split in TESTED_SPLITS}
    numbers = metrics.label_numbers(clips, classes)
    for part, rows in (parts | ({} if is_new.all() else {"unseen": is_new})).items():
        if rows.any():
            summary[part] = metrics.scores(views[rows], numbers[rows], classes)
    generated = stored.provenance.clips if stored.provenance.data.get("synthetic") else ()
    summary["data"] = {
        "name": source.expanduser().resolve().stem,
        "synthetic": bool(shares_footage(clips, generated)),
        "fps": fps,
        "split": kind + ", less those that the model has seen" * unseen,
        "counts": split_counts(clips).reindex(classes, fill_value=0).to_dict(),
        "warnings": warnings,
        **vars(faults),
    }
    predictions = metrics.prediction_table(views, clips, classes).assign(seen=~is_new)
    (folder.path / _MARK).touch()
    write_results(folder, summary, predictions, lambda rows: _frames(clips, rows, sampling))
    (folder.path / _MARK).unlink()
    return Result(folder.path, summary)


def _tested(clips: list[Clip]) -> tuple[list[Clip], str]:
    """Those that the data marks for testing. Unmarked ones count where none is marked `test`."""
    given = {clip.split for clip in clips}
    if not given & set(TESTED_SPLITS):
        return [dataclasses.replace(clip, split="test") for clip in clips], "every clip is tested"
    if "test" not in given:
        clips = [dataclasses.replace(clip, split=clip.split or "test") for clip in clips]
    return [clip for clip in clips if clip.split in TESTED_SPLITS], "given in the data"


def _leaks(clips: Sequence[Clip], seen: set[Clip], learnt: Sequence[Clip]) -> list[str]:
    leaks = []
    if repeated := [clip for clip in clips if clip in seen]:
        leaks.append(
            f"The model was trained or chosen on {len(repeated)} of these {len(clips)} clips, "
            f"which flatters the scores: {first_few(repeated)}. --unseen leaves them out."
        )
    new_groups = {clip.group for clip in clips if clip not in seen}
    if groups := sorted(new_groups & {clip.group for clip in learnt} - {""}):
        leaks.append(f"The model was trained or chosen on other clips of {first_few(groups)}.")
    return leaks


def _faults(results: Sequence[tuple[Clip, Scored | VideoError]]) -> Faults:
    faults = Faults()
    for clip, result in results:
        if isinstance(result, VideoError):
            faults.note(clip, result.cause)
        else:
            faults.note(clip, lost=result.lost)
    faults.warn()
    return faults


def _frames(clips: Sequence[Clip], rows: pd.DataFrame, sampling: Sampling) -> list[Sequence[bytes]]:
    """The few clips that the report shows are decoded again, so that none has to be kept."""
    return decode_frames_of([clips[number] for number in rows.index], sampling)


def _refuse_other_results(folder: RunFolder, source: Path) -> None:
    """Only an earlier evaluation may be replaced."""
    files = (folder.metrics, folder.predictions, folder.report)
    try:
        is_evaluation = "weights_sha256" in json.loads(folder.metrics.read_bytes())
    except (OSError, ValueError, TypeError):
        is_evaluation = (folder.path / _MARK).exists()
    is_read = source.expanduser().resolve() == folder.predictions.resolve()
    is_taken = folder.identity.exists() or any(file.exists() for file in files)
    if folder.path.is_file() or is_read or (is_taken and not is_evaluation):
        raise UserError(f"{folder.path} holds other results, which are kept. Give another --out.")
