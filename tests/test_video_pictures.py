"""Pixels as they are read and written."""

import csv
from fractions import Fraction

import av
import numpy as np
import pytest

from pigjax.formats import jpeg
from pigjax.formats.video import (
    VIDEO_SUFFIXES,
    VideoError,
    probe,
    read_clip,
    write_video,
)
from tests.reading import flat, shown
from tests.videos import index_of, indices, join, make_video, painted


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
