"""The TFDS builders, and the batches and views that are read from them."""

import contextlib
import dataclasses
import itertools
import shutil
import socket
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import tensorflow_datasets as tfds

from pigjax import settings
from pigjax.commands.train import load_config
from pigjax.data import builder, synthetic
from pigjax.data.batches import training_batches
from pigjax.data.clips import SPLITS, Clip
from pigjax.data.preprocessing import Preprocessing
from pigjax.data.sources import list_clips
from pigjax.errors import UserError
from pigjax.formats import jpeg
from pigjax.formats.video import read_clip
from pigjax.inference.views import evenly_spaced_views
from pigjax.workflows import open_dataset
from tests.runs import coloured_classes, coloured_clip, tiny_config
from tests.videos import indices, make_video, painted

SQUARE_48 = Preprocessing(32, 12.5, 48, 40, [0.45] * 3, [0.225] * 3)


def prepared(data, chosen=()):
    dataset = open_dataset(tiny_config(data, chosen))
    dataset.prepare()
    return dataset


def painted_record(frames, width=48, label=0):
    return {"frames": [jpeg.encode(painted(n, 48, width)) for n in range(frames)], "label": label}


def batches(records, count, seed, first=0):
    with training_batches(
        records, SQUARE_48, 2, range(first, first + count), seed=seed, place=jax.device_put
    ) as stream:
        return jax.device_get(list(stream))


def test_it_is_a_real_tfds_dataset_that_needs_no_tensorflow(colours):
    dataset = prepared(colours)
    reopened = tfds.builder_from_directory(dataset.data_dir)
    assert reopened.info.features["label"].names == ["blue", "green", "red"]
    counts = {name: split.num_examples for name, split in reopened.info.splits.items()}
    assert counts == {"train": 15, "validation": 4, "test": 5}
    for record, clip in zip(reopened.as_data_source("test"), dataset.clips("test"), strict=True):
        assert (record["path"].decode(), dataset.classes[record["label"]]) == (
            clip.name,
            clip.label,
        )
        assert min(jpeg.decode(record["frames"][0]).shape[:2]) == 35
    assert "tensorflow" not in sys.modules


def test_preparation_asks_no_server(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "gcs_listdir", asked.append)
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: asked.append(arguments))
    assert prepared(coloured_classes(tmp_path, 3)).clips("train")
    assert not asked


def test_events_are_cut_from_long_videos_by_time(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "SHARD_BYTES", 10_000)
    make_video(tmp_path / "day.mp4", 500)
    rows = [f"day.mp4,{'ab'[n % 2]},{2 * n},{2 * n + 0.8}" for n in range(10)]
    (tmp_path / "events.csv").write_text("\n".join(["path,label,start_s,stop_s", *rows]))
    dataset = prepared(tmp_path / "events.csv", {"data.crop_size": 44})
    assert dataset.info.splits["train"].num_shards > 1
    for split in ("train", "validation", "test"):
        for record, clip in zip(dataset.records(split), dataset.clips(split), strict=True):
            first = round(clip.start_s * 25)
            assert indices(map(jpeg.decode, record["frames"])) == list(range(first, first + 20, 4))


@pytest.mark.parametrize(
    "change",
    [
        lambda data: coloured_clip(data / "red/new.mp4", "red", 99),
        lambda data: coloured_clip(data / "red/0.mp4", "red", 99),
        lambda data: (data / "red/0.mp4").rename(data / "blue/9.mp4"),
    ],
    ids=["added", "changed", "relabelled"],
)
def test_a_change_to_the_clips_rebuilds_the_dataset(change, colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    before = prepared(data)
    assert before.data_dir == prepared(colours).data_dir
    change(data)
    after = prepared(data)
    assert after.data_dir != before.data_dir
    stored = [r["path"].decode() for split in after.info.splits for r in after.records(split)]
    assert sorted(stored) == [clip.name for clip in list_clips(data)]


def test_a_failed_preparation_leaves_no_dataset(tmp_path, monkeypatch):
    dataset = open_dataset(tiny_config(coloured_classes(tmp_path, 4)))
    with monkeypatch.context() as patch, contextlib.suppress(ZeroDivisionError):
        patch.setattr(dataset, "_examples", lambda shard: 1 / 0)
        dataset.prepare()
    assert not dataset.is_prepared()
    assert len(prepared(tmp_path).records("train")) == len(prepared(tmp_path).clips("train")) > 0


def test_a_class_with_no_readable_clip_is_an_error(tmp_path):
    for path in (coloured_classes(tmp_path, 3) / "red").iterdir():
        path.write_bytes(b"")
    with pytest.raises(UserError, match=r"class 'red'.*red/0.mp4: the file is empty"):
        prepared(tmp_path)


def test_a_rate_that_the_user_sets_is_used_and_recorded(colours):
    stated, slower = prepared(colours), prepared(colours, {"data.fps": 6.25})
    number = int(slower.clips("train")[0].path.stem)
    assert len(slower.records("train")[0]["frames"]) == 10 + 5 * number
    assert (stated.summary()["fps"], slower.summary()["fps"]) == (None, 6.25)


@pytest.mark.slow
def test_a_split_can_pass_1000_mib(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(25, 720, 960, 3), dtype=np.uint8)
    make_video(tmp_path / "noise.avi", list(noise), codec="rawvideo")
    rows = [f"noise.avi,{'ab'[n % 2]},{n / 10000},1,train" for n in range(90)]
    (tmp_path / "events.csv").write_text("\n".join(["path,label,start_s,stop_s,split", *rows]))
    chosen = {"data.crop_size": 672, "data.frame_rate": 25, "cache_dir": tmp_path / "cache"}
    chosen |= {"data.test_share": 0, "data.validation_share": 0}
    dataset = prepared(tmp_path / "events.csv", chosen)
    assert dataset.info.splits["train"].num_bytes > 1000 << 20
    assert jpeg.decode(dataset.records("train")[89]["frames"][-1]).shape == (720, 960, 3)
    shutil.rmtree(tmp_path / "cache")


def paper_copy(monkeypatch, name, counts, chosen=()):
    """Splits a paper's dataset from its listing alone."""
    clips = [
        Clip(Path(f"{split}/{label}/{n}.avi"), f"{split}/{label}/{n}", label, split=split)
        for (split, label), count in counts.items()
        for n in range(count)
    ]
    monkeypatch.setattr(builder, "list_clips", lambda source: clips)
    dataset = open_dataset(tiny_config("copy", {"data.dataset": name, **dict(chosen)}))
    assert dataset.info.citation.startswith("@article")
    return {split: {c.name for c in dataset.split.clips if c.split == split} for split in SPLITS}


def test_pbvd5_has_the_papers_partitions(monkeypatch):
    counts = {("", label.title()): 200 for label in synthetic.CLASSES["pmbscn"]}
    counts |= {("new_pen", "Scratching"): 40, ("new_pen", "Motoring"): 41, ("new_pen", "Lying"): 42}
    a, c = (paper_copy(monkeypatch, "pbvd5", counts, {"data.partition": p}) for p in "ac")
    assert [len(a[split]) for split in SPLITS] == [632, 157, 211, 123]
    assert [len(c[split]) for split in SPLITS] == [529, 130, 130, 123]
    assert c["train"] | c["validation"] | c["test"] == a["train"] | a["validation"]


def test_farm6_has_the_papers_test_share_and_classes(monkeypatch):
    sizes = zip(synthetic.CLASSES["tsml"], (597, 607, 605, 602, 601, 594), strict=True)
    counts = {("", label): size for label, size in sizes}
    split = paper_copy(
        monkeypatch,
        "farm6",
        counts,
        {"data.test_share": load_config("tsml", "", []).data.test_share},
    )
    assert (len(split["train"] | split["validation"]), len(split["test"])) == (2886, 720)
    with pytest.raises(UserError, match="not a copy of pbvd5"):
        paper_copy(monkeypatch, "pbvd5", counts)


@pytest.mark.parametrize("length", [1, 10, 31])
def test_a_short_clip_holds_its_last_frame_in_training_and_testing(length):
    record, expected = painted_record(length), [*range(length), *[length - 1] * (32 - length)]
    assert indices(batches([record], 1, seed=0)[0].views[0]) == expected
    views = evenly_spaced_views(record, SQUARE_48, 10, 3)
    assert [indices(view) for view in views.distinct] == [expected]
    assert views.order == [0] * 30


@pytest.mark.parametrize("frames", [1, 10, 63])
def test_short_videos_are_used(frames, tmp_path):
    clip = read_clip(make_video(tmp_path / "clip.mp4", frames), rate=12.5, short_side=48)
    [view] = evenly_spaced_views(
        {"frames": list(map(jpeg.encode, clip))}, SQUARE_48, 10, 1
    ).distinct
    assert indices(view) == [min(n, (frames - 1) // 2 * 2) for n in range(0, 64, 2)]


def test_the_30_views_span_the_clip_in_time_and_space():
    frames = painted_record(50, width=64)["frames"]
    views = evenly_spaced_views({"frames": frames}, SQUARE_48, 10, 3)
    assert views.order == list(range(30))
    for view, (start, left) in zip(
        views.distinct, itertools.product(range(0, 19, 2), (0, 8, 16)), strict=True
    ):
        expected = [jpeg.decode(frame)[:, left : left + 48] for frame in frames[start : start + 32]]
        np.testing.assert_array_equal(view, expected)


def test_batches_show_each_clip_once_a_pass_and_resume_exactly():
    records = [painted_record(36, label=label) for label in range(6)]
    stream = batches(records, 30, seed=1)
    passes = np.concatenate([batch.labels for batch in stream]).reshape(10, 6)
    assert (np.sort(passes) == range(6)).all()
    assert len(np.unique(passes, axis=0)) > 5
    assert {indices(view)[0] for batch in stream for view in batch.views} == set(range(5))
    np.testing.assert_equal(batches(records, 3, seed=1, first=27), stream[27:])
    assert not np.array_equal(batches(records, 1, seed=2)[0].views, stream[0].views)


def test_crop_and_flip_vary_between_clips_but_not_within_one():
    rows, columns = np.mgrid[:48, :48]
    frame = np.stack([rows, columns, rows], axis=-1).astype(np.uint8)
    crops = np.array(SQUARE_48.augment(np.tile(frame, (200, 3, 1, 1, 1)), np.arange(200)))
    assert crops.shape == (200, 3, 40, 40, 3)
    assert (crops == crops[:, :1]).all()
    tops, first, last = crops[:, 0, 0, 0, 0], crops[:, 0, 0, 0, 1], crops[:, 0, 0, -1, 1]
    assert set(tops) == set(np.minimum(first, last)) == set(range(9))
    assert 70 < (first > last).sum() < 130


def test_test_views_are_whole_or_cropped_at_the_centre():
    views = np.random.default_rng(0).integers(256, size=(2, 3, 48, 48, 3), dtype=np.uint8)
    assert SQUARE_48.for_test(views) is views
    cropped = dataclasses.replace(SQUARE_48, crop_at_test=True).for_test(views)
    np.testing.assert_array_equal(cropped, views[:, :, 4:44, 4:44])


def test_the_short_side_follows_the_crop():
    sizes = [settings.preprocessing(tiny_config("", {"data.crop_size": n})) for n in (112, 224)]
    assert [size.short_side for size in sizes] == [120, 240]


def test_synthetic_clips_are_seeded_and_only_some_move(tmp_path):
    classes = sorted({*synthetic.CLASSES["pmbscn"], *synthetic.CLASSES["tsml"]})

    def generated(name, seed):
        table = synthetic.generate(tmp_path / name, classes, pens=1, repeats=1, seed=seed)
        return {c.label: read_clip(c.path, rate=12.5, short_side=72) for c in list_clips(table)}

    clips = generated("first", 0)
    np.testing.assert_equal(generated("again", 0), clips)
    assert not np.array_equal(generated("other", 1)["lying"][0], clips["lying"][0])
    moving = {label for label, clip in clips.items() if np.ptp(clip, axis=0).max() > 30}
    assert moving == set(classes) - {"lying"}


def test_a_folder_that_may_be_misread_gets_a_warning(tmp_path):
    for pen in ("pen1", "pen2"):
        coloured_classes(tmp_path / pen, 2)
    (tmp_path / "clips.csv").write_text("path,label,group\npen1/red/0.mp4,red,pen1\n")
    table, layout = open_dataset(tiny_config(tmp_path)).warnings
    assert table.startswith("clips.csv is not read")
    assert layout.startswith("The classes are pen1, pen2, and each holds the folders blue")
    assert not open_dataset(tiny_config(tmp_path / "pen1", {"data.validation_share": 0})).warnings


def test_a_misnamed_split_folder_never_becomes_a_class(tmp_path):
    for split in ("train", "test_set"):
        coloured_classes(tmp_path / split, 1)
    with pytest.raises(
        UserError, match="test_set holds class folders, but is not named as a split"
    ):
        list_clips(tmp_path)


def test_a_clip_without_a_split_follows_its_group(colours, tmp_path):
    rows = [f"{c.path},{c.label},{c.path.stem}," for c in list_clips(colours)]
    rows[0] += "test"
    (tmp_path / "clips.csv").write_text("\n".join(["path,label,group,split", *rows]))
    dataset = open_dataset(tiny_config(tmp_path / "clips.csv"))
    assert [clip.group for clip in dataset.split.clips if clip.split == "test"] == ["0"] * 3
