"""Tables 3 to 6 and Figures 4 to 7 of the TSML paper. Its figures are of its farm set."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from experiments.papers.figures import Panel, curves
from experiments.papers.table import Cells, Run, Table, cells
from pigjax.models.network import Network
from pigjax.reports.result_files import Result
from pigjax.storage.model import StoredModel

STREAMS = {"flow": "Flow (%)", "rgb": "RGB (%)", "fused": "Fused (%)"}
COST = ("Parameters (M)", "GFLOP a frame")  # Of the one student, with both its streams.
MEASURES = {"top1": "top-1", "loss": "loss"}
R18, R34, R50, MOBILE, VGG = "resnet18", "resnet34", "resnet50", "mobilenetv2", "vgg16"


class Row(NamedTuple):
    students: tuple[str, ...]
    student: int | None  # From 0, or the one that validation keeps.
    paper: tuple[float, float, float]  # By STREAMS.

    @property
    def run(self) -> str:
        return " + ".join(self.students)


ROWS = {
    "SigRes18": Row((R18,), 0, (61.47, 91.24, 92.35)),
    "SigRes34": Row((R34,), 0, (65.23, 93.74, 94.16)),
    "SigRes50": Row((R50,), 0, (86.37, 93.18, 95.69)),
    "SigMobv2": Row((MOBILE,), 0, (86.23, 93.88, 94.45)),
    "SigVgg16": Row((VGG,), 0, (83.31, 94.02, 94.44)),
    "TSML": Row((R50, R50), None, (87.67, 95.97, 96.52)),
    "MulRes18(Res18)-1": Row((R18, R18), 0, (66.20, 93.60, 94.44)),
    "MulRes18(Res18)-2": Row((R18, R18), 1, (66.62, 94.02, 94.58)),
    "MulRes50(Res50)-1": Row((R50, R50), 0, (87.67, 95.97, 96.52)),
    "MulRes50(Res50)-2": Row((R50, R50), 1, (87.26, 95.41, 96.24)),
    "MulMobv2(Mobv2)-1": Row((MOBILE, MOBILE), 0, (87.02, 93.32, 94.71)),
    "MulMobv2(Mobv2)-2": Row((MOBILE, MOBILE), 1, (87.07, 92.49, 94.58)),
    "MulRes18(Res34)": Row((R18, R34), 0, (64.67, 94.44, 94.58)),
    "MulRes34(Res18)": Row((R18, R34), 1, (67.87, 94.99, 95.68)),
    "MulRes18(Res50)": Row((R18, R50), 0, (71.22, 94.71, 94.85)),
    "MulRes50(Res18)": Row((R18, R50), 1, (87.36, 95.55, 96.19)),
    "MulRes34(Res50)": Row((R34, R50), 0, (72.34, 95.55, 95.83)),
    "MulRes50(Res34)": Row((R34, R50), 1, (88.63, 95.69, 96.38)),
}
ALONE = ("SigRes18", "SigRes50", "SigMobv2", "SigVgg16")
TWINS = {
    f"Sig{name}": (f"Sig{name}", f"Mul{name}({name})-1", f"Mul{name}({name})-2")
    for name in ("Res18", "Res50", "Mobv2")
}
UNLIKE = [name for name, row in ROWS.items() if len(set(row.students)) == 2]


def _measure(names: Sequence[str], streams: Sequence[str], results: Mapping[str, Result]) -> Cells:
    rows = {}
    for name in names:
        row = ROWS[name]
        if (result := results.get(row.run)) and "test" in result.metrics:
            number = result.metrics["kept_student"] - 1 if row.student is None else row.student
            student = result.metrics["test"]["students"][number]
            top1s = [100 * student[stream]["top1"] for stream in streams]
            rows[name] = [*top1s, *_cost(result, student["model"])]
    return cells([*map(STREAMS.__getitem__, streams), *COST], rows)


def _cost(result: Result, model: str) -> tuple[float, float]:
    stored = StoredModel.open(result.workdir).description
    view = stored.preprocessing
    network = Network([model], len(stored.classes), stored.streams, view.channels)
    return network.parameters / 1e6, network.flops(*view.test_shape[:3]) / 1e9


def _line(name: str, stream: str, measure: str) -> tuple[str, str]:
    row = ROWS[name]
    part = "validation" if row.student is None else f"student{row.student + 1}_{stream}"
    return row.run, f"{part}_{measure}"


def _table(
    title: str,
    names: Sequence[str],
    figures: Mapping[str, tuple[Mapping[str, Panel], int]],  # Panels, and how many in a row.
    streams: Sequence[str] = tuple(STREAMS),
) -> Table:
    paper = {name: ROWS[name].paper[-len(streams) :] for name in names}
    return Table(
        title,
        "tsml",
        {ROWS[name].run: Run(ROWS[name].students) for name in names},
        functools.partial(_measure, names, streams),
        cells([STREAMS[stream] for stream in streams], paper),
        {file: functools.partial(curves, *layout) for file, layout in figures.items()},
    )


def _with_and_without_a_peer(measure: str) -> dict[str, Panel]:
    return {
        f"{ROWS[alone].run}, {stream}: {MEASURES[measure]}": {
            name: _line(name, stream, measure) for name in names
        }
        for alone, names in TWINS.items()
        for stream in STREAMS
    }


_FIGURE_4 = {
    f"Validation {title}": {name: _line(name, "fused", measure) for name in (*ALONE, "TSML")}
    for measure, title in MEASURES.items()
}
_FIGURE_5 = {
    f"{name}: {title}": {stream: _line(name, stream, measure) for stream in STREAMS}
    for measure, title in MEASURES.items()
    for name in ALONE
}

TABLES = {
    "tsml_table3": _table(
        "TSML beside lone networks", [*ALONE, "TSML"], {"figure4": (_FIGURE_4, 2)}, ["fused"]
    ),
    "tsml_table4": _table("Each stream, and both", ALONE, {"figure5": (_FIGURE_5, 4)}),
    "tsml_table5": _table(
        "Mutual learning between twins",
        [name for names in TWINS.values() for name in names],
        {
            "figure6": (_with_and_without_a_peer("top1"), 3),
            "figure7": (_with_and_without_a_peer("loss"), 3),
        },
    ),
    "tsml_table6": _table(
        "Mutual learning between unlike students", ["SigRes18", "SigRes34", "SigRes50", *UNLIKE], {}
    ),
}
