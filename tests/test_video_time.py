"""When each frame is shown, and which frames a span gets."""

import math
import re
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pigjax.formats import decoder, jpeg
from pigjax.formats.video import (
    VIDEO_SUFFIXES,
    VideoError,
    probe,
    read_spans,
)
from tests.reading import SECOND_GOPS, X265, overwrite, sample, shown
from tests.videos import index_of, join, make_video, painted, spoil


@pytest.fixture(scope="module")
def four_seconds(tmp_path_factory):
    return make_video(tmp_path_factory.mktemp("video") / "a.mp4", 100, options=SECOND_GOPS)


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for every frame that is decoded."""
    frames = []
    picture = decoder.Picture
    monkeypatch.setattr(decoder, "Picture", lambda *args: frames.append(1) or picture(*args))
    return frames


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("a.mkv", {}),
        ("a.flv", {}),
        ("a.ts", {}),
        ("a.avi", {}),
        ("a.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("a.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("a.wmv", {"codec": "wmv2"}),
        ("a.webm", {"codec": "libvpx"}),
        ("a.mpg", {"codec": "mpeg2video", "options": {"bf": "2"}}),
        ("a.h264", {}),
        ("a.hevc", {"codec": "libx265", "options": {"x265-params": X265}}),
        ("ps.mp4", {"format": "mpeg"}),
        ("PS.MP4", {"format": "vob", "codec": "mpeg2video"}),
    ],
)
def test_every_frame_comes_back_once(tmp_path, name, settings):
    path = make_video(tmp_path / name, 60, fps=30, **settings)
    info = probe(path)
    assert path.suffix.lower() in VIDEO_SUFFIXES
    assert (info.frames, info.width, info.height, info.lost) == (60, 64, 48, ())
    assert info.duration_s == pytest.approx(2, abs=0.002)
    np.testing.assert_allclose(info.times, np.arange(60) / 30, atol=0.001)
    assert shown(path, rate=30) == list(range(60))


@pytest.mark.parametrize("count", [0, 10, 5000])
def test_the_headers_frame_count_is_ignored(tmp_path, count):
    path = make_video(tmp_path / "a.avi", 50, codec="mpeg4")
    overwrite(path, b"avih", 24, struct.pack("<I", count))
    overwrite(path, b"strh", 40, struct.pack("<I", count))
    info = probe(path)
    assert (info.frames, info.duration_s, info.lost) == (50, 2, ())


def test_the_headers_rate_and_duration_are_ignored(tmp_path):
    path = make_video(tmp_path / "a.mkv", 50, fps=1000, times=np.arange(50) / 25)
    overwrite(path, b"\x44\x89\x88", 3, struct.pack(">d", 60_000))
    info = probe(path)
    assert (info.frames, info.duration_s, info.lost) == (50, 2, ())
    assert shown(path) == list(range(50))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_each_half_of_a_variable_rate_video_is_half_of_the_time(tmp_path, name):
    path = make_video(tmp_path / name, 60, times=[*np.arange(50) / 25, *2 + np.arange(10) / 5])
    assert (probe(path).duration_s, probe(path).lost) == (4, ())
    assert shown(path) == [*range(50), *np.repeat(range(50, 60), 5)]


def test_a_recorder_that_slows_down_while_nothing_moves_has_lost_nothing(tmp_path):
    steps = [0.04] * 10 + [2] * 3 + [0.04] * 10 + [0.5] + [0.04] * 10 + [1] * 2
    assert probe(make_video(tmp_path / "a.mkv", 37, times=np.cumsum([0, *steps]))).lost == ()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_time_starts_at_zero(tmp_path, name):
    path = make_video(tmp_path / name, 50, times=3600 + np.arange(50) / 25)
    assert (probe(path).times[0], probe(path).duration_s, probe(path).lost) == (0, 2, ())
    assert shown(path, start_s=1) == list(range(25, 50))


@pytest.mark.parametrize("first_s", [0, 3600])
def test_time_rises_across_joins(tmp_path, first_s):
    first = make_video(tmp_path / "1.ts", 50, times=first_s + np.arange(50) / 25)
    path = join(tmp_path / "a.ts", first, make_video(tmp_path / "2.ts", range(50, 100)))
    np.testing.assert_allclose(probe(path).times, np.arange(100) / 25)
    assert probe(path).lost == ()
    assert shown(path) == list(range(100))


def test_b_frames_stamped_in_stored_order(tmp_path):
    def stamp_as_stored(packet):
        packet.pts = packet.dts = packet.dts + 2

    options = {"bf": "3", "b_strategy": "0"}
    path = make_video(tmp_path / "a.mp4", 50, options=options, edit=stamp_as_stored)
    assert shown(path) == list(range(50))


def test_repeated_timestamps_do_not_stretch_time(tmp_path):
    def stamp_in_pairs(packet):
        packet.pts = packet.dts = packet.pts // 2 * 2

    path = make_video(tmp_path / "a.mkv", 50, options={"bf": "0"}, edit=stamp_in_pairs)
    assert shown(path) == list(range(50))


def test_one_stray_timestamp_does_not_stretch_time(tmp_path):
    def garble(packet):
        packet.pts += 90_000 * (packet.pts == 20)

    path = make_video(tmp_path / "a.ts", 50, options={"bf": "0"}, edit=garble)
    assert shown(path) == list(range(50))


def strip_h264_timing(path):
    """x264 always states a rate, so cut those bits out of its sequence parameter set."""
    data = path.read_bytes()
    sps = data.split(b"\0\0\0\1")[1]
    bits = "".join(f"{byte:08b}" for byte in sps.replace(b"\0\0\3", b"\0\0"))
    bits, found = re.subn(f"1{1:032b}{50:032b}.", "0", bits)
    assert found == 1
    stripped = np.packbits([int(bit) for bit in bits.rstrip("0")]).tobytes()
    path.write_bytes(data.replace(sps, stripped))


@pytest.fixture(params=["h264", "hevc", "mjpeg"])
def raw_without_rate(request, tmp_path):
    path = tmp_path / f"a.{request.param}"
    if request.param == "h264":
        strip_h264_timing(make_video(path, 20))
    elif request.param == "hevc":
        make_video(path, 20, codec="libx265", options={"x265-params": f"{X265}:vui-timing-info=0"})
    else:
        path.write_bytes(b"".join(jpeg.encode(painted(index)) for index in range(20)))
    return path


def test_a_raw_stream_without_a_rate_asks_for_one(raw_without_rate):
    with pytest.raises(VideoError, match=r"set `data\.fps`"):
        probe(raw_without_rate)
    assert probe(raw_without_rate, fps=10).duration_s == 2
    assert shown(raw_without_rate, rate=5, fps=10) == list(range(0, 20, 2))


def test_fps_overrides_a_false_rate(four_seconds):
    info = probe(four_seconds, fps=5)
    assert (info.duration_s, info.lost) == (20, ())
    np.testing.assert_allclose(info.times, np.arange(100) / 5)
    assert shown(four_seconds, rate=5, fps=5, start_s=18) == list(range(90, 100))
    assert probe(four_seconds, fps=0.5).lost == ()


@pytest.mark.parametrize("frames", [1, 2, 10, 63])
def test_short_clips(tmp_path, frames):
    assert shown(make_video(tmp_path / "a.mp4", frames)) == list(range(frames))


def test_neighbouring_spans_share_no_frame(four_seconds):
    first, second = sample(four_seconds, [(0, 1), (1, 2)])
    assert (first.frames, second.frames) == (list(range(25)), list(range(25, 50)))


def test_sampling_takes_the_picture_on_screen(four_seconds):
    assert shown(four_seconds, rate=10, start_s=0.03, stop_s=0.5) == [0, 3, 5, 8, 10]
    assert shown(four_seconds, rate=50, stop_s=0.1) == [0, 0, 1, 1, 2]
    assert shown(four_seconds, start_s=1, stop_s=1) == [25]
    assert shown(four_seconds, start_s=0.96, stop_s=1.001) == [24, 25]


def test_a_bad_span_spoils_no_other(four_seconds):
    spans = [(4, 5), (0, math.inf), (-1, 1), (2, 1), (math.nan, 1), (3, 3.2)]
    past, long, *invalid, good = sample(four_seconds, spans, max_duration_s=2)
    assert past.cause == "the span from 4 s to 5 s starts after the video, which ends at 4 s"
    assert long.cause.startswith("the span from 0 s to the end is longer than the limit of 2 s")
    assert all("is not a span of time" in error.cause for error in invalid)
    assert good.frames == list(range(75, 80))
    with pytest.raises(VideoError, match="starts after the video"):
        shown(four_seconds, start_s=9)


def test_a_stop_past_the_end_is_clamped(four_seconds):
    results = sample(four_seconds, [(3, 4.3), (3, math.inf), (3, 99)], max_duration_s=1)
    assert [result.frames for result in results] == [list(range(75, 100))] * 3
    assert [result.lost for result in results] == [(), (), ((4, 99),)]


def test_each_used_frame_is_encoded_once(four_seconds):
    encoded = []
    spans = [(0, 1), (0.4, 1.4)] * 1000
    sample(four_seconds, spans, rate=5, encode=lambda rgb: encoded.append(index_of(rgb)))
    assert encoded == list(range(0, 35, 5))


def test_spans_come_as_they_complete(four_seconds, decoded):
    settings = {"rate": 25, "short_side": 24, "encode": index_of, "max_duration_s": 9}
    results = read_spans(four_seconds, [(0, 4), (0.2, 0.4)], **settings)
    assert next(results)[0] == 1
    assert len(decoded) < 30
    results.close()


@pytest.mark.parametrize("stop_s", [0.4, math.inf])
def test_reading_stops_when_no_span_is_left(four_seconds, decoded, stop_s):
    sample(four_seconds, [(0, stop_s)], max_duration_s=0.4)
    assert len(decoded) < 30


def checksum(rgb):
    return index_of(rgb), hash(rgb.tobytes())


def assert_skipping_changes_nothing(path, spans, decoded, duration_s):
    """A span over the whole video forces every frame to be decoded."""
    settings = {"encode": checksum, "max_duration_s": math.inf}
    in_order = sample(path, [*spans, (0, duration_s)], **settings)[:-1]
    everything = len(decoded)
    decoded.clear()
    assert sample(path, spans, **settings) == in_order
    assert len(decoded) < 0.8 * everything
    return [[index for index, _ in result.frames] for result in in_order]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "keyint=40:scenecut=0:bframes=3:b-adapt=0"}),
        ("a.mkv", "libx264", {"x264-params": "keyint=40:scenecut=0:b-adapt=0:open-gop=1"}),
        ("a.ts", "libx264", {"x264-params": "keyint=40:scenecut=0:intra-refresh=1"}),
        ("a.avi", "libx264", {"x264-params": "keyint=40:scenecut=0:bframes=0"}),
        ("a.mp4", "libx265", {"x265-params": f"{X265}:keyint=40", "preset": "ultrafast"}),
        ("a.ts", "mpeg2video", {"g": "12", "bf": "2"}),
        ("a.webm", "libvpx", {"g": "40", "deadline": "realtime"}),
    ],
)
def test_sparse_shuffled_spans_give_the_frames_of_reading_in_order(
    tmp_path, decoded, name, codec, options
):
    path = make_video(tmp_path / name, 750, size=(32, 32), codec=codec, options=options)
    starts = [737, 238, 480, 3, 230]  # Around keyframes, where open GOPs lean on the one before.
    spans = [(start / 25, (start + 6) / 25) for start in starts]
    frames = assert_skipping_changes_nothing(path, spans, decoded, 30)
    assert frames == [list(range(start, start + 6)) for start in starts]


def test_skipping_across_a_join_with_a_new_size(tmp_path, decoded):
    first = make_video(tmp_path / "1.ts", 310, options=SECOND_GOPS)
    second = make_video(tmp_path / "2.ts", range(310, 700), size=(32, 32), options=SECOND_GOPS)
    path = join(tmp_path / "a.ts", first, second)
    frames = assert_skipping_changes_nothing(path, [(27, 27.2)], decoded, 28)
    assert frames == [list(range(675, 680))]


def test_skipping_into_damage(tmp_path, decoded):
    path = spoil(make_video(tmp_path / "a.mp4", 600, options=SECOND_GOPS), 10, 18)
    frames = assert_skipping_changes_nothing(path, [(17.8, 18.2)], decoded, 24)
    assert frames == [[450] * 6 + [451, 452, 453, 454]]


def test_threads_read_their_own_files(tmp_path):
    paths = [make_video(tmp_path / f"{k}.mp4", range(k, k + 20)) for k in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(shown, paths)) == [list(range(k, k + 20)) for k in range(4)]
