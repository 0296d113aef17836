"""Whole runs of a tiny model, through the real loop."""

import itertools
import json
import re
import shutil

import filelock
import jax
import numpy as np
import pandas as pd
import pytest

import pigjax
from pigjax.data.batches import Batch
from pigjax.devices import Devices
from pigjax.errors import UserError
from pigjax.main import main
from pigjax.models.network import Network
from pigjax.training import job
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer
from pigjax.workflows import open_dataset
from tests.runs import (
    ROUNDING,
    assert_same_run,
    assert_same_weights,
    coloured_clip,
    command,
    first_batch,
    flags,
    kill_at_checkpoint,
    start,
    tiny_config,
)
from tests.videos import make_video


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_run_learns_and_writes_its_results(finished):
    metrics, folder = finished.metrics, finished.workdir
    assert json.loads((folder / "metrics.json").read_text()) == metrics
    assert metrics["classes"] == ["blue", "green", "red"]
    assert metrics["parameters"] == Network(["pmbscn_small"], 3).parameters
    assert (metrics["test"]["clips"], metrics["test"]["top1"]) == (5, 1)
    predictions = pd.read_csv(folder / "predictions.csv")
    assert predictions["path"].nunique() == len(predictions) == 5
    assert (predictions["label"] == predictions["predicted"]).all()
    page = (folder / "report.html").read_text()
    assert "clips held out at random" in page
    assert "synthetic" not in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="(.*?)"', page)} == {"data:"}
    [events] = (folder / "tensorboard").iterdir()
    assert events.read_bytes().count(b"validation_top1") == 6
    stored = json.loads(next(folder.glob("checkpoints/*/description/metadata")).read_text())
    assert (stored["format_version"], stored["classes"]) == (1, metrics["classes"])
    assert stored["preprocessing"]["crop_size"] == 32


def test_a_finished_run_is_not_repeated(finished, colours):
    before = files_of(finished.workdir)
    assert pigjax.train(tiny_config(colours), finished.workdir) == finished
    assert files_of(finished.workdir) == before


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(finished, colours, tmp_path):
    arguments = ["--config=pmbscn:small", *flags(colours)]
    for step in (6, 15):  # In the middle of epochs.
        kill_at_checkpoint(step, tmp_path, *arguments)
    _, progress = command(f"--workdir={tmp_path}", *arguments)
    assert "Resuming after step" in progress
    assert_same_run(tmp_path, finished.workdir)


def test_test_clips_choose_nothing(finished, colours, tmp_path):
    """With other videos in the test split, training gives the same weights."""
    clips = open_dataset(tiny_config(colours)).split.clips
    other = make_video(tmp_path / "other.mp4")
    rows = [f"{other if c.split == 'test' else c.path},{c.label},{c.split}" for c in clips]
    (tmp_path / "clips.csv").write_text("\n".join(["path,label,split", *rows]))
    result = pigjax.train(tiny_config(tmp_path / "clips.csv"), tmp_path / "run")
    assert result.metrics["test"]["top1"] < 1
    assert "data:image/jpeg" in (result.workdir / "report.html").read_text()
    assert_same_weights(result.workdir, finished.workdir, ROUNDING)


def test_frames_that_do_not_fit_are_streamed_to_the_same_run(
    finished, colours, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(job, "MOST_HOST_BYTES", 10**4)
    with caplog.at_level("INFO", "pigjax"):
        pigjax.train(tiny_config(colours), tmp_path)
    assert "Compiling" in caplog.text
    assert "of frames on the device" not in caplog.text
    assert_same_run(tmp_path, finished.workdir)


def test_bfloat16_follows_the_float32_loss_curve(finished, colours, tmp_path):
    pigjax.train(tiny_config(colours, {"precision": "bfloat16"}), tmp_path)
    exact, rounded = (
        pd.read_csv(run / "history.csv")["train_loss"] for run in (finished.workdir, tmp_path)
    )
    assert exact.iloc[-1] < exact.iloc[0] - 0.3
    assert 0 < (exact - rounded).abs().max() < 0.05


def test_the_step_is_compiled_once_and_a_small_set_stays_on_the_device(colours, tmp_path, caplog):
    with jax.log_compiles(), caplog.at_level("INFO", "pigjax"):
        pigjax.train(tiny_config(colours, {"train.epochs": 1}), tmp_path)
    assert caplog.text.count("Finished XLA compilation of jit(take)") == 1
    assert "of frames on the device" in caplog.text


@pytest.mark.parametrize(
    ("memory", "feed", "message"),
    [(10**6, "auto", "Out of memory: a batch needs"), (None, "device", "Set data.feed to auto")],
)
def test_what_does_not_fit_is_refused_before_training(
    memory, feed, message, colours, tmp_path, monkeypatch
):
    if memory:
        monkeypatch.setattr(Devices, "memory", memory)
    else:
        monkeypatch.setattr(Devices, "spare_memory", lambda *_: 2 * 10**6)
    with pytest.raises(UserError, match=message):
        pigjax.train(tiny_config(colours, {"data.feed": feed}), tmp_path)


def test_seven_clips_score_alike_alone_and_in_any_batch(finished, colours):
    dataset = open_dataset(tiny_config(colours))
    records = [dataset.records("train")[n] for n in range(7)]
    alone = pigjax.load(finished.workdir, batch_size=1, precision="float32")
    expected = np.concatenate([alone.score([record]) for record in records])
    assert expected.shape == (7, 30, 3)
    for batch_size in (4, 64):
        model = pigjax.load(finished.workdir, batch_size=batch_size, precision="float32")
        np.testing.assert_allclose(model.score(records), expected, atol=1e-5 + ROUNDING / 10)


def test_red_reaches_the_model_alike_in_training_and_prediction(finished, tmp_path, monkeypatch):
    red = [np.full((24, 32, 3), (255, 0, 0), np.uint8)] * 20
    for label in "ab":
        video = make_video(tmp_path / label / "red.mp4", red)
    dataset = open_dataset(
        tiny_config(tmp_path, {"data.test_share": 0, "data.validation_share": 0})
    )
    dataset.prepare()
    model, predicted = pigjax.load(finished.workdir, batch_size=4, precision="float32"), []
    preprocessing, place = model.description.preprocessing, model.scorer._place
    monkeypatch.setattr(model.scorer, "_place", lambda c: predicted.append(place(c)) or place(c))
    model.predict(video)
    trained = preprocessing.augment(*first_batch(dataset.records("train"), preprocessing, 1)[::2])
    for views in (trained, predicted[0][0]):
        pixels = preprocessing.normalise(jax.numpy.asarray(views), np.float32).reshape(-1, 3)
        assert np.abs(pixels - (np.array([1, 0, 0]) - 0.45) / 0.225).max() < 4 / 255 / 0.225


def test_final_statistics_are_those_of_the_batches(finished):
    model = pigjax.load(finished.workdir)
    network, devices = Network(["pmbscn_small"], 3), Devices.for_batch(1, "float32")
    trainer = Trainer(Step(network, model.description.preprocessing, None, devices.dtype), devices)
    batches = [
        Batch(np.full((2, 4, 35, 35, 3), v, np.uint8), *np.zeros((2, 2), int)) for v in (0, 200)
    ]
    fresh = trainer.with_fresh_statistics(model.weights, batches)
    kernel = model.weights.params["student1"]["rgb"]["slow_stem"]["first"]["conv"]["kernel"][
        :, :, :, 0
    ]
    grey = np.full((1, 32, 32, 3), (100 / 255 - 0.45) / 0.225, np.float32)
    outputs = jax.lax.conv_general_dilated(
        grey, kernel, (2, 2), [(3, 3)] * 2, dimension_numbers=("NHWC", "OHWI", "NHWC")
    )
    mean = fresh.stats["student1"]["rgb"]["slow_stem"]["first"]["norm"]["mean"]
    np.testing.assert_allclose(mean, outputs.mean((0, 1, 2)), atol=5e-3)


def test_awkward_data_is_used_and_its_faults_are_named(colours, tmp_path, capsys):
    data = shutil.copytree(colours, tmp_path / "data")
    (data / "red").rename(data / "=<b>red & 猪")
    (data / "blue/empty.mp4").write_bytes(b"")
    coloured_clip(data / "new_pen/BLUE/a.mp4", "blue", 1)
    coloured_clip(data / "new_pen/Green/<i>.mp4", "red", 2)
    run, arguments = tmp_path / "run [1]", flags(data, {"data.validation_share": 0})
    assert main(["--config=pmbscn:small", f"--workdir={run}", *arguments]) == 1
    assert "new_pen, 2 clips: top-1 50.0%" in capsys.readouterr().out
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["data"]["unreadable"] == [
        {"clip": "blue/empty.mp4", "cause": "the file is empty"}
    ]
    assert metrics["new_pen"]["per_class"]["=<b>red & 猪"]["f1"] is None
    assert metrics["kept_epoch"] == 6
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "blue/empty.mp4: the file is empty" in page
    assert "&lt;i&gt;.mp4" in page
    assert "<b>red" not in page
    assert ",=<b>" not in (run / "predictions.csv").read_text(encoding="utf-8")


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(
    finished, colours, tmp_path, monkeypatch
):
    config, step = tiny_config(colours, {"train.checkpoint_every_s": 0}), Trainer.advance
    numbers = itertools.count(1)

    def poisoned(trainer, state, batch):
        if next(numbers) == 6:
            state = jax.tree.map(lambda a: a * np.nan if a.ndim else a, state)
        return step(trainer, state, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "advance", poisoned)
        with pytest.raises(UserError, match=r"loss became nan in epoch 2.*learning_rate"):
            pigjax.train(config, tmp_path)
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {"4", "5"}
    pigjax.train(config, tmp_path)
    assert_same_run(tmp_path, finished.workdir)


def test_another_config_or_other_data_is_refused_with_the_difference(finished, colours, tmp_path):
    before = files_of(finished.workdir)
    with pytest.raises(UserError, match=r"train.epochs was 6 and is now 7"):
        pigjax.train(tiny_config(colours, {"train.epochs": 7}), finished.workdir)
    data = shutil.copytree(colours, tmp_path / "moved")
    assert pigjax.train(tiny_config(data), finished.workdir) == finished
    coloured_clip(data / "red/new.mp4", "red", 99)
    with pytest.raises(UserError, match=r"clips added: red/new.mp4"):
        pigjax.train(tiny_config(data), finished.workdir)
    assert files_of(finished.workdir) == before


def test_a_folder_in_use_or_with_other_results_is_refused(colours, tmp_path):
    with (
        filelock.FileLock(tmp_path / ".lock"),
        start("--config=pmbscn:small", f"--workdir={tmp_path}", *flags(colours)) as second,
    ):
        assert "Another pigjax is running" in second.communicate()[1]
    assert second.returncode == 2
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(UserError, match="not from pigjax"):
        pigjax.train(tiny_config(colours), tmp_path)
    (tmp_path / "run.json").unlink()
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UserError, match=r"report.html would be overwritten"):
        pigjax.train(tiny_config(colours), tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
