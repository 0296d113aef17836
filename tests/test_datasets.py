"""The TFDS builders, and the batches and views that are read from them."""

import contextlib
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pigjax import settings
from pigjax.commands.flags import load_config
from pigjax.data import builder, spool, synthetic
from pigjax.data.clips import SPLITS, Clip
from pigjax.data.records import Lazy
from pigjax.errors import UserError
from pigjax.formats import jpeg
from pigjax.formats.video import read_clip
from pigjax.workflows import open_dataset
from tests.reading import list_clips
from tests.runs import coloured_classes, coloured_clip, frozen_config, tiny_config
from tests.videos import indices, make_video, spoil


def prepared(data, chosen=()):
    dataset = open_dataset(tiny_config(data, chosen))
    dataset.prepare()
    return dataset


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
    stored = [
        r["path"].decode() for split in after.info.splits for r in after.as_data_source(split)
    ]
    assert sorted(stored) == [clip.name for clip in list_clips(data)]


@pytest.fixture
def decoded(monkeypatch):
    """The names of the clips that preparation decodes."""
    names, decode = [], spool.decode_clips

    def noting(clips, *rest):
        names.extend(clip.name for clip in clips)
        return decode(clips, *rest)

    monkeypatch.setattr(spool, "decode_clips", noting)
    return names


def contents(dataset):
    return dataset.summary(), {
        split: [(r["label"], list(r["frames"]), list(r["flow"])) for r in dataset.records(split)]
        for split in SPLITS
    }


def test_a_new_dataset_decodes_only_what_no_earlier_one_holds(tmp_path, decoded, monkeypatch):
    def prepared_in(cache, chosen=()):
        dataset = open_dataset(frozen_config(data, {"cache_dir": tmp_path / cache, **dict(chosen)}))
        dataset.prepare()
        return dataset

    data, asked = coloured_classes(tmp_path / "data", 3), []
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: asked.append(arguments))
    spoil(make_video(data / "red/hurt.ts", 100, options={"g": "10"}), 1, 2.5)
    first = prepared_in("cache")
    (data / "red/0.mp4").rename(data / "blue/9.mp4")
    shutil.copy(data / "red/1.mp4", data / "red/copy.mp4")
    coloured_clip(data / "red/2.mp4", "red", 99)
    decoded.clear()
    second = prepared_in("cache")
    assert (decoded, asked) == (["red/2.mp4"], [])
    assert second.faults.damaged
    assert contents(second) == contents(prepared_in("empty"))

    for dataset, pattern in ((first, "metadata.json"), (second, "*array_record*")):
        for file in Path(dataset.data_dir).glob(pattern):
            file.write_bytes(file.read_bytes()[:50])
    chosen = {"data.split_seed": 1}
    assert contents(prepared_in("cache", chosen)) == contents(prepared_in("empty", chosen))


def test_a_stopped_preparation_keeps_its_decoded_clips(tmp_path, decoded, monkeypatch):
    data, chosen = coloured_classes(tmp_path / "data", 3), {"cache_dir": tmp_path / "cache"}
    dataset = open_dataset(tiny_config(data, chosen))
    monkeypatch.setattr(dataset, "_shards", lambda indices: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dataset.prepare()
    assert len(prepared(data, chosen).split.clips) == len(decoded) == 9
    assert not list(tmp_path.rglob("*.spool"))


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


def test_a_window_of_a_long_clip_reads_only_its_own_piece(tmp_path, monkeypatch):
    make_video(tmp_path / "day.mp4", 500)
    rows = ["day.mp4,a,0,12,train", "day.mp4,b,12,13,train", "day.mp4,b,13,18.12,train"]
    (tmp_path / "events.csv").write_text("\n".join(["path,label,start_s,stop_s,split", *rows]))
    chosen = {"data.crop_size": 44, "data.frame_rate": 25, "data.test_share": 0}
    dataset = prepared(tmp_path / "events.csv", chosen | {"data.validation_share": 0})
    pieces, read = list(dataset.as_data_source("train")), []
    assert [(p["piece"], len(p["frames"])) for p in pieces] == [
        (0, 128),
        (1, 128),
        (2, 44),
        (0, 25),
        (0, 128),
    ]
    counted = Lazy(len(pieces), lambda n: read.append(n) or pieces[n])
    monkeypatch.setattr(dataset, "as_data_source", lambda split: counted)
    records = dataset.records("train")
    assert [(len(r["frames"]), r["label"]) for r in records] == [(300, 0), (25, 1), (128, 1)]
    assert indices(map(jpeg.decode, records[0]["frames"][250:282])) == list(range(250, 282))
    assert indices(map(jpeg.decode, records[2]["frames"])) == list(range(325, 453))
    assert read == [1, 2, 4]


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
    monkeypatch.setattr(builder, "read_source", lambda source, reading: (clips, []))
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
