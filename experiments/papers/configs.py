"""The config of each run of a table, at the paper's scale or a CPU's."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from experiments.papers.table import Run, Table
from pigjax import settings
from pigjax.commands.flags import load_config
from pigjax.data import synthetic
from pigjax.errors import UserError
from pigjax.files import whole
from pigjax.formats.tables import write_csv
from pigjax.models import pretrained
from pigjax.models.minis import SUFFIX

SMALL: dict[str, dict[str, float]] = {  # Beyond the `small` presets, so that a table takes minutes.
    "pmbscn": {
        "data.crop_size": 32,
        "data.frames": 8,
        "train.epochs": 40,
        "train.batch_size": 16,
        "train.learning_rate": 0.06,
        "train.validate_every": 2,
        "test.windows": 3,
        "test.crops": 1,
    },
    "tsml": {
        "data.crop_size": 32,
        "train.epochs": 20,
        "train.validate_every": 2,
        "test.windows": 8,
    },
}
PENS, NEW_PENS, CLIPS_OF_A_CLASS = 12, 2, 5  # Of the synthetic clips.
IN_NEW_PENS = ("lying", "motoring", "scratching")


@dataclasses.dataclass(frozen=True)
class Configs:
    is_small: bool
    kinetics: Path | None  # A folder of weights.
    overrides: Sequence[str]  # The user's --config.KEY=VALUE flags.

    def __post_init__(self) -> None:
        for flag in self.overrides:
            if flag.startswith(
                tuple(f"--config.model.{key}" for key in ("name", "peer", "streams"))
            ):
                raise UserError(f"Each table chooses its own models, so {flag} cannot be given.")
        if self.kinetics and self.is_small:
            raise UserError("--kinetics needs your clips and full-size networks, without --small.")

    def of(self, table: Table, run: Run, seed: int) -> ConfigDict | None:
        """None for a run whose starting weights are not at hand."""
        small = SMALL[table.method] if self.is_small else {}
        flags = [*(f"--config.{key}={value}" for key, value in small.items()), *self.overrides]
        config = load_config(table.method, "small" if self.is_small else "", flags)
        config.seed += seed
        config.model.name, *peer = (name + SUFFIX * self.is_small for name in run.students)
        if table.method == "tsml":
            config.model.peer = peer[0] if peer else "none"
            if not peer:  # Mutual learning halves each student's step.
                config.train.learning_rate /= 2
        if config.data.dataset == "pbvd5":
            config.data.partition = table.partition
        if config.data.path is None:
            config.data.dataset = "synthetic"
            config.data.path = str(_synthetic_clips(table.method, settings.cache_dir(config)))
        if run.kinetics:
            if not (file := self._kinetics_file(config.model.name)):
                return None
            config.model.weights = str(file)
        return config

    def _kinetics_file(self, model: str) -> Path | None:
        files = (self.kinetics / f"{model}{end}" for end in pretrained.SUFFIXES if self.kinetics)
        return next(
            (file for file in files if file.is_file() and model != "c3d"), None
        )  # It has no importer.


@functools.cache
def _synthetic_clips(method: str, cache: Path) -> Path:
    """Split as the papers' are, by clip. PMB-SCN's have new pens too, with three behaviours."""
    folder = cache / f"synthetic-tables-{method}-{synthetic.VERSION}"
    listed = synthetic.generate(
        folder, synthetic.CLASSES[method], pens=PENS, repeats=CLIPS_OF_A_CLASS
    )
    clips = pd.read_csv(listed)
    is_new = clips.pop("group").isin(f"pen{n:02}" for n in range(NEW_PENS * (method == "pmbscn")))
    clips["split"] = is_new.map({True: "new_pen", False: ""})
    with whole(table := folder / "split.csv") as partial:
        write_csv(clips[~is_new | clips["label"].isin(IN_NEW_PENS)], partial)
    return table
