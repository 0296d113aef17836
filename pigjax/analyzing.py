"""Takes long recordings through a stored model, to tables and a report."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pigjax.analysis import HOP_S, SMOOTH_S, agreement, bouts, budgets, tables
from pigjax.analysis.folder import AnalysisFolder
from pigjax.analysis.overlay import write_overlay
from pigjax.analysis.recordings import Placed, Recording, list_recordings, placed
from pigjax.analysis.store import Finished, Store
from pigjax.analysis.windows import Slider
from pigjax.data.annotations import LeftOut
from pigjax.data.clips import UNCERTAIN, Clip, first_few, name_key, shares_footage, with_digests
from pigjax.data.decoding import check_fps
from pigjax.data.faults import Faults
from pigjax.data.sources import Reading, describe_left_out
from pigjax.devices import digest_cache, naming_exhaustion
from pigjax.errors import UserError
from pigjax.files import whole, write_json
from pigjax.formats import spans
from pigjax.formats.tables import write_csv
from pigjax.formats.video_file import PathLike
from pigjax.inference.classifier import load
from pigjax.progress import log
from pigjax.reports import analysis_page
from pigjax.reports.time_charts import colours_of
from pigjax.storage.model import StoredModel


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
    names: str | None = None,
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
    stored, folder, left_out = StoredModel.open(model), AnalysisFolder(Path(out)), LeftOut()
    classes = stored.description.classes
    listed = list_recordings(Path(recordings), tracks, fps, names)
    least = bouts.default_confidence(len(classes)) if min_confidence is None else min_confidence
    labelling = bouts.Labelling(classes, smooth_s, least)
    _check_model(stored, listed, whole_frame)
    reading = Reading(labels, videos=videos, fps=fps)
    scoring = events and agreement.read_scoring(Path(events), reading, listed, classes, left_out)
    slider = Slider(load(model, one_pass=False, **options), stored.digest, hop_s)

    with folder.claim() as store, naming_exhaustion():
        outcomes = slider.score(listed, store)
        faults = _faults(outcomes, store)
        files = placed({own: end for own, end in outcomes.items() if isinstance(end, Finished)})
        folder.summary.unlink(missing_ok=True)  # It comes last, and marks the tables as one set.
        with whole(folder.windows) as partial:
            parts = tables.write_windows(partial, store, files, labelling)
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
            "recorded_s": round(sum(own.duration_s - own.skip_s for own in files), 3),
            "warnings": _warnings(stored, files),
            **vars(faults),
        }
        if scoring:
            summary["agreement"] = agreement.compare(scoring, parts, files, classes, left_out)
            summary["warnings"] += describe_left_out(left_out) + _leaks(scoring, stored)
        for warning in summary["warnings"]:
            log.warning("%s", warning)
        project = tables.as_project(summary["name"], parts, files, classes)
        summary["boris"] = folder.write_project(project, store).name
        analysis = _write_results(folder, summary, parts, files)
        for number, file in enumerate(files if overlay else ()):
            log.info("Drawing the overlay of %s.", file.recording.name)
            with whole(folder.overlays / file.recording.overlay_name) as partial:
                write_overlay(
                    partial, file.recording, parts[parts["file"] == number], colours_of(classes)
                )
    return analysis


def _check_model(stored: StoredModel, recordings: Sequence[Recording], whole_frame: bool) -> None:
    if UNCERTAIN in map(name_key, stored.description.classes):
        raise UserError(
            f"The model has a class named {UNCERTAIN}, which here means low confidence. "
            "Rename it by data.labels."
        )
    if stored.description.single_animal and not (recordings[0].tracks or whole_frame):
        raise UserError(
            "The model learnt from crops of one animal, and would be wrong about a whole pen. Give "
            "--tracks or --regions, or --whole-frame if one animal fills the picture."
        )


def _faults(outcomes: Mapping[Recording, Finished | str], store: Store) -> Faults:
    faults = Faults()
    for recording, end in outcomes.items():
        if isinstance(end, str):
            faults.note(recording.name, end)
        else:
            tail = end.duration_s, end.duration_s + end.cut_off_s
            faults.note(recording.name, lost=spans.union([*store.lost(end.key), tail]))
    if len(faults.unreadable) == len(outcomes):
        raise UserError(f"No recording is readable. {faults.causes}.")
    faults.warn()
    return faults


def _warnings(stored: StoredModel, files: Sequence[Placed]) -> list[str]:
    warnings = []
    if astray := [f"{name} in {own.recording.name}" for own in files for name in own.found.astray]:
        warnings.append(f"These lie outside the frame, and are unobserved: {first_few(astray)}.")
    if files[0].recording.tracks and not stored.description.single_animal:
        warnings.append(
            "The model is not known to have learnt from crops like these. Check it with --events."
        )
    return warnings


def _leaks(scoring: Sequence[Clip], stored: StoredModel) -> list[str]:
    clips = with_digests(scoring, digest_cache())
    if seen := shares_footage(clips, stored.provenance.learnt):
        return [
            f"The model was trained or chosen on {len(seen)} of these {len(clips)} events, "
            "which flatters the agreement."
        ]
    return []


def _write_results(
    folder: AnalysisFolder, summary: dict[str, Any], parts: pd.DataFrame, files: Sequence[Placed]
) -> Analysis:
    """The tables, the report and, last, the summary."""
    joined = bouts.across_files(parts, files)
    budget = budgets.budget(parts, files, summary["classes"])
    page = analysis_page.render(summary, parts, joined, budget, files)
    result = Analysis(folder.path, summary, tables.for_users(joined, files), tables.rounded(budget))
    with (
        whole(folder.bouts) as bouts_file,
        whole(folder.budget) as budget_file,
        whole(folder.report) as page_file,
    ):
        write_csv(result.bouts, bouts_file)
        write_csv(result.budget, budget_file)
        page_file.write_text(page, encoding="utf-8", errors="backslashreplace")
    write_json(summary, folder.summary)
    return result
