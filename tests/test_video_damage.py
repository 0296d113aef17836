"""Damaged, unreadable and oddly named files."""

import math
import pickle
import wave

import cv2
import numpy as np
import pytest

from pigjax.errors import UserError
from pigjax.formats import jpeg
from pigjax.formats.video import (
    VideoError,
    probe,
    write_video,
)
from tests.reading import SECOND_GOPS, near, overwrite, sample, shown
from tests.videos import byte_at, cut_off, make_video, painted, spoil


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4")],
)
def test_junk_is_reported_and_the_rest_keeps_its_time(tmp_path, name, codec):
    options = {"g": "25", "sc_threshold": "0" if codec == "libx264" else "1000000000", "bf": "0"}
    muxer = {"cluster_size_limit": "1"} if name == "a.mkv" else None  # It resumes at a cluster.
    path = make_video(tmp_path / name, 500, codec=codec, options=options, muxer_options=muxer)
    info = probe(spoil(path, 5, 5.96))
    assert info.duration_s == 20
    assert info.frames >= 473
    assert info.lost == near([(5, 6)], 0.1)
    inside, across, after = sample(path, [(5.2, 5.8), (4, 7), (12, 13)])
    assert "is lost" in inside.cause
    assert (len(across.frames), across.lost) == (75, info.lost)
    assert len(set(across.frames[25:49])) == 1
    assert (after.frames, after.lost) == (list(range(300, 325)), ())


@pytest.mark.parametrize("fps", [None, 25])
@pytest.mark.parametrize("span", [(0, 1), (1.8, 2), (3, 3.96)])
def test_junk_at_either_end_or_over_a_few_frames(tmp_path, span, fps):
    path = make_video(tmp_path / "a.mp4", 100, options=SECOND_GOPS | {"bf": "0"})
    assert probe(spoil(path, *span), fps=fps).lost == near([span])
    assert shown(path, start_s=2, stop_s=3, fps=fps) == list(range(50, 75))


def test_junk_up_to_the_end(tmp_path):
    path = make_video(tmp_path / "a.mp4", 100, options={"bf": "0"})
    data, start = path.read_bytes(), byte_at(path, 3)
    overwrite(path, data[:8], start, b"\xaa" * (data.rindex(b"moov") - 4 - start))
    assert (probe(path).duration_s, probe(path).lost) == (3, near([(3, 4)]))


def test_a_recording_that_begins_between_keyframes_has_lost_nothing(tmp_path):
    path = make_video(tmp_path / "a.ts", 100, options=SECOND_GOPS)
    path.write_bytes(path.read_bytes()[byte_at(path, 0.4) :])
    assert probe(path).lost == ()
    assert shown(path) == list(range(25, 100))


def test_a_long_gap_is_lost(tmp_path):
    path = make_video(tmp_path / "a.mkv", 50, times=[*np.arange(25) / 25, *9 + np.arange(25) / 25])
    assert probe(path).lost == ((1, 9),)
    before, after = sample(path, [(0.92, 1.08), (8.92, 9.08)])
    assert (before.frames, before.lost) == ([23, 24, 24, 24], ((1, 1.08),))
    assert (after.frames, after.lost) == ([25, 25, 25, 26], ((8.92, 9),))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"muxer_options": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.flv", {}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_cut_off_tail_is_reported(tmp_path, name, settings):
    path = cut_off(make_video(tmp_path / name, 100, options={"bf": "0"}, **settings), 2)
    info = probe(path)
    assert (info.frames, info.duration_s, info.lost) == (50, 2, near([(2, 4)], 0.05))
    [whole] = sample(path, [(0, math.inf)])
    assert (whole.frames, whole.lost) == (list(range(50)), info.lost)


def write_sound(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1600))


def write_playlist(path, text):
    make_video(path.with_name("piece.ts"))
    path.write_text(text)


HLS = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\npiece.ts\n#EXT-X-ENDLIST\n"
CONCAT = "ffconcat version 1.0\nfile piece.ts\n"


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.mp4", lambda path: None, "no such file"),
        ("a.mp4", lambda path: path.mkdir(), "not a file"),
        ("a.mp4", lambda path: path.touch(), "the file is empty"),
        ("a.avi", write_sound, "it holds no video stream"),
        ("a.mp4", lambda path: cut_off(make_video(path), 0.5), "MP4 without its index"),
        ("a.mp4", lambda path: path.write_text("pen 3\n" * 999), "not a video"),
        ("a.txt", lambda path: path.write_text("pen 3\n" * 999), "not a video"),
        ("a.h264", lambda path: path.write_text("pen 3\n" * 999), "not a video"),
        ("a.jpg", lambda path: path.write_bytes(jpeg.encode(painted(1))), "not a video"),
        ("a.mp4", lambda path: path.write_bytes(jpeg.encode(painted(1))), "not a video"),
        ("a.png", lambda path: cv2.imwrite(str(path), painted(1)), "not a video"),
        ("a.m3u8", lambda path: write_playlist(path, HLS), "not a video"),
        ("a.mp4", lambda path: write_playlist(path, CONCAT), "not a video"),
        ("a.mp4", lambda path: make_video(path, 1, size=(16, 8200)), "8192 pixels a side"),
        ("a.mp4", lambda path: make_video(path, 1, size=(16, 640)), "limit is 16 to 1"),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, name, write, cause):
    path = tmp_path / name
    write(path)
    for read in (probe, shown):
        with pytest.raises(VideoError, match=cause) as caught:
            read(path)
        assert str(caught.value) == f"{path}: {caught.value.cause}"


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(VideoError("a.mp4", "the file is empty")))
    assert isinstance(error, UserError)
    assert (error.path, error.cause) == ("a.mp4", "the file is empty")


@pytest.mark.parametrize("name", ["12:30:00.mp4", "pen%03d.mp4", "100%.mp4", "concat:a.mp4"])
def test_names_are_only_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(name, map(painted, range(3)), 25)
    assert shown(name) == [0, 1, 2]


def test_a_name_and_a_title_in_other_scripts(tmp_path):
    path = tmp_path / "猪舍 3" / "Süd é.avi"
    make_video(path, 3, codec="mpeg4", configure=lambda s: s.metadata.update(title="TITL"))
    overwrite(path, b"TITL", 0, "猪舍".encode("gbk"))
    assert shown(path) == [0, 1, 2]
