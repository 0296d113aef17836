"""The stream of training batches, from disk and from the device."""

import dataclasses

import jax
import numpy as np
import pytest

from pigjax.data.batches import Feed
from pigjax.data.records import Lazy
from pigjax.data.resident import Resident, layout_within
from pigjax.devices import Devices
from pigjax.formats import jpeg
from tests.runs import SQUARE_48
from tests.videos import indices, painted_record


def batches(records, count, seed, first=0, preprocessing=SQUARE_48, **options):
    feed = Feed(records, preprocessing, 2, seed, **options)
    with feed.batches(range(first, first + count), jax.device_put) as stream:
        return jax.device_get(list(stream))


def noisy_record(length, height, width):
    rng = np.random.default_rng([length, height, width])
    frames = rng.integers(256, size=(length, height, width, 3), dtype=np.uint8)
    flow = rng.integers(256, size=(length, 2 * height, width), dtype=np.uint8)
    pictures = {"frames": map(jpeg.encode, frames), "flow": map(jpeg.encode_grey, flow)}
    return {kind: list(each) for kind, each in pictures.items()} | {"label": length}


@pytest.mark.parametrize("length", [1, 10, 31])
def test_a_short_clip_holds_its_last_frame(length):
    expected = [*range(length), *[length - 1] * (32 - length)]
    assert indices(batches([painted_record(length)], 1, seed=0)[0].views[0]) == expected


def test_batches_show_each_clip_once_a_pass_and_resume_exactly():
    records = [painted_record(36, label=label) for label in range(6)]
    stream = batches(records, 30, seed=1)
    passes = np.concatenate([batch.labels for batch in stream]).reshape(10, 6)
    assert (np.sort(passes) == range(6)).all()
    assert len(np.unique(passes, axis=0)) > 5
    assert {indices(view)[0] for batch in stream for view in batch.views} == set(range(5))
    np.testing.assert_equal(batches(records, 3, seed=1, first=27), stream[27:])
    assert not np.array_equal(batches(records, 1, seed=2)[0].views, stream[0].views)


def test_a_host_decodes_only_its_own_rows():
    frames, decoded = painted_record(32)["frames"], set()
    records = [
        {"frames": Lazy(32, lambda n, clip=clip: decoded.add(clip) or frames[n]), "label": clip}
        for clip in range(6)
    ]
    own = batches(records, 3, seed=0, rows=slice(1, 2))
    assert decoded == {batch.labels.item() for batch in own}
    np.testing.assert_equal(own, jax.tree.map(lambda a: a[1:], batches(records, 3, seed=0)))


@pytest.mark.parametrize("lengths", [(1, 5, 9), (70, 3, 64)])
@pytest.mark.parametrize("flow_stack", [0, 2])
def test_frames_on_the_device_give_the_batches_of_those_on_disk(lengths, flow_stack):
    view = dataclasses.replace(SQUARE_48, frames=4, flow_stack=flow_stack)
    records = list(map(noisy_record, lengths, (48, 61, 48), (70, 48, 48)))
    layout = layout_within(10**8, records, view)
    resident = Resident(layout, records, view, Devices.for_batch(1))
    np.testing.assert_equal(
        batches(records, 150, 0, preprocessing=view, resident=resident),
        batches(records, 150, 0, preprocessing=view),
    )
    assert layout_within(np.prod(layout.shape) - 1, records, view) is None


def test_crop_and_flip_vary_between_clips_but_not_within_one():
    rows, columns = np.mgrid[:48, :48]
    frame = np.stack([rows, columns, rows], axis=-1).astype(np.uint8)
    crops = np.array(SQUARE_48.augment(np.tile(frame, (200, 3, 1, 1, 1)), np.arange(200)))
    assert crops.shape == (200, 3, 40, 40, 3)
    assert (crops == crops[:, :1]).all()
    tops, first, last = crops[:, 0, 0, 0, 0], crops[:, 0, 0, 0, 1], crops[:, 0, 0, -1, 1]
    assert set(tops) == set(np.minimum(first, last)) == set(range(9))
    assert 70 < (first > last).sum() < 130
