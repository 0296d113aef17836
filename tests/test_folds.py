"""Cross-validation: its splits, its pooled scores, and a whole run."""

import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pigjax
from pigjax.data.builder import Splitting
from pigjax.data.clips import Clip
from pigjax.data.folds import make_folds
from pigjax.data.splits import Split
from pigjax.errors import UserError
from pigjax.inference.pooling import group_interval
from pigjax.training.job import Job
from tests.runs import read_predictions, tiny_config


def clip(number, label, group="", split="train", file=None):
    name = f"{number if file is None else file}.mp4"
    return Clip(Path(name), name, label, number, number + 1, group, split, digest=name)


def splits(clips, **chosen):
    dataset = SimpleNamespace(split=Split(clips, ""), classes=sorted({c.label for c in clips}))
    return [fold.split for fold in make_folds(dataset, Splitting(**chosen))]


@pytest.mark.parametrize("seed", range(10))
def test_every_clip_is_tested_once_apart_from_its_group(seed):
    rng = np.random.default_rng(seed)
    groups = int(rng.integers(4, 12))
    labels = rng.choice(list("abc"), 120, p=[0.6, 0.3, 0.1])
    clips = [clip(n, label, f"pen{n % groups}") for n, label in enumerate(labels)]
    *folds, kept = splits([*clips, clip(999, "a", "far", "new_pen")], folds=4, seed=seed)
    tested = Counter(c.name for fold in folds for c in fold.clips if c.split == "test")
    assert tested == Counter(c.name for c in clips)
    for fold in folds:
        assert {c.split for c in fold.clips} == {"train", "validation", "test"}
        assert len({(c.group, c.split) for c in fold.clips}) == groups
    assert {c.split for c in kept.clips} == {"train", "validation", "new_pen"}


def test_events_without_groups_are_held_out_by_recording():
    *folds, kept = splits([clip(n, "ab"[n % 2], file=n // 6) for n in range(36)], folds=3)
    assert kept.kind == "3 folds by recording"
    assert all(len({(c.name, c.split) for c in fold.clips}) == 6 for fold in folds)


def test_a_class_in_one_group_is_named():
    clips = [clip(n, "ab"[n % 2], str(n // 6)) for n in range(24)] + [clip(99, "rare", "2")]
    assert "every clip of rare" in splits(clips, folds=4)[-1].warnings[-1]


def test_impossible_folds_are_explained():
    clips = [clip(n, "ab"[n % 2], str(n // 6)) for n in range(18)]
    with pytest.raises(UserError, match="only 3 independent groups"):
        splits(clips, folds=4)
    with pytest.raises(UserError, match="makes its own splits"):
        splits([*clips, clip(99, "a", "9", "test")], folds=3)
    with pytest.raises(UserError, match="starting model has seen 2"):
        splits(clips, folds=3, learnt=clips[:2])


def test_the_interval_over_groups_follows_how_they_differ():
    alike = [{"clips": 50, "top1": 0.5}] * 8
    unlike = [{"clips": 50, "top1": n % 2} for n in range(8)]
    assert group_interval(alike) == [0.5, 0.5]
    assert group_interval(unlike) == [0.125, 0.875]  # Of the binomial distribution.
    assert group_interval(unlike[:7]) is None


def test_a_run_pools_its_folds_and_keeps_a_model_of_all_clips(colours, tmp_path, monkeypatch):
    rows = [f"{path},{path.parent.name},<pen {path.stem}>" for path in sorted(colours.glob("*/*"))]
    table, run = tmp_path / "clips.csv", tmp_path / "run"
    table.write_text("\n".join(["path,label,group", *rows, "gone.mp4,red,<pen 0>"]))
    config, trainers = tiny_config(table, {"data.folds": 2}), set()
    fit = Job.fit
    monkeypatch.setattr(Job, "fit", lambda *given: trainers.add(given[2]) or fit(*given))
    metrics = pigjax.train(config, run).metrics
    assert len(trainers) == 1

    predictions, test = read_predictions(run), metrics["test"]
    assert sorted(predictions.index) == [row.split(",")[0] for row in rows]
    assert test["top1"] == (predictions["label"] == predictions["predicted"]).mean() > 0.6
    assert [group["clips"] for group in test["groups"].values()] == [3] * 8
    assert test["top1_group_interval"][0] <= test["top1"] <= test["top1_group_interval"][1]
    for number in (1, 2):
        own = predictions[predictions["fold"] == number]
        clips = json.loads((run / f"folds/{number}/model/model.json").read_text())["clips"]
        assert not {c["group"] for c in clips if c["split"] != "test"} & set(own["group"])
        np.testing.assert_allclose(own["p_red"], read_predictions(run / f"folds/{number}")["p_red"])
    assert "&lt;pen 3&gt;" in (run / "report.html").read_text()
    assert pigjax.load(run).predict(colours / "red/1.mp4").label == "red"

    monkeypatch.delattr(Job, "fit")  # A run that stopped before its report trains nothing again.
    (run / "metrics.json").unlink()
    assert pigjax.train(config, run).metrics == metrics
    table.write_text(table.read_text().replace("<pen 1>", "<pen 2>"))
    with pytest.raises(UserError, match="holds another run"):
        pigjax.train(config, run)
