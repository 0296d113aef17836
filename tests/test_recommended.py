"""The recommended recipe: its measures of motion, its head, calibration and whole runs."""

import json

import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

import pigjax
from pigjax import settings
from pigjax.commands.flags import load_config
from pigjax.data.preprocessing import Preprocessing
from pigjax.errors import UserError
from pigjax.inference.calibration import calibration_error, fit_temperature, tempered
from pigjax.inference.scorer import MomentScorer
from pigjax.inference.views import Viewing, cut_moments
from pigjax.models import motion
from pigjax.models.frozen import summarise
from pigjax.training.head import GAIN, HeadFitter, Summaries, score
from pigjax.training.recipe import Recipe
from tests.runs import command, frozen_config, read_predictions, tiny_config
from tests.videos import index_of, make_video, painted_record


def blob(velocities, at=(14, 14)):
    """Flow [1, 28, 28, K x 2] in which only a small square moves."""
    flow = np.zeros((1, 28, 28, len(velocities), 2), "f4")
    flow[:, at[0] - 3 : at[0] + 3, at[1] - 3 : at[1] + 3] = np.array(velocities)
    return flow.reshape(1, 28, 28, -1)


def described(flow):
    return np.asarray(jax.jit(motion.describe, static_argnums=1)(flow, 14)[0][0])


def test_motion_is_blind_to_mirrors_and_to_the_cameras_movement():
    flow = blob([(1, 0.5), (0.5, 1), (-1, 0), (0, 0.3)], at=(9, 18))
    plain = described(flow)
    assert plain.shape == (motion.WIDTH,)
    np.testing.assert_allclose(described(flow[:, :, ::-1] * np.tile([-1, 1], 4)), plain, atol=1e-3)
    panned = described(flow + np.tile([0.7, -0.2], 4))
    np.testing.assert_allclose(panned[:-1], plain[:-1], atol=1e-2)
    assert panned[-1] > plain[-1] + 2  # The last is the camera's speed.


def test_motion_tells_a_walk_from_a_struggle_at_any_speed():
    for speed in (0.5, 3):
        steadiness = [
            described(speed * blob(way))[1] for way in ([(1, 0)] * 4, [(1, 0), (-1, 0)] * 2)
        ]
        np.testing.assert_allclose(steadiness, [1, 0], atol=0.07)
    assert np.isfinite(described(0 * blob([(1, 0)] * 4))).all()


def test_only_the_trend_knows_the_direction_of_time():
    moments = np.random.default_rng(0).normal(size=(1, 8, 5)).astype("f4")
    forwards, backwards = (summarise(own).reshape(3, 5) for own in (moments, moments[:, ::-1]))
    np.testing.assert_allclose(backwards, forwards * [[1], [1], [-1]], atol=1e-6)
    np.testing.assert_allclose(forwards[1], moments[0].std(0), atol=1e-6)


@pytest.mark.parametrize(
    ("length", "windows"),
    [
        (1, [[0, 0, 0]] * 3),
        (8, [[0, 2, 4]] * 3),
        (12, [[0, 4, 8]] * 3),
        (44, [[0, 4, 8], [32, 36, 40], [0, 20, 40]]),
    ],
)
def test_views_are_windows_and_the_whole_clip_and_share_their_moments(length, windows):
    view = Preprocessing(3, 12.5, 28, 28, [0] * 3, [1] * 3, flow_stack=4, moments=True)
    record = painted_record(length, width=96)
    record["flow"] = record["frames"]
    cuts, order = cut_moments(record, view, Viewing(3))
    shown = [index_of(cuts[cut].frames[0][..., :3]) for cut, _ in order]
    assert np.reshape(shown, (3, 3)).tolist() == windows
    assert {cut.shape for cut in cuts} == {(1, *view.view_shape[1:])}
    assert len(cuts) == len(set(shown))


@pytest.mark.parametrize("truth", [0.5, 1, 3])
def test_the_temperature_is_found_and_closes_the_gap(truth):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 1, 4))
    labels = (logits[:, 0] + rng.gumbel(size=(4000, 4))).argmax(1)
    views = softmax(truth * logits, axis=-1)
    found, is_right = fit_temperature(views, labels), logits[:, 0].argmax(1) == labels
    assert found == pytest.approx(truth, rel=0.07)
    assert calibration_error(tempered(views, found).max((1, 2)), is_right) < 0.03
    assert truth == 1 or calibration_error(views.max((1, 2)), is_right) > 0.1


def test_a_few_right_clips_do_not_make_a_model_certain():
    views = np.array([[[0.8, 0.2]]] * 4)
    assert tempered(views, fit_temperature(views, np.zeros(4, int))).max() == pytest.approx(
        0.9, abs=0.01
    )


def test_a_long_clip_weighs_no_more_than_a_short_one():
    fitter = HeadFitter(Recipe(100, 1, 0.3, calibrate=False), np.ones(1), classes=2)
    clips = [Summaries(np.zeros((windows, 1), "f4"), np.zeros(1, int)) for windows in (1, 9)]
    np.testing.assert_allclose(score(fitter.fit(clips, np.arange(2)), clips), 0.5, atol=1e-4)


def test_the_head_is_scikit_learns_ridge():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(3, 1, (60, 9)).astype("f4"), rng.integers(3, size=60)
    clips = [Summaries(own[None], np.zeros(1, int)) for own in x]
    head = HeadFitter(Recipe(100, 1, 5, calibrate=False), np.ones(9), classes=3).fit(clips, labels)
    standard, rarity = (x - x.mean(0)) / x.std(0), np.bincount(labels)[labels] ** -0.5
    theirs = Ridge(5).fit(standard, GAIN * np.eye(3)[labels], rarity / rarity.mean())
    np.testing.assert_allclose(x @ head.kernel + head.bias, theirs.predict(standard), atol=1e-3)


def test_a_run_learns_and_predicts_as_it_tested(frozen, stills):
    assert frozen.metrics["test"]["top1"] == 1
    model = pigjax.load(frozen.workdir)
    assert model.description.temperature == frozen.metrics["temperature"] != 1
    for path, row in read_predictions(frozen.workdir).iterrows():
        found = list(model.predict(stills / path).probabilities.values())
        np.testing.assert_allclose(found, row.filter(regex="^p_").astype(float), atol=1e-4)


def test_bfloat16_changes_its_probabilities_little(frozen, stills):
    exact, rounded = (
        pigjax.load(frozen.workdir, precision=precision).predict(stills / "red/7.mp4").probabilities
        for precision in ("float32", "bfloat16")
    )
    assert exact != rounded == pytest.approx(exact, abs=0.05)


def test_it_sees_only_brightness(frozen):
    model, pictures = pigjax.load(frozen.workdir), np.ones((10, 28, 28, 3), np.uint8)
    red, grey, dark = (
        np.array(list(model.predict(pictures * np.uint8(colour), fps=12.5).probabilities.values()))
        for colour in ((200, 40, 40), (88, 88, 88), (40, 40, 40))
    )
    assert abs(red - grey).max() < 0.02 < abs(red - dark).max()


@pytest.mark.usefixtures("exact_arithmetic")
def test_the_exported_graphs_compute_what_the_scorer_does(frozen, tmp_path):
    exported = pigjax.export(frozen.workdir, tmp_path / "model", "onnx,stablehlo")
    assert set(exported.differences) == {"safetensors", "stablehlo", "onnx"}
    model = pigjax.load(exported.folder, precision="float32")
    record = painted_record(10)
    record["flow"] = record["frames"]
    cuts, order = model.scorer.cut(record, [0])
    view = np.stack([cuts[cut].frames[0] for cut, _ in order])[None]
    graph = jax.export.deserialize(bytearray((exported.folder / "model.stablehlo").read_bytes()))
    np.testing.assert_allclose(graph.call(view)[0], model.score([record])[0, 0], atol=1e-3)


def test_it_is_explained(frozen, stills, tmp_path):
    found = pigjax.explain(frozen.workdir, stills / "red/7.mp4", tmp_path).activations
    assert found.stage == "patches"
    assert found.heat["joint"].shape == found.frames.shape[:3]
    assert np.isfinite(found.heat["joint"]).all()


def test_folds_and_later_runs_share_the_features(stills, tmp_path, monkeypatch):
    encoded, summaries = [], MomentScorer.summaries
    monkeypatch.setattr(
        MomentScorer, "summaries", lambda *given: encoded.extend(given[2]) or summaries(*given)
    )
    chosen = {"data.folds": 3, "cache_dir": tmp_path}
    first = pigjax.train(frozen_config(stills, chosen), tmp_path / "a").metrics
    second = pigjax.train(
        frozen_config(stills, chosen | {"train.weight_decay": 30}), tmp_path / "b"
    ).metrics
    pigjax.train(frozen_config(stills, {"cache_dir": tmp_path}), tmp_path / "another split")
    assert len(encoded) == first["test"]["clips"] == 24
    assert first["test"]["top1"] > 0.9
    assert first["temperature"] != second["temperature"]


def test_a_papers_model_is_calibrated_only_on_request(finished, colours, tmp_path):
    assert finished.metrics["temperature"] == 1
    result = pigjax.train(tiny_config(colours, {"train.calibrate": True}), tmp_path)
    stored = json.loads((tmp_path / "model/model.json").read_text())
    assert stored["temperature"] == result.metrics["temperature"] != 1
    before, after = (read_predictions(run.workdir)["confidence"] for run in (finished, result))
    assert (np.sign(after - before) == np.sign(1 - stored["temperature"])).all()


@pytest.mark.parametrize(
    ("method", "flag", "message"),
    [
        ("recommended", "model.name=resnet18", "dino_motion in the recommended config"),
        ("pmbscn", "model.name=dino_motion", "dino_motion in the recommended config"),
        ("recommended", "model.weights=missing.safetensors", "no such file.*dinov2-small"),
        ("recommended", "data.flow_stack=2", "from 3 to 64"),
    ],
)
def test_wrong_settings_are_named(method, flag, message):
    with pytest.raises(UserError, match=message):
        settings.check(load_config(method, "small", [f"--config.{flag}"]))


def test_clips_of_one_frame_and_of_many_train_together(tmp_path):
    for label, grey in (("dark", 30), ("light", 200)):
        for frames in (1, 2, 10, 63):
            make_video(
                tmp_path / label / f"{frames}.mp4",
                [np.full((24, 32, 3), grey + frames // 4, "u1")] * frames,
            )
    assert pigjax.train(frozen_config(tmp_path), tmp_path / "run").metrics["test"]["top1"] == 1


@pytest.mark.slow
def test_it_beats_the_published_baseline_on_real_fights(real_data, tmp_path):
    flags = [f"--config.data.path={real_data}/fights/clips.csv", "--config.data.folds=4"]
    command("--config=recommended", f"--workdir={tmp_path}", *flags, env={"XLA_FLAGS": ""})
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["test"]["top1"] > 0.76
    assert metrics["calibration_error"] < 0.08
