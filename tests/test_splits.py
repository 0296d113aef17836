import itertools
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from pigjax.data.clips import Clip
from pigjax.data.splits import assign_splits, hold_out, split_counts, tied_units
from pigjax.errors import UserError
from tests.reading import list_clips

PARTS = {"train", "validation", "test"}


def clip(name, label, **fields):
    return Clip(Path("/data", name), name, label, **fields)


def clips_of(sizes, **fields):
    tag = "".join(fields.values())
    return [clip(f"{tag}{c}{i}", c, **fields) for c, size in sizes.items() for i in range(size)]


def events_of(recordings):
    return [
        clip(f"day{day}", "ab"[i % 2], start_s=i, stop_s=i + 1)
        for day in range(recordings)
        for i in range(20)
    ]


def split(clips, **settings):
    return assign_splits(
        clips, **{"test_share": 0.2, "validation_share": 0.1, "seed": 0} | settings
    )


def counts(clips):
    table = split_counts(clips)
    return dict(zip(table.index, table.to_numpy().tolist(), strict=True))


def straddles(clips, field):
    values = {getattr(clip, field) for clip in clips}
    return len({(getattr(clip, field), clip.split) for clip in clips}) > len(values)


def test_stratified_and_seeded():
    clips = clips_of({"a": 60, "b": 40})
    result = split(clips)
    assert counts(result.clips) == {"a": [42, 6, 12], "b": [28, 4, 8]}
    assert (result.kind, result.warnings) == ("clips held out at random", ())
    assert result == split(clips) != split(clips, seed=1)
    assert counts(split(clips, validation_share=0).clips) == {"a": [48, 12], "b": [32, 8]}


def test_rare_classes_go_to_training_then_test_then_validation():
    result = split(clips_of({"a": 150, "b": 3, "c": 2, "d": 1}))
    assert [counts(result.clips)[label] for label in "bcd"] == [[1, 1, 1], [1, 0, 1], [1, 0, 0]]
    assert result.warnings == ("Classes that are not tested (too few groups or clips): d.",)


def test_a_class_in_one_group_stays_in_training():
    clips = [c for group in "12345" for c in clips_of({"a": 4, "b": 4}, group=group)]
    result = split(clips + clips_of({"rare": 5}, group="3"))
    assert result.kind == "whole groups held out"
    assert not straddles(result.clips, "group")
    assert counts(result.clips)["rare"] == [5, 0, 0]
    assert "rare" in result.warnings[0]


@pytest.mark.parametrize(
    ("groups", "cause"), [(["ab", "ab"], "only 2 independent groups"), ("abc", "last of a class")]
)
def test_an_impossible_split_names_the_way_out(groups, cause):
    clips = [
        c for i, labels in enumerate(groups) for c in clips_of(Counter(labels * 9), group=str(i))
    ]
    with pytest.raises(UserError, match=f"{cause}.*data.validation_share=0.*data.split_by_group"):
        split(clips)
    assert {clip.split for clip in split(clips, by_group=False).clips} == PARTS


@pytest.mark.parametrize("share", [-0.1, 0.9, 20, float("nan")])
def test_shares_must_leave_training_clips(share):
    with pytest.raises(UserError, match=r"data\.test_share"):
        split(clips_of({"a": 9, "b": 9}), test_share=share)


def test_events_are_grouped_by_recording_if_there_are_enough():
    many, few = split(events_of(6)), split(events_of(2))
    assert (many.kind, many.warnings) == ("whole recordings held out", ())
    assert not straddles(many.clips, "name")
    assert few.kind == "clips held out at random"
    assert "too few recordings (2)" in few.warnings[0]


def test_overlaps_tie_events_and_copies_tie_groups():
    spans = [(0, 10), (1, 2), (9, 11), (11, 12)]
    assert tied_units([clip("a", "x", start_s=a, stop_s=b) for a, b in spans]) == [0, 0, 0, 1]
    clips = [
        clip(name, "x", group=group, digest=digest)
        for name, group, digest in ("a1p", "b1q", "c2q", "d2r", "e3s")
    ]
    assert tied_units(clips) == [0, 0, 0, 0, 1]
    assert tied_units(clips, by_group=False) == [0, 1, 1, 2, 3]


def test_given_splits_are_kept_and_the_missing_one_is_carved():
    held = clips_of({"a": 3, "b": 3}, split="test") + clips_of({"a": 2}, split="new_pen")
    result = split(held + clips_of({"a": 10}, split="train") + clips_of({"b": 10}))
    assert result.clips[: len(held)] == held
    assert counts(result.clips) == {"a": [9, 1, 3, 2], "b": [9, 1, 3, 0]}
    assert result.kind == "test given in the data; for validation, clips held out at random"
    assert split(result.clips, seed=1) == replace(result, kind="given in the data")
    with pytest.raises(UserError, match="No clips are left for training"):
        split(held)


def test_leaks_in_a_given_split_are_reported():
    clips = [
        clip("a", "x", digest="same", group="1", split="train"),
        clip("b", "x", digest="same", group="2", split="test"),
        clip("c", "x", digest="other", group="1", split="validation"),
    ]
    result = split(clips)
    assert result.clips == clips
    assert "a in train = b in test" in result.warnings[0]
    assert "1 in train = 1 in validation" in result.warnings[1]


def test_the_partitions_of_the_paper():
    rest, test = hold_out(clips_of(dict.fromkeys("abcde", 200)), 211, seed=0, stratified=False)
    train, validation = hold_out(rest, 157, seed=0)
    assert [len(part) for part in (train, validation, test)] == [632, 157, 211]
    held = Counter(clip.label for clip in validation)
    for label, size in Counter(clip.label for clip in rest).items():
        assert abs(held[label] - size * 157 / 789) < 1
    assert hold_out(test, 0, seed=0) == (test, [])
    with pytest.raises(UserError, match="cannot be held out"):
        hold_out(test, 211, seed=0)


@pytest.mark.parametrize("seed", range(30))
def test_properties_of_random_data(seed):
    rng = random.Random(seed)
    groups = rng.choice([0, 12, 30])
    clips = [
        clip(
            f"{i}.mp4",
            rng.choices("abcd", [20, 10, 3, 1])[0],
            start_s=(start := rng.randrange(6)),
            stop_s=start + 2,
            group=str(rng.randrange(groups)) if groups else "",
            digest=str(rng.randrange(200)),
        )
        for i in range(rng.randrange(30, 60))
    ]
    result = split(clips, seed=seed).clips
    assert [replace(clip, split="") for clip in result] == clips
    assert {clip.split for clip in result} == PARTS
    assert {c.label for c in result if c.split == "train"} == {c.label for c in clips}
    assert not (groups and straddles(result, "group"))
    for a, b in itertools.combinations(result, 2):
        if a.digest == b.digest and a.start_s < b.stop_s and b.start_s < a.stop_s:
            assert a.split == b.split

    moved = [replace(c, path=Path("/other", c.name)) for c in rng.sample(clips, len(clips))]
    again = split(moved, seed=seed).clips
    assert {c.name: c.split for c in again} == {c.name: c.split for c in result}


@pytest.mark.slow
@pytest.mark.parametrize("table", ["overhead/events.csv", "fights/clips.csv"])
def test_real_tables(real_data, table):
    result = split(list_clips(real_data / table), validation_share=0.15)
    sizes = split_counts(result.clips)
    assert (sizes > 0).all(axis=None)
    assert sizes["train"].sum() > len(result.clips) / 2
    assert not straddles(result.clips, "group")
