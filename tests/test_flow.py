"""Optical flow: its scale, its sign, and what crops and flips do to it."""

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

from pigjax.data import flow
from pigjax.data.clips import Clip
from pigjax.data.decoding import decode_clips
from pigjax.data.preprocessing import Preprocessing
from tests.videos import make_video

PREPROCESSING = Preprocessing(1, 12.5, 64, 48, [0.5] * 3, [0.25] * 3, flow_stack=2)
SPEED = (0.3, -0.1)  # Short sides a second: to the right, and up.


def gliding(fps, height):
    """A second of a texture that moves at SPEED, as square frames."""
    texture = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
    texture = cv2.resize(texture, (2 * height, 2 * height), interpolation=cv2.INTER_CUBIC)
    shifts = (height * (np.array(SPEED) * n / fps - 0.5) for n in range(fps))
    return [cv2.warpAffine(texture, np.c_[np.eye(2), s], (height, height)) for s in shifts]


def record_of(path, frames, fps):
    clip = Clip(make_video(path, frames, fps=fps), path.name, "")
    [(_, decoded)] = decode_clips([clip], PREPROCESSING.sampling(None), lambda clip: clip)
    return decoded.record


def median_speed(codes):
    return np.median(flow.speeds(codes).reshape(-1, 2), axis=0)


@pytest.mark.parametrize(("fps", "height"), [(25, 64), (25, 320), (30, 128), (10, 128), (5, 128)])
def test_flow_is_a_speed_at_any_frame_rate_and_size(fps, height, tmp_path):
    record = record_of(tmp_path / "clip.mp4", gliding(fps, height), fps)
    assert len(record["flow"]) == len(record["frames"]) == 13
    for packed in record["flow"]:
        assert median_speed(flow.unpack(packed)) == pytest.approx(SPEED, abs=0.03)


def test_a_single_frame_is_still(tmp_path):
    record = record_of(tmp_path / "clip.mp4", gliding(25, 64)[:1], 25)
    assert np.abs(flow.speeds(PREPROCESSING.picture(record, 0)[..., 3:])).max() < 1e-3


def test_a_mirrored_view_is_the_view_of_the_mirrored_video(tmp_path):
    frames = gliding(25, 128)
    plain, mirrored = (
        PREPROCESSING.picture(
            record_of(tmp_path / f"{step}.mp4", [f[:, ::step] for f in frames], 25), 3
        )
        for step in (1, -1)
    )
    flipped = np.array(PREPROCESSING.mirror(jnp.array(plain[None]))[0])
    assert np.abs(flipped[..., :3] - mirrored[..., :3].astype(int)).mean() < 8
    assert np.abs(flow.speeds(flipped[..., 3:]) - flow.speeds(mirrored[..., 3:])).mean() < 0.02
    assert median_speed(flipped[..., 3:]) == pytest.approx((-SPEED[0], SPEED[1]), abs=0.03)


def test_augmentation_keeps_flow_with_its_pixels():
    columns = np.broadcast_to(np.arange(64, dtype=np.uint8)[:, None], (50, 1, 64, 64, 7))
    views = np.array(PREPROCESSING.augment(columns, np.arange(50)))
    red = views[..., :1]
    is_flipped = red[..., :1, :] > red[..., 1:2, :]
    assert 0 < is_flipped.mean() < 1
    assert (views[..., 4::2] == red).all()
    assert (views[..., 3::2] == np.where(is_flipped, 255 - red, red)).all()
