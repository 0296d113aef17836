import hashlib
import math
import os
from dataclasses import replace

import pytest

from pigjax.data.clips import Clip, class_names, duplicates, with_digests
from pigjax.errors import UserError
from tests.reading import list_clips


def folder_of(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name, encoding="utf-8")
    return root


def table_of(root, text):
    (root / "clips.csv").write_text(text, encoding="utf-8")
    return root / "clips.csv"


def test_class_folders_without_the_clutter(tmp_path):
    clutter = [".DS_Store", "lying/._a.avi", "lying/Thumbs.db", "lying/notes.txt", "clips.csv"]
    hidden = ["__MACOSX/lying/a.avi", ".trash/a.avi"]
    videos = ["loose.mp4", "lying/day 1/b.MP4", "test/c.mp4", "猪舍 3/Süd é.avi"]
    clips = list_clips(folder_of(tmp_path, *clutter, *hidden, *videos))
    assert [clip.name for clip in clips] == videos
    assert [clip.label for clip in clips] == ["", "lying", "test", "猪舍 3"]
    assert all(clip.path == tmp_path / clip.name and not clip.split for clip in clips)


def test_one_video_by_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(folder_of(tmp_path, "a.mp4"))
    video = tmp_path / "a.mp4"
    assert list_clips(video.relative_to(tmp_path)) == [Clip(video, "a.mp4", "")]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    folder_of(tmp_path, "data/lying/a.mp4", "elsewhere/b.mp4")
    (tmp_path / "data/feeding").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/lying/again").symlink_to(tmp_path / "data")
    assert [clip.name for clip in list_clips(tmp_path / "data")] == ["feeding/b.mp4", "lying/a.mp4"]


def test_split_folders_take_the_training_spelling(tmp_path):
    expected = {
        "New Pen/LYING/a.mp4": ("lying", "new_pen"),
        "Test/Lying/a.mp4": ("lying", "test"),
        "Test/Lying/b.mp4": ("lying", "test"),
        "feeding/a.mp4": ("feeding", ""),
        "train/lying/a.mp4": ("lying", "train"),
        "val/loose.mp4": ("", "validation"),
    }
    clips = list_clips(folder_of(tmp_path, *expected))
    assert {clip.name: (clip.label, clip.split) for clip in clips} == expected


def test_clip_table(tmp_path):
    text = (
        "path,label,start_s,stop_s,group,split\n"
        ".\\day 1\\a.mp4,Wühlen,0:00:01.5,4,Pen 1,VAL\n"
        "b.mp4, wu\u0308hlen.,,,pen  1,\n"
        "../c.mp4,Wühlen,0,2,Pen 1,train\n"
    )
    assert list_clips(table_of(tmp_path, text)) == [
        Clip(tmp_path / "day 1/a.mp4", "day 1/a.mp4", "Wühlen", 1.5, 4, "Pen 1", "validation"),
        Clip(tmp_path / "b.mp4", "b.mp4", "Wühlen", 0, math.inf, "Pen 1"),
        Clip(tmp_path / "../c.mp4", "../c.mp4", "Wühlen", 0, 2, "Pen 1", "train"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n", "lists no clips"),
        ("path,label\na,", "row 2: the label is empty"),
        ("path,label\n,b", "row 2: the path is empty"),
        ("path,label,start_s\na,b,1", "only one of the columns"),
        ("path,label,start_s,stop_s\na,b,1,", "row 2: give both"),
        ("path,label,start_s,stop_s\na,b,2,2", "row 2: stop_s .* not after"),
        ("path,label,start_s,stop_s\na,b,-1,2", "row 2: start_s is negative"),
        ("path,label,split\na,b,later", "row 2: the split 'later'"),
        ("path,label,group\na,b,1\nc,d,", "row 3: the group is empty"),
    ],
)
def test_mistakes_in_a_table(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        list_clips(table_of(tmp_path, text))


def test_sources_without_clips(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        list_clips(tmp_path / "absent")
    with pytest.raises(UserError, match="holds no videos"):
        list_clips(folder_of(tmp_path, "lying/notes.txt"))


def test_class_names(tmp_path):
    folder_of(tmp_path, "train/lying/a.mp4", "train/feeding/a.mp4", "test/Lying/a.mp4")
    assert class_names(list_clips(tmp_path)) == ["feeding", "lying"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.mp4", "b/1.mp4", "loose.mp4"], "No class is given for loose.mp4. Put each"),
        (["a/1.mp4"], "at least two classes"),
        (["a/1.mp4", "b/1.mp4", "test/c/1.mp4"], "Unknown class.*'c'.*are: a, b"),
    ],
)
def test_classes_that_cannot_be_trained(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        class_names(list_clips(folder_of(tmp_path, *names)))


def test_duplicates_share_content_and_span(tmp_path):
    contents = {"a": b"x", "copy": b"x", "other": b"y", "empty": b"", "void": b""}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    clips = [Clip(tmp_path / name, name, "lying") for name in (*contents, "absent", "absent")]
    clips = with_digests([*clips, replace(clips[0], stop_s=1)], None)
    assert duplicates(clips) == [clips[:2]]
    assert [clip.name for clip in clips if not clip.digest] == ["empty", "void", "absent", "absent"]


def test_a_file_is_hashed_again_only_when_it_changes(tmp_path, monkeypatch):
    hashed, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *a: hashed.append(a) or file_digest(*a))
    clips = list_clips(folder_of(tmp_path, "a.mp4")) * 2
    first = with_digests(clips, tmp_path / "cache")
    assert with_digests(clips, tmp_path / "cache") == first
    assert len(hashed) == 1
    clips[0].path.write_text("b.mp4")
    os.utime(clips[0].path, (0, 0))  # The clock may not have ticked since the first write.
    assert with_digests(clips, tmp_path / "cache") != first
