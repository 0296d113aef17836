"""The three files that a run and an evaluation each leave."""

import dataclasses
from pathlib import Path
from typing import Any

import pandas as pd

from pigjax.files import whole, write_json
from pigjax.formats.tables import write_csv
from pigjax.inference.calibration import calibration_error
from pigjax.reports import run_page
from pigjax.storage.run import RunFolder


@dataclasses.dataclass(frozen=True)
class Result:
    workdir: Path
    metrics: dict[str, Any]  # As in its metrics.json.


def write_results(
    folder: RunFolder,
    summary: dict[str, Any],
    predictions: pd.DataFrame,
    frames_of: run_page.FramesOf,
    history: pd.DataFrame | None = None,
) -> None:
    """predictions.csv, report.html and, last, metrics.json, to which it adds the calibration."""
    if summary["temperature"] != 1 and len(predictions):
        is_right = (predictions["label"] == predictions["predicted"]).to_numpy()
        summary["calibration_error"] = calibration_error(
            predictions["confidence"].to_numpy(), is_right
        )
    page = run_page.render(summary, predictions, frames_of, history)
    folder.metrics.unlink(missing_ok=True)
    with whole(folder.predictions) as table_file, whole(folder.report) as page_file:
        write_csv(predictions, table_file)
        page_file.write_text(page, encoding="utf-8", errors="backslashreplace")
    write_json(summary, folder.metrics)
