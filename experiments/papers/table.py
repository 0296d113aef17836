"""What a table of a paper is made of, and how its results are written."""

import dataclasses
import html
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pigjax.reports.result_files import Result
from pigjax.storage.run import RunFolder

Cells = Mapping[str, Mapping[str, float]]  # By row, and then by column.
Runs = Mapping[str, Sequence[Result]]  # Each finished run by its name, once for every seed.


@dataclasses.dataclass(frozen=True)
class Run:
    """The models of one training. All else is its table's config."""

    students: tuple[str, ...]
    kinetics: bool = False


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    method: str
    runs: Mapping[str, Run]
    measure: Callable[[Mapping[str, Result]], Cells]  # From one seed's finished runs.
    paper: Cells
    figures: Mapping[str, Callable[[Runs], Figure]] = dataclasses.field(default_factory=dict)
    partition: str = "a"  # Of PBVD-5.


def cells(columns: Sequence[str], rows: Mapping[str, Sequence[float]]) -> Cells:
    """A row may be shorter than the header, or empty."""
    return {row: dict(zip(columns, values, strict=False)) for row, values in rows.items()}


def history(result: Result) -> pd.DataFrame:
    return pd.read_csv(RunFolder(result.workdir).history, index_col="epoch")


def summarise(table: Table, by_seed: Sequence[Cells]) -> pd.DataFrame:
    """A line for each cell: our mean and standard deviation over seeds, and the paper's figure."""

    def lines(given: Cells, kind: str) -> list[dict[str, Any]]:
        return [
            {"row": row, "measure": measure, kind: value}
            for row, values in given.items()
            for measure, value in values.items()
        ]

    found = [*lines(table.paper, "paper"), *(x for seed in by_seed for x in lines(seed, "ours"))]
    frame = pd.DataFrame(found, columns=["row", "measure", "ours", "paper"])
    summary = frame.groupby(["row", "measure"], sort=False).agg(
        mean=("ours", "mean"),
        std=("ours", "std"),
        seeds=("ours", "count"),
        paper=("paper", "first"),
    )
    order = list(dict.fromkeys([*table.paper, *frame["row"]]))
    return summary.reset_index().sort_values(
        "row", key=lambda rows: rows.map(order.index), kind="stable"
    )


def as_markdown(summary: pd.DataFrame) -> str:
    texts = summary.assign(text=[_cell(line) for line in summary.itertuples()])
    grid = texts.pivot(index="row", columns="measure", values="text")
    grid = grid.loc[summary["row"].unique(), summary["measure"].unique()].fillna("")
    header = [["", *map(as_text, grid.columns)], ["---"] * (1 + len(grid.columns))]
    rows = [*header, *([as_text(row), *values] for row, *values in grid.itertuples())]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def as_text(name: str) -> str:
    """So that Markdown shows a user's name as it is."""
    return re.sub(r"([\\|*`\[\]])", r"\\\1", html.escape(" ".join(name.split()), quote=False))


def _cell(line: Any) -> str:
    ours = f"{line.mean:.4g}" if line.seeds else "not run"
    spread = f" ± {line.std:.2g}" if line.seeds > 1 else ""
    return ours + spread + ("" if math.isnan(line.paper) else f" [{line.paper:g}]")
