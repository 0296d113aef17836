"""The runner of the papers' tables."""

import dataclasses

import pandas as pd
import pytest

from experiments.papers import __main__ as runner
from experiments.papers.configs import Configs
from experiments.papers.table import Table, as_markdown, summarise
from pigjax import settings
from pigjax.errors import DivergenceError, UserError


@pytest.mark.parametrize("is_small", [False, True])
def test_every_run_is_valid_and_tables_share_theirs(is_small):
    configs, runs = Configs(is_small, None, ["--config.data.path=clips"]), {}
    for table in runner.TABLES.values():
        for run in table.runs.values():
            if config := configs.of(table, run, seed=0):
                runs[repr(settings.decisive(config))] = config
    assert len(runs) == 10 + 11  # PMB-SCN's without Kinetics, and TSML's.
    for config in runs.values():
        settings.check(config)


def test_a_lone_student_takes_half_the_rate_and_kinetics_needs_its_file(tmp_path):
    configs = Configs(False, tmp_path, ["--config.data.path=clips"])
    table = runner.TABLES["tsml_table5"]
    alone, twins = (
        configs.of(table, table.runs[n], 2) for n in ("resnet18", "resnet18 + resnet18")
    )
    assert (alone.train.learning_rate, twins.train.learning_rate, twins.seed) == (5e-4, 1e-3, 2)
    (tmp_path / "r3d18.pth").touch()
    table = runner.TABLES["pmbscn_table5"]
    found = [n for n, run in table.runs.items() if run.kinetics and configs.of(table, run, 0)]
    assert found == ["R3D-18, Kinetics"]
    with pytest.raises(UserError, match="chooses its own models"):
        Configs(False, None, ["--config.model.streams=rgb"])


def test_cells_hold_our_mean_and_spread_beside_the_papers_figure():
    table = Table("", "tsml", {}, dict, {"b": {"x": 90.5}, "a": {"x": 80}})
    summary = summarise(table, [{"a": {"x": 50}, "<i>|": {"y": 1}}, {"a": {"x": 70}}])
    assert as_markdown(summary).splitlines()[2:] == [
        "| b | not run [90.5] |  |",
        "| a | 60 ± 14 [80] |  |",
        r"| &lt;i&gt;\| |  | 1 |",
    ]


@pytest.mark.parametrize("name", runner.TABLES)
def test_a_table_is_written_from_its_runs_past_a_failure(
    name, finished, twins, tmp_path, monkeypatch, capsys
):
    """Two tiny runs stand in for all: the real ones take too long for a test."""
    with_new_pen = finished.metrics | {"new_pen": finished.metrics["test"]}
    results = {"pmbscn": dataclasses.replace(finished, metrics=with_new_pen), "tsml": twins}
    trained = []

    def train(config, under):
        trained.append(config)
        if len(trained) == 1:
            raise DivergenceError("The loss became nan")
        return results[config.method]

    monkeypatch.setattr("pigjax.train", train, raising=False)
    monkeypatch.setattr("jax.clear_caches", lambda: None)
    monkeypatch.setattr("pigjax.benchmark.timing.Timer.rates", lambda *arguments: [4.0])
    arguments = [name, f"--out={tmp_path}", "--seeds=2", "--small", "--config.data.path=clips"]
    assert runner.main(arguments) == 1
    page = capsys.readouterr().out
    assert "failed: The loss became nan" in page
    assert "do not reproduce the paper's accuracy" in page
    ours = pd.read_csv(tmp_path / f"{name}.csv").dropna(subset="mean")
    assert set(ours["seeds"]) == {1, 2}
    metrics = results[runner.TABLES[name].method].metrics["test"]
    expected = metrics["per_class"]["red"]["recall"] if name == "pmbscn_table6" else metrics["top1"]
    assert (ours["mean"] - 100 * expected).abs().min() < 1e-9
    assert len(list(tmp_path.glob("*.png"))) == len(runner.TABLES[name].figures)
