"""A clip's test views, and their scores one by one and in one pass."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

import pigjax
from pigjax.devices import Devices
from pigjax.formats import jpeg
from pigjax.formats.video import read_clip
from pigjax.inference.scorer import Scorer
from pigjax.inference.views import Viewing, cut_views
from pigjax.models.blocks import Classifier
from pigjax.models.network import Network
from tests.runs import ROUNDING, SQUARE_48, tiny_config
from tests.videos import indices, make_video, painted_record


def pixels_of_views(record, preprocessing, viewing):
    """Each view, taken out of its cut by its region."""
    views = cut_views(record, preprocessing, viewing)
    for number, region in views.order:
        cut = views.cuts[number]
        ends = (cut.regions[region] * np.array(cut.shape[:3])[:, None]).round().astype(int)
        yield np.array(cut.frames)[tuple(slice(*pair) for pair in ends)]


@pytest.mark.parametrize("length", [1, 10, 31])
def test_a_short_square_clip_has_one_cut_that_holds_its_last_frame(length):
    views = cut_views(painted_record(length), SQUARE_48, Viewing(10, 3))
    assert [indices(cut.frames) for cut in views.cuts] == [
        [*range(length), *[length - 1] * (32 - length)]
    ]
    assert views.order == [(0, 0)] * 30


@pytest.mark.parametrize("frames", [1, 10, 63])
def test_short_videos_are_used(frames, tmp_path):
    clip = read_clip(make_video(tmp_path / "clip.mp4", frames), rate=12.5, short_side=48)
    [cut] = cut_views({"frames": list(map(jpeg.encode, clip))}, SQUARE_48, Viewing(10)).cuts
    assert indices(cut.frames) == [min(n, (frames - 1) // 2 * 2) for n in range(0, 64, 2)]


@pytest.mark.parametrize("one_pass", [False, True])
@pytest.mark.parametrize("margin", [0, 4])
@pytest.mark.parametrize(("step", "passes"), [(2, 1), (20, 3), (33, 10)])
def test_the_30_views_span_the_clip_in_time_and_space(step, passes, margin, one_pass):
    record, viewing = painted_record(32 + 9 * step, width=64), Viewing(10, 3, one_pass)
    preprocessing = dataclasses.replace(SQUARE_48, crop_at_test=bool(margin))
    clip = np.array([jpeg.decode(frame) for frame in record["frames"]])
    expected = [
        clip[start : start + 32, margin : 48 - margin, left + margin : left + 48 - margin]
        for start, left in itertools.product(range(0, 10 * step, step), (0, 8, 16))
    ]
    np.testing.assert_array_equal(list(pixels_of_views(record, preprocessing, viewing)), expected)
    cuts = cut_views(record, preprocessing, viewing).cuts
    assert len(cuts) == (passes if one_pass else 30)
    assert {len(cut.frames) for cut in cuts} <= {32, 48, 64, 80, 96}


@pytest.mark.usefixtures("exact_arithmetic")
def test_the_scorer_gives_what_the_network_gives_for_each_view():
    view, viewing = dataclasses.replace(SQUARE_48, frames=4), Viewing(3, 3)
    network, devices = Network(["pmbscn_small"], 3), Devices.for_batch(1, "float32")
    weights = network.initialise(seed=0)
    records = [painted_record(6, 64), painted_record(2), painted_record(30, 50)]
    views = np.array([list(pixels_of_views(record, view, viewing)) for record in records])
    clips = view.normalise(jax.numpy.concatenate(views), np.float32)
    expected = jax.nn.softmax(jax.jit(network.logits)(weights, clips)).reshape(3, 9, 1, 1, 3)
    assert np.ptp(expected, axis=1).max() > 1e-3
    np.testing.assert_allclose(
        Scorer(network, view, viewing, devices, 4)(weights, records), expected, atol=1e-6
    )


def test_one_pass_is_exact_for_a_model_that_sees_no_neighbours(monkeypatch):
    """Only what a convolution sees past a view's edge may set the two modes apart."""

    def pointwise(model: Classifier, clips, key, tap):
        return [jax.numpy.tile(clips[..., :2] ** 2, 32)]

    monkeypatch.setattr("pigjax.models.resnet.ResNet.features", pointwise)
    view, network = dataclasses.replace(SQUARE_48, frames=4), Network(["resnet_small"], 3)
    weights, devices = network.initialise(seed=0), Devices.for_batch(1, "float32")
    records = [
        painted_record(9, 64),
        painted_record(2),
        painted_record(40, 64),
        painted_record(9, 64),
    ]
    exact, one_pass = (
        Scorer(network, view, Viewing(5, 3, mode), devices)(weights, records)
        for mode in (False, True)
    )
    assert np.ptp(exact, axis=1).max() > 1e-3
    np.testing.assert_allclose(one_pass, exact, atol=1e-5)


def test_one_pass_is_a_setting_of_a_run_and_of_a_loaded_model(finished, colours, tmp_path):
    result = pigjax.train(tiny_config(colours, {"test.one_pass": True}), tmp_path)
    assert result.metrics["test"]["confusion"] == finished.metrics["test"]["confusion"]
    models = (
        pigjax.load(tmp_path),
        pigjax.load(finished.workdir, one_pass=True),
        pigjax.load(tmp_path, one_pass=False),
    )
    stored, asked, exact = (model.predict(colours / "red/6.mp4").probabilities for model in models)
    assert stored == pytest.approx(asked, abs=1e-6 + ROUNDING)
    assert stored != exact
