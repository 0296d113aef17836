"""Seeded, stratified splits that keep copies, overlapping events and groups on one side."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from pigjax.data.clips import SPLITS, TESTED_SPLITS, Clip, first_few, shares_footage
from pigjax.errors import UserError

_Key = Callable[[Clip], str]  # Clips that share a key are tied, unless it is empty.
_KINDS = {
    "groups": "whole groups held out",
    "recordings": "whole recordings held out",
    "clips": "clips held out at random",
}


@dataclass(frozen=True)
class Split:
    clips: list[Clip]  # In the order given, each with its split.
    kind: str  # How the held-out clips were chosen, as a phrase for reports.
    warnings: tuple[str, ...] = ()


def assign_splits(
    clips: Sequence[Clip],
    *,
    test_share: float,
    validation_share: float,
    seed: int,
    by_group: bool = True,
    learnt: Sequence[Clip] = (),
) -> Split:
    """Keeps the splits that clips have, and carves any that is missing out of the training clips.

    Shares are of the training and unassigned clips. Copies are known by their digests.
    What the starting weights have `learnt` is never drawn for a later split than it had then.
    """
    if not (test_share >= 0 and validation_share >= 0 and test_share + validation_share < 1):
        raise UserError(
            f"data.test_share ({test_share}) and data.validation_share ({validation_share}) "
            "must be fractions from 0 that add up to less than 1."
        )
    # A clip without a split follows any that it is tied to.
    units = tied_units(clips, by_group=by_group)
    side = {unit: clip.split for unit, clip in zip(units, clips, strict=True) if clip.held_out}
    result = [
        replace(clip, split=clip.split or side.get(unit, "train"))
        for unit, clip in zip(units, clips, strict=True)
    ]
    given = {clip.split for clip in result}
    if "train" not in given:
        raise UserError("No clips are left for training. Give some the split 'train', or none.")
    warnings = _leaks(result)
    kind = "given in the data"

    shares = {"test": test_share, "validation": validation_share}
    if shares := {part: share for part, share in shares.items() if share and part not in given}:
        pool = [clip for clip in result if not clip.held_out]
        parts, unit, cautions = _carve_around(learnt, pool, shares, seed, by_group)
        part_of = dict(zip(pool, parts, strict=True))
        result = [replace(clip, split=part_of.get(clip, clip.split)) for clip in result]
        warnings += cautions
        kept = given & {"test", "validation"}
        kind = f"{kept.pop()} {kind}; for {min(shares)}, {_KINDS[unit]}" if kept else _KINDS[unit]

    barred = _barred(learnt, result, by_group)
    if leaked := [clip for clip in result if clip in barred.get(clip.split, ())]:
        warnings.append(
            "The starting model was trained or chosen on the footage or the groups of held-out "
            f"clips, which flatters the scores: {first_few(leaked)}."
        )
    tested = {clip.label for clip in result if clip.split == "test"}
    if tested and (untested := sorted({clip.label for clip in result} - tested)):
        cause = "the given test split lacks them" if "test" in given else "too few groups or clips"
        warnings.append(f"Classes that are not tested ({cause}): {first_few(untested, 20)}.")
    return Split(result, kind, tuple(warnings))


def hold_out(
    clips: Sequence[Clip], count: int, *, seed: int, stratified: bool = True, by_group: bool = True
) -> tuple[list[Clip], list[Clip]]:
    """The clips kept and the `count` held out: exactly so many, unless clips are tied.

    If stratified, every class is among those kept. The clips' own splits are not read or changed.
    """
    strata = [clip.label if stratified else "" for clip in clips]
    sizes = Counter(strata)
    if not 0 <= count <= len(clips) - len(sizes):
        raise UserError(f"{count} of {len(clips)} clips cannot be held out: too few would be left.")
    units = tied_units(clips, by_group=by_group)
    parts = _deal(units, strata, [_quotas(sizes, count)] if count else [], seed)
    kept = [clip for clip, part in zip(clips, parts, strict=True) if not part]
    return kept, [clip for clip, part in zip(clips, parts, strict=True) if part]


def tied_units(clips: Sequence[Clip], *, by_group: bool = True) -> list[int]:
    """A number for each clip, shared by those that must stay together, whatever their order."""
    return _units(clips, _group if by_group else _nothing)


def split_counts(clips: Sequence[Clip]) -> pd.DataFrame:
    """How many clips each class (a row) has in each split that is in use (a column)."""
    frame = pd.DataFrame([(clip.label, clip.split) for clip in clips], columns=["label", "split"])
    counts = pd.crosstab(frame["label"], frame["split"])
    return counts[[split for split in (*SPLITS, "") if split in counts]]


def _group(clip: Clip) -> str:
    return clip.group


def _nothing(clip: Clip) -> str:
    return ""


def _units(clips: Sequence[Clip], key: _Key) -> list[int]:
    """Numbers the sets of clips that are linked by a shared key or by shared footage."""
    ties = DisjointSet(range(len(clips)))
    first_with_key: dict[str, int] = {}
    furthest: dict[str, int] = {}  # The clip that reaches furthest into each recording so far.
    order = sorted(range(len(clips)), key=lambda i: (clips[i].start_s, clips[i].name))
    for index in order:
        clip = clips[index]
        if key(clip):
            ties.merge(index, first_with_key.setdefault(key(clip), index))
        earlier = furthest.setdefault(picture := clip.recording + clip.crop, index)
        if clip.start_s < clips[earlier].stop_s:
            ties.merge(index, earlier)
        if clip.stop_s > clips[earlier].stop_s:
            furthest[picture] = index
    numbers = {root: n for n, root in enumerate(dict.fromkeys(ties[index] for index in order))}
    return [numbers[ties[index]] for index in range(len(clips))]


def _leaks(clips: Sequence[Clip]) -> list[str]:
    """Describes the footage and the groups that are in more than one split."""
    footage, groups = defaultdict(list), defaultdict(list)
    for unit, clip in zip(_units(clips, _nothing), clips, strict=True):
        footage[unit].append(clip)
        if clip.group:
            groups[clip.group].append(clip)
    leaks = []
    for what, sets, name in (("footage is", footage, str), ("groups are", groups, _group)):
        sides = ({clip.split: name(clip) for clip in tied} for tied in sets.values())
        if cases := sorted(
            " = ".join(f"{side[split]} in {split}" for split in SPLITS if split in side)
            for side in sides
            if len(side) > 1
        ):
            leaks.append(
                f"The same {what} on both sides of the given split, which flatters the scores: "
                f"{first_few(cases)}."
            )
    return leaks


def _barred(learnt: Sequence[Clip], clips: Sequence[Clip], by_group: bool) -> dict[str, set[Clip]]:
    """The clips that each held-out split must not have, since a starting model knows them."""

    def known(others: Sequence[Clip]) -> set[Clip]:
        groups = {other.group for other in others if by_group} - {""}
        return shares_footage(clips, others) | {clip for clip in clips if clip.group in groups}

    trained = [clip for clip in learnt if not clip.held_out]
    return {"validation": known(trained)} | dict.fromkeys(TESTED_SPLITS, known(learnt))


def _carve_around(
    learnt: Sequence[Clip],
    pool: Sequence[Clip],
    shares: dict[str, float],
    seed: int,
    by_group: bool,
) -> tuple[list[str], str, list[str]]:
    """Keeps clear of a starting model's groups if it can. Other farms' may have the same names."""
    with contextlib.suppress(UserError):
        return _carve(pool, shares, seed, by_group, _barred(learnt, pool, by_group))
    return _carve(pool, shares, seed, by_group, _barred(learnt, pool, by_group=False))


def _carve(
    pool: Sequence[Clip],
    shares: dict[str, float],
    seed: int,
    by_group: bool,
    barred: dict[str, set[Clip]],
) -> tuple[list[str], str, list[str]]:
    """Each clip's part, the unit that was held out, and warnings."""
    names = ["train", *shares]
    labels = [clip.label for clip in pool]
    left, quotas = Counter(labels), []
    for index, share in enumerate(shares.values(), 1):
        one_each = sum(size > 1 for size in left.values())
        count = max(round(share * len(pool)), one_each)
        quotas.append(_quotas(left, count, later_parts=len(shares) - index))
        left -= quotas[-1]

    def deal(key: _Key) -> list[str]:
        units = _units(pool, key)
        closed = {
            (unit, names.index(name))
            for unit, clip in zip(units, pool, strict=True)
            for name in shares
            if clip in barred[name]
        }
        return [names[part] for part in _deal(units, labels, quotas, seed, closed)]

    grouped = by_group and any(map(_group, pool))
    recordings = len({clip.recording for clip in pool})
    warnings = []
    if by_group and not grouped and recordings < len(set(_units(pool, _nothing))):
        parts = deal(lambda clip: clip.recording)
        classes_in = Counter(part for part, _ in set(zip(parts, labels, strict=True)))
        if all(classes_in[name] > 1 for name in names):
            return parts, "recordings", []
        warnings.append(
            f"There are too few recordings ({recordings}) to hold out whole ones, so events of one "
            "recording are on both sides of the split. Expect lower scores on new recordings."
        )
    parts = deal(_group if grouped else _nothing)
    if len(set(parts)) < len(names) and (known := barred["test"]):
        raise UserError(
            f"The starting model has seen {len(known)} of these {len(pool)} clips, and too "
            f"few others are left for {' and '.join(shares)}. Add clips, or set "
            f"{' and '.join(f'data.{name}_share=0' for name in shares)}."
        )
    if len(set(parts)) < len(names):
        raise _impossible(pool, names, grouped)
    return parts, "groups" if grouped else "clips", warnings


def _impossible(pool: Sequence[Clip], names: list[str], grouped: bool) -> UserError:
    units = len(set(tied_units(pool, by_group=grouped)))
    what = "groups" if grouped else "clips"
    cause = (
        f"each part needs one, and there are only {units} independent {what}"
        if units < len(names)
        else f"too few of the {units} independent {what} can leave training without taking "
        "the last of a class with them"
    )
    ways = [f"Add {what}", *(f"set data.{name}_share=0 to go without" for name in names[2:])]
    if grouped:
        ways.append("set data.split_by_group=False to split clips at random, which flatters scores")
    return UserError(
        f"The {what} cannot be split into {', '.join(names)}: {cause} (copies and overlapping "
        f"events count as one). {', or '.join(ways)}."
    )


def _quotas(sizes: Counter[str], count: int, later_parts: int = 0) -> Counter[str]:
    """Shares `count` among classes by largest remainder, with one each first as far as it goes.

    A class keeps a clip for training and, if it can, one for each later part.
    """
    classes = sorted(sizes)
    size = np.array([sizes[label] for label in classes])
    most = np.maximum(size > 1, size - 1 - later_parts)
    ideal = size * count / size.sum()
    quota = np.zeros_like(size)
    for _ in range(min(count, most.sum())):
        claim = ideal - quota + count * (quota == 0)
        quota[np.where(quota < most, claim, -np.inf).argmax()] += 1
    return Counter(dict(zip(classes, quota.tolist(), strict=True)))


def _deal(
    units: Sequence[int],
    labels: Sequence[str],
    quotas: Sequence[Counter[str]],
    seed: int,
    closed: Container[tuple[int, int]] = (),  # Units, each with a part that it may not enter.
) -> list[int]:
    """Each clip's part: 0 for training, then one for each quota, met as nearly as units allow.

    From everything in training, units move in a random order while that lowers the cost; the best
    of several orders wins. scikit-learn's splitters cannot keep every class in training.
    """
    sizes = Counter(labels)
    # A unit counts towards its classes and towards None, the part's total.
    contents: list[Counter[str | None]] = [Counter() for _ in set(units)]
    for unit, label in sorted(zip(units, labels, strict=True)):
        contents[unit].update((label, None))
    parts = range(len(quotas) + 1)
    # Whole ranks apart: an empty part, then a class lacking (in test first), then wrong sizes.
    lacking = len(parts) * len(labels)
    empty = lacking * len(parts) ** 2 * len(sizes)

    def cost(part: int, label: str | None, held: int) -> float:
        if part == 0:
            return 0 if held else math.inf
        if label is None:
            return 0 if held else empty
        quota = quotas[part - 1][label]
        penalty = lacking * (len(parts) - part) if quota and not held else 0
        return penalty + (held - quota) ** 2 / sizes[label]

    def search(order: list[int]) -> tuple[float, list[int]]:
        place = [0] * len(contents)
        held: list[Counter[str | None]] = [Counter() for _ in parts]
        held[0].update([*labels, *[None] * len(labels)])

        def change(part: int, unit: int, sign: int) -> float:
            if (unit, part) in closed:
                return math.inf
            now = held[part]
            return sum(
                cost(part, label, now[label] + sign * n) - cost(part, label, now[label])
                for label, n in contents[unit].items()
            )

        moved = bool(quotas)
        while moved:
            moved = False
            for unit in order:
                source = place[unit]
                arrival, target = min((change(p, unit, +1), p) for p in parts if p != source)
                if arrival + change(source, unit, -1) < -1e-6:
                    held[source].subtract(contents[unit])
                    held[target].update(contents[unit])
                    place[unit], moved = target, True
        columns = [*sorted(sizes), None]
        return sum(cost(p, label, held[p][label]) for p in parts for label in columns), place

    # Few large units need many orders; many small ones fit at the first.
    orders = min(64, 1 + 5000 // sum(map(len, contents)))
    random = np.random.default_rng(seed)
    attempts = (search(random.permutation(len(contents)).tolist()) for _ in range(orders))
    _, place = min(attempts, key=lambda attempt: attempt[0])
    return [place[unit] for unit in units]
