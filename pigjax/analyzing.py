"""Takes long recordings through a stored model, to tables and a report."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pigjax.analysis import agreement, bouts, budgets, tables
from pigjax.analysis.overlay import write_overlay
from pigjax.analysis.recordings import Placed, Recording, list_recordings, placed
from pigjax.analysis.store import Finished, Store, open_store
from pigjax.analysis.windows import Slider, subjects_of
from pigjax.data.annotations import LeftOut
from pigjax.data.clips import (
    UNCERTAIN,
    Clip,
    describe_loss,
    first_few,
    name_key,
    shares_footage,
    warn_of_faults,
    with_digests,
)
from pigjax.data.decoding import check_fps
from pigjax.data.sources import Reading, describe_left_out
from pigjax.devices import default_cache, naming_exhaustion
from pigjax.errors import UserError
from pigjax.files import clear_scratch, held, whole, write_json
from pigjax.formats import spans
from pigjax.formats.tables import write_csv
from pigjax.formats.video import timing_of
from pigjax.formats.video_file import PathLike
from pigjax.inference.classifier import load
from pigjax.progress import log
from pigjax.reports import analysis_page
from pigjax.reports.time_charts import colours_of
from pigjax.storage.model import StoredModel

HOP_S, SMOOTH_S = 1.28, 3.84
STORE = ".windows.sqlite"
_RESULTS = ("windows.csv", "bouts.csv", "budget.csv", "report.html", "analysis.json", "overlay")


@dataclasses.dataclass(frozen=True)
class Analysis:
    folder: Path
    summary: dict[str, Any]  # As in its analysis.json.
    bouts: pd.DataFrame
    budget: pd.DataFrame


def analyze(
    model: PathLike,
    recordings: PathLike,
    out: PathLike,
    *,
    tracks: PathLike | None = None,
    whole_frame: bool = False,
    events: PathLike | None = None,
    labels: str = "",
    videos: PathLike | None = None,
    hop_s: float = HOP_S,
    smooth_s: float = SMOOTH_S,
    min_confidence: float | None = None,
    overlay: bool = False,
    fps: float | None = None,
    **options: Any,
) -> Analysis:
    """Writes bouts, time budgets and a report. Called again, it scores only what is new.

    `labels` and `videos` say how to read `events`. `options` are those of `load`.
    """
    check_fps(fps)
    stored, folder, left_out = StoredModel.open(model), Path(out).expanduser().absolute(), LeftOut()
    classes, listed = stored.description.classes, list_recordings(Path(recordings), tracks, folder)
    least = bouts.default_confidence(len(classes)) if min_confidence is None else min_confidence
    labelling = bouts.Labelling(classes, smooth_s, least)
    _check_model(stored, listed, whole_frame)
    scoring = (
        agreement.read_scoring(
            Path(events), Reading(labels, None, videos, fps), listed, classes, left_out
        )
        if events
        else []
    )
    slider = Slider(load(model, one_pass=False, **options), stored.digest, hop_s, fps)

    with _claimed(folder) as store, naming_exhaustion():
        by_key = {slider.key(recording): recording for recording in listed}
        failures = slider.score(by_key, store)
        finished = {key: own for key in by_key if (own := store.finished(key))}
        faults = _faults(by_key, failures, finished, store)
        files = placed(
            [by_key[key] for key in finished], [own.duration_s for own in finished.values()]
        )
        subjects = [own.subjects for own in finished.values()]

        names = [*classes, *itertools.chain(*subjects), *(own.name + own.pen for own in listed)]
        with whole(folder / "windows.csv") as partial:
            windows = tables.windows_by_file(store, list(finished), files, subjects, labelling)
            parts = tables.write_windows(partial, windows, files, "".join(names).isascii())
        joined = bouts.across_files(parts, files)
        budget = budgets.budget(parts, files, subjects, classes)
        summary: dict[str, Any] = {
            "name": Path(recordings).expanduser().resolve().stem,
            "model": stored.description.title,
            "weights_sha256": stored.digest,
            "synthetic": bool(stored.provenance.data.get("synthetic")),
            "classes": classes,
            "settings": {
                "hop_s": round(slider.cell_s, 6),
                "smooth_s": smooth_s,
                "min_confidence": least,
                "fps": fps,
            },
            "recordings": len(files),
            "recorded_s": round(sum(own.duration_s for own in files), 3),
            "warnings": [],
            **faults,
        }
        if scoring:
            confusions = agreement.confusions(
                scoring, parts, [own.recording for own in files], subjects, classes, left_out
            )
            summary["agreement"] = agreement.agreement(confusions, classes)
            summary["warnings"] += describe_left_out(left_out) + _leaks(scoring, stored)
        for warning in summary["warnings"]:
            log.warning("%s", warning)

        result = Analysis(folder, summary, tables.for_users(joined, files), tables.rounded(budget))
        project = tables.as_project(summary["name"], parts, files, list(finished.values()), classes)
        summary["boris"] = _write_project(project, folder, store).name
        doubtful = _clips(analysis_page.least_certain(joined), files, fps)
        _write(result, analysis_page.render(summary, parts, files, budget, doubtful))
        for number, file in enumerate(files if overlay else ()):
            log.info("Drawing the overlay of %s.", file.recording.name)
            with whole(
                folder / "overlay" / f"{number + 1}-{file.recording.path.stem}.mp4"
            ) as partial:
                colours = colours_of(classes)
                write_overlay(partial, file.recording, parts[parts["file"] == number], colours, fps)
    return result


def _check_model(stored: StoredModel, recordings: Sequence[Recording], whole_frame: bool) -> None:
    description, has_tracks = stored.description, bool(recordings[0].tracks)
    if UNCERTAIN in map(name_key, description.classes):
        raise UserError(
            f"The model has a class named {UNCERTAIN}, which here means low confidence. "
            "Rename it by data.labels."
        )
    if description.single_animal and not (has_tracks or whole_frame):
        raise UserError(
            "The model learnt from crops of one animal, and would be wrong about a whole pen. Give "
            "--tracks or --regions, or --whole-frame if one animal fills the picture."
        )


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[Store]:
    """Only an earlier analysis may be replaced."""
    is_taken = any((folder / name).exists() for name in _RESULTS)
    if folder.is_file() or (is_taken and not (folder / STORE).exists()):
        raise UserError(f"{folder} holds other results, which are kept. Give another --out.")
    with held(folder, "--out"), open_store(folder / STORE) as store:
        clear_scratch(folder)
        clear_scratch(folder / "overlay")
        yield store


def _faults(
    recordings: dict[str, Recording],
    failures: dict[str, str],
    finished: dict[str, Finished],
    store: Store,
) -> dict[str, list[dict[str, str]]]:
    faults: dict[str, list[dict[str, str]]] = {"unreadable": [], "damaged": []}
    for key, recording in recordings.items():
        if key in failures:
            faults["unreadable"].append({"clip": recording.name, "cause": failures[key]})
            continue
        end_s = finished[key].duration_s
        if lost := spans.union([*store.lost(key), (end_s, end_s + finished[key].cut_off_s)]):
            faults["damaged"].append({"clip": recording.name, "cause": describe_loss(lost)})
    if not finished:
        causes = first_few(map("{clip}: {cause}".format_map, faults["unreadable"]))
        raise UserError(f"No recording is readable. {causes}.")
    warn_of_faults(faults)
    return faults


def _leaks(scoring: Sequence[Clip], stored: StoredModel) -> list[str]:
    clips = with_digests(scoring, default_cache() / "datasets" / "digests")
    if seen := shares_footage(clips, stored.provenance.learnt):
        return [
            f"The model was trained or chosen on {len(seen)} of these {len(clips)} events, "
            "which flatters the agreement."
        ]
    return []


def _write_project(project: dict[str, Any], folder: Path, store: Store) -> Path:
    """A project that has been corrected by hand stays as it is, and the new one gets a number."""
    text = json.dumps(project).encode()
    store.note_written(hashlib.sha256(text).hexdigest())
    files = (folder / f"bouts{f'-{number}' * (number > 1)}.boris" for number in itertools.count(1))
    file = next(
        f
        for f in files
        if not f.exists() or store.was_written(hashlib.sha256(f.read_bytes()).hexdigest())
    )
    with whole(file) as partial:
        partial.write_bytes(text)
    return file


def _clips(
    rows: pd.DataFrame, files: Sequence[Placed], fps: float | None
) -> list[tuple[Clip, float]]:
    """Bouts as clips of their first seconds, each with its confidence."""
    clips = {}
    for number, own in rows.groupby("file"):
        recording = files[number].recording
        tracks = (
            subjects_of(recording, timing_of(recording.path, fps=fps)) if recording.tracks else {}
        )
        for row in own.itertuples():
            span = (
                round(row.start_s, 2),
                round(min(row.stop_s, row.start_s + 10, files[number].duration_s), 2),
            )
            track, subject = tracks.get(row.subject), row.subject if tracks else ""
            clips[row.Index] = (
                Clip(
                    recording.path, recording.name, row.label, *span, subject=subject, track=track
                ),
                row.confidence,
            )
    return [clips[index] for index in rows.index]


def _write(result: Analysis, page: str) -> None:
    for name, table in (("bouts.csv", result.bouts), ("budget.csv", result.budget)):
        with whole(result.folder / name) as partial:
            write_csv(table, partial)
    with whole(result.folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
    write_json(result.summary, result.folder / "analysis.json")
