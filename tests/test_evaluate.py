"""Scoring a stored model on other clips, and starting a run from it."""

import functools
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import pigjax
from pigjax import settings
from pigjax.data.clips import Clip, shares_footage
from pigjax.data.splits import assign_splits
from pigjax.errors import UserError
from pigjax.main import main
from pigjax.storage.model import StoredModel
from pigjax.workflows import open_dataset
from tests.runs import coloured_clip, read_predictions, tiny_config


@pytest.fixture
def new_pen(tmp_path):
    """Two of the three classes, in other letters. One clip is mislabelled."""
    for n, (folder, colour) in enumerate([("RED", "red"), ("RED", "green"), ("Blue", "blue")]):
        coloured_clip(tmp_path / "pen" / folder / f"{n}.mp4", colour, 100 + n)
    return tmp_path / "pen"


def test_an_export_repeats_its_runs_test(either_run, colours, tmp_path):
    export = pigjax.export(either_run.workdir, tmp_path / "export").folder
    result = pigjax.evaluate(export, colours, tmp_path / "out", unseen=True, precision="float32")
    expected = read_predictions(either_run.workdir)
    actual = read_predictions(result.workdir).drop(columns="seen")
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)
    assert result.metrics["test"].items() <= either_run.metrics["test"].items()
    assert result.metrics["data"]["warnings"] == []


def test_clips_that_the_model_has_seen_are_named_and_scored_apart(finished, colours, tmp_path):
    metrics = pigjax.evaluate(finished.workdir, colours, tmp_path).metrics
    assert (metrics["test"]["clips"], metrics["unseen"]) == (24, finished.metrics["test"])
    seen = 24 - metrics["unseen"]["clips"]
    assert read_predictions(tmp_path)["seen"].sum() == seen
    assert f"trained or chosen on {seen} of these 24" in (tmp_path / "report.html").read_text()


def test_a_new_pen_with_some_of_the_classes(finished, new_pen, tmp_path, capsys):
    (new_pen / "Blue/empty.mp4").touch()
    out = tmp_path / "out"
    for _ in range(2):  # The second replaces the first.
        assert main(["evaluate", str(finished.workdir), str(new_pen), f"--out={out}"]) == 1
    assert "3 clips: top-1 66.7%" in capsys.readouterr().out
    assert {file.name for file in out.iterdir()} == {
        "metrics.json",
        "predictions.csv",
        "report.html",
    }
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["test"]["confusion"] == [[1, 0, 0], [0, 0, 0], [0, 1, 1]]
    assert metrics["test"]["per_class"]["green"]["f1"] is None
    assert metrics["data"]["unreadable"] == [
        {"clip": "Blue/empty.mp4", "cause": "the file is empty"}
    ]
    assert (out / "report.html").read_text().count("data:image/jpeg") == 6


def test_a_table_of_events_is_scored_on_its_tested_rows(finished, new_pen, tmp_path):
    table = new_pen / "events.csv"
    table.write_text(
        "path;label;start_s;stop_s;split\n"
        "RED/0.mp4;red;0,4;0,8;test\nBlue/2.mp4;blue;0;0,4;new_pen\n"
        "RED/0.mp4;red;0;0,4;test\nRED/1.mp4;other;0;0,4;train\n"
    )
    metrics = pigjax.evaluate(finished.workdir, table, tmp_path / "out").metrics
    assert (metrics["test"]["clips"], metrics["new_pen"]["clips"]) == (2, 1)
    assert list(read_predictions(tmp_path / "out")["start_s"]) == [0.4, 0, 0]
    table.write_text(table.read_text().replace(";test", ";"))
    assert pigjax.evaluate(finished.workdir, table, tmp_path / "out").metrics["test"]["clips"] == 2


def test_an_unknown_class_and_a_runs_folder_are_refused(finished, new_pen, tmp_path):
    with pytest.raises(UserError, match="holds other results"):
        pigjax.evaluate(finished.workdir, new_pen, finished.workdir)
    (new_pen / "Blue").rename(new_pen / "pink")
    with pytest.raises(UserError, match=r"Unknown class: 'pink' \(pink/2.mp4\).*blue, green, red"):
        pigjax.evaluate(finished.workdir, new_pen, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_shared_footage_is_any_overlap_in_one_file(tmp_path):
    rng = np.random.default_rng(0)

    def spans(count):
        draws = rng.integers([0, 1, 0], [60, 9, 3], (count, 3)).tolist()
        return [Clip(tmp_path, "", "", a, a + b, digest=str(file)) for a, b, file in draws]

    clips, others = spans(200), spans(12)
    assert shares_footage(clips, others) == {
        a
        for a in clips
        for b in others
        if a.digest == b.digest and a.start_s < b.stop_s and b.start_s < a.stop_s
    }


def test_fine_tuning_keeps_all_but_the_new_classes(twins):
    config = tiny_config("", {"model.weights": twins.workdir, "data.mean": (0, 0, 0)}, "tsml")
    job = settings.job(config, ["pink", "RED"])
    assert job.description.preprocessing.mean == [0.485, 0.456, 0.406]
    started = job.start.weights(job.description, seed=0)
    trained = StoredModel.open(twins.workdir).read_weights()
    for student, keeps_red in (("student1", True), ("student2", False)):
        own, theirs = started.params[student]["flow"], trained.params["student1"]["flow"]
        np.testing.assert_equal(own["stages"], theirs["stages"])
        np.testing.assert_equal(started.stats[student], trained.stats["student1"])
        is_same = own["head"]["kernel"] == theirs["head"]["kernel"][:, [0, 2]]
        assert list(is_same.all(0)) == [False, keeps_red]


def test_a_run_starts_from_an_export_and_never_tests_on_what_it_learnt(finished, colours, tmp_path):
    export = pigjax.export(finished.workdir, tmp_path / "export").folder
    shutil.copytree(colours, data := tmp_path / "data")
    (data / "green").rename(data / "grass")
    chosen = {"model.weights": export, "train.epochs": 1, "data.split_seed": 5}
    result = pigjax.train(tiny_config(data, chosen), tmp_path / "run")
    assert result.metrics["classes"] == ["blue", "grass", "red"]
    learnt = StoredModel.open(export).provenance.learnt
    tested = [c for c in StoredModel.open(result.workdir).provenance.clips if c.split == "test"]
    assert len(tested) >= 3
    assert not shares_footage(tested, learnt)
    unaware = open_dataset(tiny_config(data, {"data.split_seed": 5})).split.clips
    assert shares_footage([clip for clip in unaware if clip.split == "test"], learnt)


def test_a_starting_models_groups_are_held_out_only_if_no_others_are_left(tmp_path):
    def pens(count, day):
        places = itertools.product(range(count), "ab")
        return [
            Clip(tmp_path, f"{day}{n}{c}", c, group=str(n), digest=f"{day}{n}{c}")
            for n, c in places
        ]

    split = functools.partial(
        assign_splits, test_share=0.2, validation_share=0.2, learnt=pens(4, "mon")
    )
    for seed in range(5):
        roomy = split(pens(6, "tue"), seed=seed)
        assert {clip.group for clip in roomy.clips if clip.held_out} == {"4", "5"}
        assert not roomy.warnings
    assert "or the groups of held-out clips" in split(pens(4, "tue"), seed=0).warnings[0]
    with pytest.raises(UserError, match="has seen 8 of these 8 clips"):
        split(pens(4, "mon"), seed=0)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"model.peer": "resnet18"}, "model.peer is 'resnet18'. It must be resnet_small"),
        ({"data.flow_stack": 2}, "data.flow_stack is 2. It must be 1"),
    ],
)
def test_settings_that_do_not_suit_the_starting_model_are_named(twins, chosen, message):
    with pytest.raises(UserError, match=message):
        settings.check(tiny_config("", {"model.weights": twins.workdir, **chosen}, "tsml"))
