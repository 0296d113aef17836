import csv
import math
import pickle
import re
import struct
import wave
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from pigjax.errors import UserError
from pigjax.formats import decoder, jpeg
from pigjax.formats.video import (
    VIDEO_SUFFIXES,
    VideoError,
    probe,
    read_clip,
    read_spans,
    write_video,
)
from tests.videos import byte_at, cut_off, index_of, indices, join, make_video, painted, spoil

SECOND_GOPS = {"g": "25", "sc_threshold": "0", "bf": "2"}
X265 = "log-level=none:pools=none:frame-threads=1:ctu=16"


def sample(path, spans, **settings):
    """Each span's result, in the order given, with frames as their painted indices."""
    defaults = {"rate": 25, "short_side": 24, "encode": index_of, "max_duration_s": 60}
    results = sorted(read_spans(path, spans, **defaults | settings), key=lambda item: item[0])
    assert [index for index, _ in results] == list(range(len(spans)))
    return [result for _, result in results]


def shown(path, rate=25, **settings):
    return indices(read_clip(path, rate=rate, short_side=24, **settings))


def near(spans, within=1e-3):
    return tuple(pytest.approx(span, abs=within) for span in spans)


def overwrite(path, marker, offset, value):
    data = bytearray(path.read_bytes())
    start = data.index(marker) + offset
    data[start : start + len(value)] = value
    path.write_bytes(data)


def flat(colour, height=48, width=64):
    return np.full((height, width, 3), colour, np.uint8)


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


# Time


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


# Spans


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


# Damage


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


# Pictures


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_metadata_is_applied(tmp_path, turns, mirrored):
    stored = np.rot90(np.fliplr(painted(0b10111)) if mirrored else painted(0b10111), -turns)
    path = make_video(
        tmp_path / "a.mp4",
        [np.ascontiguousarray(stored)],
        configure=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    [frame] = read_clip(path, rate=25, short_side=24)
    assert (frame.shape, index_of(frame)) == ((24, 32, 3), 0b10111)
    assert (probe(path).width, probe(path).height) == (64, 48)


@pytest.mark.parametrize(("degrees", "shape"), [(0, (24, 64, 3)), (90, (64, 24, 3))])
def test_non_square_pixels_are_stretched(tmp_path, degrees, shape):
    def configure(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(degrees)

    path = make_video(tmp_path / "a.mp4", 1, configure=configure)
    assert read_clip(path, rate=25, short_side=24)[0].shape == shape


@pytest.mark.parametrize("pix_fmt", ["gray", "gray16le", "yuv420p", "yuv422p10le", "bgr0"])
def test_pixel_formats_at_an_odd_size(tmp_path, pix_fmt):
    path = make_video(tmp_path / "a.mkv", 5, size=(35, 51), codec="ffv1", pix_fmt=pix_fmt)
    clip = read_clip(path, rate=25, short_side=21)
    assert (clip.shape, clip.dtype, indices(clip)) == ((5, 21, 31, 3), np.uint8, [0, 1, 2, 3, 4])


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("colour_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize("matrix", [1, 3, 6], ids=["bt709", "reserved", "bt601"])
def test_colours_follow_the_stated_matrix_and_range(tmp_path, matrix, colour_range, pix_fmt):
    def configure(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, colour_range

    colour = (220, 40, 90)
    path = make_video(tmp_path / "a.mp4", [flat(colour)], pix_fmt=pix_fmt, configure=configure)
    np.testing.assert_allclose(read_clip(path, rate=1, short_side=48)[0], flat(colour), atol=3)


def test_shrinking_averages_fine_detail(tmp_path):
    stripes = flat(0, 144, 192)
    stripes[:, ::3] = 255
    path = make_video(tmp_path / "a.mkv", [stripes], codec="ffv1")
    np.testing.assert_allclose(read_clip(path, rate=1, short_side=16)[0], 85, atol=8)


def test_a_span_keeps_its_size_and_proportions_when_the_stream_changes(tmp_path):
    pieces = [
        make_video(tmp_path / "1.ts", range(25)),
        make_video(tmp_path / "2.ts", range(25, 50), size=(96, 128)),
        make_video(tmp_path / "3.ts", [flat(255, 64, 64)] * 25),
    ]
    path = join(tmp_path / "a.ts", *pieces)
    clip = read_clip(path, rate=25, short_side=24)
    assert (clip.shape, indices(clip[:50])) == ((75, 24, 32, 3), list(range(50)))
    assert (clip[-1, 0, :, 0] > 127).tolist() == [False] * 4 + [True] * 24 + [False] * 4
    assert read_clip(path, rate=25, short_side=24, start_s=2).shape == (25, 24, 24, 3)


# Writing


def test_written_videos_are_h264_and_reproducible(tmp_path):
    paths = tmp_path / "a.mp4", tmp_path / "b.mp4"
    for path in paths:
        write_video(path, (painted(index, 47, 63) for index in range(30)), 29.97)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert shown(paths[0], rate=29.97) == list(range(30))
    with av.open(paths[0]) as container:
        assert container.streams.video[0].codec_context.name == "h264"


@pytest.mark.parametrize("frames", [[], [painted(0), painted(1, 32, 32)]])
def test_writing_needs_frames_of_one_size(tmp_path, frames):
    with pytest.raises(ValueError, match="frame"):
        write_video(tmp_path / "a.mp4", frames, 25)


def test_red_stays_red(tmp_path):
    red = flat((255, 0, 0))
    write_video(tmp_path / "a.mp4", [red], 25)
    np.testing.assert_allclose(read_clip(tmp_path / "a.mp4", rate=1, short_side=48)[0], red, atol=2)
    np.testing.assert_allclose(jpeg.decode(jpeg.encode(red)), red, atol=1)


@pytest.mark.parametrize("data", [b"", b"pen 3"])
def test_other_bytes_are_not_a_jpeg(data):
    with pytest.raises(ValueError, match="not a JPEG"):
        jpeg.decode(data)


@pytest.mark.slow
def test_real_files_agree_with_ffprobe(real_data):
    folder = real_data / "video_formats"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        path = folder / row["file"]
        assert path.suffix in VIDEO_SUFFIXES
        if not row["frames"]:
            with pytest.raises(VideoError, match="no video stream"):
                probe(path)
            continue
        info = probe(path)
        expected = tuple(int(row[key]) for key in ("frames", "width", "height"))
        assert ((info.frames, info.width, info.height), info.lost) == (expected, ()), path.name
        clip = read_clip(path, rate=10, short_side=32)
        assert min(clip.shape[1:3]) == 32
        assert len(clip) == pytest.approx(info.duration_s * 10, abs=1)
