"""Analyses each group's recordings with the fold of a cross-validated run that held it out.

python -m experiments.held_out_budgets RUN recordings.csv events.csv --out=DIR
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pigjax
from pigjax.analysis.agreement import scores
from pigjax.analysis.recordings import list_recordings
from pigjax.formats.tables import write_csv
from pigjax.main import run_program
from pigjax.storage.run import RunFolder


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m experiments.held_out_budgets", description=__doc__)
    for name in ("run", "recordings", "events"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    options = parser.parse_args(arguments)

    run, confusions = RunFolder(options.run), {}
    listed = pd.DataFrame(map(vars, list_recordings(options.recordings, None, None)))
    options.out.mkdir(parents=True, exist_ok=True)
    for fold, tested in pd.read_csv(run.predictions, dtype=str).groupby("fold"):
        table = options.out / f"fold{fold}.csv"
        write_csv(
            listed[listed["name"].isin(tested["path"])][["path", "pen", "start_time", "tracks"]],
            table,
        )
        summary = pigjax.analyze(
            run.fold(int(fold)).path, table, table.with_suffix(""), events=options.events
        ).summary
        confusions[", ".join(tested["group"].unique())] = np.array(
            summary["agreement"]["confusion_s"]
        )
    confusions["pooled"] = np.sum(list(confusions.values()), axis=0)
    rows = {name: _row(scores(own, summary["classes"])) for name, own in sorted(confusions.items())}
    print(pd.DataFrame(rows).T.round(2).to_string())
    return 0


def _row(own: Any) -> dict[str, float]:
    errors = {name: row["budget_error_points"] for name, row in own["per_class"].items()}
    shares = {name: 100 * own[name] for name in ("agreement", "uncertain")}
    return {"minutes": own["scored_s"] / 60, "kappa": own["kappa"], **shares, **errors}


if __name__ == "__main__":
    run_program(main)
