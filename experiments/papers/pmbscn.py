"""Tables 4 to 6 and Figures 8 and 9 of the PMB-SCN paper. Its figures are of PBVD-5."""

import functools
from collections.abc import Mapping

import numpy as np

import pigjax
from experiments.papers.figures import confusions, curves
from experiments.papers.table import Cells, Run, Table, cells
from pigjax.benchmark.timing import Timer
from pigjax.data.clips import name_key
from pigjax.data.decoding import decode_frames
from pigjax.reports.result_files import Result
from pigjax.storage.model import WEIGHTS
from pigjax.storage.run import RunFolder

TEST = ("Top-1 (%)", "Views (%)")
NEW_PEN = ("New pen top-1 (%)", "New pen views (%)")
COST = ("Size (MiB)", "Parameters (M)", "Time (ms a clip)")

VARIANTS = {  # Each one's model, and the paper's TEST and COST.
    "PMB-SCN-34 half": ("pmbscn_half", (96.92, 96.10, 160.19, 41.41, 95.77)),
    "PMB-SCN-34": ("pmbscn34", (98.46, 96.59, 637.87, 165.46, 50.11)),
    "PMB-SCN-18": ("pmbscn18", (97.69, 97.26, 330.14, 86.03, 88.55)),
}
BASELINES = {  # The paper's NEW_PEN and TEST.
    "C3D, Kinetics": ("c3d", (86.18, 82.28, 95.26, 94.00)),
    "MC4, Kinetics": ("mc4", (86.99, 85.00, 96.68, 96.11)),
    "rMC4, Kinetics": ("rmc4", (73.17, 74.27, 96.21, 95.88)),
    "R(2+1)D-18, Kinetics": ("r2plus1d18", (76.42, 76.42, 97.16, 96.35)),
    "R(2+1)D-34, Kinetics": ("r2plus1d34", (91.05, 88.82, 96.68, 95.76)),
    "R3D-18, Kinetics": ("r3d18", (86.18, 85.08, 97.16, 96.82)),
    "C3D": ("c3d", ()),  # The paper has it only with Kinetics weights, which cannot be imported.
    "MC4": ("mc4", (54.47, 53.17, 92.89, 91.94)),
    "rMC4": ("rmc4", (35.77, 37.15, 92.42, 91.70)),
    "R(2+1)D-18": ("r2plus1d18", (50.41, 46.91, 93.36, 92.06)),
    "R3D-18": ("r3d18", (53.66, 52.97, 93.84, 92.35)),
    "R3D-34": ("r3d34", (43.90, 41.10, 93.36, 91.99)),
    "SlowFast-50": ("slowfast50", (82.93, 74.12, 97.16, 95.78)),
    "PMB-SCN-34": ("pmbscn34", (91.87, 84.47, 97.63, 96.35)),
}
# The paper calls recall "precision".
BY_CLASS = (
    "Recall (%)",
    *(f"As {c}" for c in ("motoring", "scratching", "lying", "mounting", "feeding")),
)
IN_NEW_PEN = {
    "SlowFast-50: motoring": (82.93, 34, 1, 0, 6, 0),
    "SlowFast-50: scratching": (95, 1, 38, 0, 1, 0),
    "SlowFast-50: lying": (71.43, 3, 3, 30, 4, 2),
    "PMB-SCN-34: motoring": (95.12, 39, 0, 0, 2, 0),
    "PMB-SCN-34: scratching": (90, 1, 36, 2, 1, 0),
    "PMB-SCN-34: lying": (90.48, 4, 0, 38, 0, 0),
}


def _accuracy(result: Result, split: str) -> list[float]:
    scores = result.metrics.get(split)
    return [100 * scores[key] if scores else np.nan for key in ("top1", "views_accuracy")]


def _cost(result: Result) -> tuple[float, float, float]:
    """The time is that of every test view of a 6 s clip of 320x240, on this machine."""
    model = pigjax.load(result.workdir)
    frames = np.random.default_rng(0).integers(256, size=(150, 240, 320, 3), dtype=np.uint8)
    record = decode_frames(frames, model.description.preprocessing.sampling(25)).record
    model.score([record])
    rates = Timer().rates(lambda clips: model.score([record] * clips), 1)
    size = (RunFolder(result.workdir).model / WEIGHTS).stat().st_size
    return size / 2**20, result.metrics["parameters"] / 1e6, 1000 / float(np.median(rates))


def _variants(results: Mapping[str, Result]) -> Cells:
    rows = {name: [*_accuracy(own, "test"), *_cost(own)] for name, own in results.items()}
    return cells(TEST + COST, rows)


def _baselines(results: Mapping[str, Result]) -> Cells:
    rows = {name: _accuracy(r, "new_pen") + _accuracy(r, "test") for name, r in results.items()}
    return cells(NEW_PEN + TEST, rows)


def _by_class(results: Mapping[str, Result]) -> Cells:
    rows = {}
    for name, result in results.items():
        classes = [name_key(label) for label in result.metrics["classes"]]
        confusion = result.metrics.get("new_pen", {}).get("confusion", ())
        for number, counts in enumerate(confusion):
            if sum(counts):
                recall = {BY_CLASS[0]: 100 * counts[number] / sum(counts)}
                taken = {f"As {label}": n for label, n in zip(classes, counts, strict=True)}
                rows[f"{name}: {classes[number]}"] = recall | taken
    return rows


def _runs(rows: Mapping[str, tuple[str, tuple]]) -> dict[str, Run]:
    return {name: Run((model,), name.endswith("Kinetics")) for name, (model, _) in rows.items()}


def _paper(columns: tuple[str, ...], rows: Mapping[str, tuple[str, tuple]]) -> Cells:
    return cells(columns, {name: figures for name, (_, figures) in rows.items()})


_FIGURE_8 = {"Validation top-1": {name: (name, "validation_top1") for name in VARIANTS}}

TABLES = {
    "pmbscn_table4": Table(
        "PMB-SCN's variants",
        "pmbscn",
        _runs(VARIANTS),
        _variants,
        _paper(TEST + COST, VARIANTS),
        {"figure8": functools.partial(curves, _FIGURE_8, 1)},
        partition="c",
    ),
    "pmbscn_table5": Table(
        "PMB-SCN beside other video networks",
        "pmbscn",
        _runs(BASELINES),
        _baselines,
        _paper(NEW_PEN + TEST, BASELINES),
        {"figure9": functools.partial(confusions, ("R3D-18", "SlowFast-50", "PMB-SCN-34"))},
    ),
    "pmbscn_table6": Table(
        "Clips of the new pen, by label and prediction",
        "pmbscn",
        _runs({name: BASELINES[name] for name in ("SlowFast-50", "PMB-SCN-34")}),
        _by_class,
        cells(BY_CLASS, IN_NEW_PEN),
    ),
}
