"""Cross-validation: several splits of one prepared dataset, whose tests cover every clip once."""

import contextlib
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from pigjax.data.builder import ClipBuilder, Splitting
from pigjax.data.clips import SPLITS, Clip, first_few, shares_footage
from pigjax.data.records import Records, picked
from pigjax.data.splits import Split, assign_splits, split_counts, tied_units
from pigjax.errors import UserError


@dataclasses.dataclass(frozen=True)
class Fold:
    """A dataset under another split. It reads the dataset's own records."""

    dataset: ClipBuilder  # With every clip in `train`, but for those of a new pen.
    split: Split

    @property
    def classes(self) -> list[str]:
        return self.dataset.classes

    def clips(self, split: str) -> list[Clip]:
        return [clip for clip, _ in self._readable if clip.split == split]

    def records(self, split: str) -> Records:
        stored = self.dataset.records("new_pen" if split == "new_pen" else "train")
        return picked(stored, [number for clip, number in self._readable if clip.split == split])

    def summary(self) -> dict[str, Any]:
        counts = split_counts([clip for split in SPLITS for clip in self.clips(split)])
        return self.dataset.summary() | {
            "split": self.split.kind,
            "counts": counts.reindex(self.classes, fill_value=0).to_dict(),
            "warnings": [*self.dataset.warnings, *self.split.warnings],
        }

    @functools.cached_property
    def _readable(self) -> list[tuple[Clip, int]]:
        """Each clip that has a record, with that record's number in its stored split."""
        numbers = {
            clip: number
            for split in ("train", "new_pen")
            for number, clip in enumerate(self.dataset.clips(split))
        }
        stored = (_with_split(clip, "train", unless="new_pen") for clip in self.split.clips)
        pairs = zip(self.split.clips, stored, strict=True)
        return [(clip, numbers[own]) for clip, own in pairs if own in numbers]


Dataset = ClipBuilder | Fold


def make_folds(dataset: ClipBuilder, splitting: Splitting) -> list[Fold]:
    """The folds and, last, the split of the model that is kept, which holds out no test clips."""
    if given := [clip for clip in dataset.split.clips if clip.split in ("validation", "test")]:
        raise UserError(
            f"data.folds makes its own splits, but the data gives some to {first_few(given)}. "
            "Remove those, or set data.folds=0."
        )
    pool = [clip for clip in dataset.split.clips if clip.split == "train"]
    if known := shares_footage(pool, splitting.learnt):
        raise UserError(
            f"data.folds tests every clip, but the starting model has seen {len(known)} of them: "
            f"{first_few(sorted(map(str, known)))}. Remove those, or set data.folds=0."
        )
    split = functools.partial(
        assign_splits,
        test_share=0,
        validation_share=splitting.validation_share,
        seed=splitting.seed,
        by_group=splitting.by_group,
        learnt=splitting.learnt,
    )
    tests, unit = _partition(pool, splitting)
    folds, cautions = [], []
    for number, tested in enumerate(tests, start=1):
        clips = [_with_split(c, "test" if n in tested else "train") for n, c in enumerate(pool)]
        if lacking := set(dataset.classes) - {c.label for c in clips if c.split == "train"}:
            cautions.append(
                f"Fold {number} tests every clip of {first_few(sorted(lacking))}, so it has none "
                "to learn from, and gets them wrong."
            )
        own = split(clips)
        kind = f"fold {number} of {len(tests)}, by {unit}"
        cautions += [text for text in own.warnings if "starting model" in text]
        folds.append(Fold(dataset, Split(own.clips, kind)))
    kept = split(dataset.split.clips)
    kind = f"{len(tests)} folds by {unit}"
    return [*folds, Fold(dataset, Split(kept.clips, kind, (*kept.warnings, *cautions)))]


def inner_folds(clips: Sequence[Clip], seed: int) -> list[set[int]]:
    """Up to four folds of training clips, by group if there are several. One clip makes none."""
    for by_group, count in itertools.product((True, False), (4, 3, 2)):
        with contextlib.suppress(UserError):
            return _partition(clips, Splitting(seed=seed, by_group=by_group, folds=count))[0]
    return []


def _partition(pool: Sequence[Clip], splitting: Splitting) -> tuple[list[set[int]], str]:
    """The indices of each fold's test clips, and what is kept whole."""
    count, unit = splitting.folds, "clip"
    if splitting.by_group and any(clip.group for clip in pool):
        unit = "group"
    elif splitting.by_group and len({clip.path for clip in pool}) < len(pool):
        unit = "recording"
        pool = [dataclasses.replace(clip, group=clip.recording) for clip in pool]
    units = tied_units(pool, by_group=splitting.by_group)
    if len(set(units)) < count:
        raise UserError(
            f"data.folds is {count}, and there are only {len(set(units))} independent {unit}s "
            "(copies and overlapping events count as one). Ask for fewer folds"
            + ", or set data.split_by_group=False, which flatters scores" * (unit != "clip")
            + "."
        )
    labels, rows = [clip.label for clip in pool], np.zeros(len(pool))
    stratified = StratifiedGroupKFold(count, shuffle=True, random_state=splitting.seed)
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):  # Rare classes.
        tests = [set(test) for _, test in stratified.split(rows, labels, units)]
        if all(tests):
            return tests, unit
    return [set(test) for _, test in GroupKFold(count).split(rows, labels, units)], unit


def _with_split(clip: Clip, split: str, unless: str | None = None) -> Clip:
    return clip if clip.split == unless else dataclasses.replace(clip, split=split)
