"""What `benchmark` and `compare` report. No test here judges a speed."""

import dataclasses
import functools
import json
import os
import signal

import jax
import pandas as pd
import pytest

from pigjax.benchmark import timing
from pigjax.benchmark.measurement import Measurement
from pigjax.devices import naming_exhaustion
from pigjax.errors import DoesNotFitError, UserError
from pigjax.main import main
from pigjax.models.network import Network
from tests.runs import command, cpu_devices

QUICK = [
    "--rounds=2",
    "--seconds=0.01",
    "--config.data.crop_size=32",
    "--config.train.batch_size=4",
]
STEP = Measurement(
    "train_step", "pmbscn34", "32x224x224", batch_size=8, precision="bfloat16", devices=1, cores=16
)


def benchmark(*arguments, **options):
    out, _ = command("benchmark", "--json", *QUICK, *arguments, **options)
    return [json.loads(line) for line in out.splitlines()]


def result_file(path, *results):
    path.write_text("".join(f"{result.to_json()}\n" for result in results))
    return str(path)


@pytest.mark.slow
def test_each_task_is_measured_and_traced(tmp_path):
    (tmp_path / "mine.jsonl").write_text(f"{STEP.to_json()}\n")
    files = [f"--out={tmp_path / 'mine.jsonl'}", f"--trace={tmp_path}"]
    rows = benchmark("--config=pmbscn:small", "--config.data.frames=4", *files)
    assert [row["task"] for row in rows] == ["train_step", "train", "predict"]
    assert [row["view"] for row in rows] == ["4x32x32", "4x32x32", "30 of 4x32x32"]
    forward = Network(["pmbscn_small"], 5).flops(4, 32, 32)
    for row, flops in zip(rows, (3 * forward, 3 * forward, 30 * forward), strict=True):
        assert 0 < row["slowest"] <= row["clips_per_s"] <= row["fastest"]
        assert row["model_flops_per_s"] == pytest.approx(flops * row["clips_per_s"])
        assert row["matmul_share"] == row["model_flops_per_s"] / row["matmul_flops_per_s"]
        assert min(row["compile_s"], row["peak_memory_bytes"], len(row["card"])) > 0
        assert (row["rounds"], row["error"]) == (2, None)
        assert f"jax {jax.__version__}" in row["versions"]
    stored = (tmp_path / "mine.jsonl").read_text().splitlines()
    assert list(map(json.loads, stored)) == [dataclasses.asdict(STEP), *rows]
    assert len(list(tmp_path.glob("*/plugins/profile/*/perfetto_trace.json.gz"))) == 3


@pytest.mark.slow
def test_a_sweep_goes_on_past_sizes_that_fail():
    sweep = ["--tasks=train_step", "--batch-sizes=1000000,3,2", "--devices=2,1"]
    wide = ["--config.data.crop_size=224", "--config.model.streams=rgb"]
    rows = benchmark("--config=tsml:small", *wide, *sweep, env=cpu_devices(2))
    assert [(row["batch_size"], row["devices"]) for row in rows] == [
        (b, n) for b in (10**6, 3, 2) for n in (1, 2)
    ]
    assert [(row["error"] or "")[:13] for row in rows] == ["Out of memory"] * 2 + [
        "",
        "train.batch_s",
        "",
        "",
    ]
    assert rows[5]["scaling_efficiency"] == rows[5]["clips_per_s"] / (2 * rows[4]["clips_per_s"])


@pytest.mark.slow
def test_all_modes_in_bfloat16_on_the_users_clips(colours):
    chosen = ["--config.data.frames=4", f"--config.data.path={colours}", "--precisions=bfloat16"]
    rows = benchmark("--config=pmbscn:small", "--all-modes", *chosen)
    assert [row["mode"] for row in rows] == ["", "device", "stream", "exact", "one_pass"]
    assert [row["data"] == "own" for row in rows] == [row["task"] == "train" for row in rows]
    assert {(row["precision"], row["error"]) for row in rows} == {("bfloat16", None)}


def test_rounds_grow_to_their_length_and_give_true_rates(monkeypatch):
    counts = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(counts) / 50 + len(counts) / 10)
    rates = timing.Timer(rounds=3, round_s=2).rates(counts.append, per_unit=8)
    assert counts[-3:] == [counts[-1]] * 3
    assert 2 <= counts[-1] / 50 + 0.1 < 3
    assert rates == pytest.approx([8 * counts[-1] / (counts[-1] / 50 + 0.1)] * 3)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_running_out_of_memory_is_named_however_it_shows():
    with pytest.raises(DoesNotFitError, match="killed the process"):
        timing.isolated(die)
    with pytest.raises(DoesNotFitError, match="Lower the batch size"), naming_exhaustion():
        jax.numpy.zeros(2**50, "uint8").block_until_ready()


def test_another_failure_is_not_called_a_lack_of_memory():
    with pytest.raises(UserError, match=r"^The process failed with status 1"):
        timing.isolated(functools.partial(int, "one"))


def test_files_from_several_machines_merge(tmp_path, capsys):
    first = dataclasses.replace(STEP.with_rates([290, 310, 300]), card="Card $A$", driver="1.2")
    other_driver = dataclasses.replace(first.with_rates([280.5]), driver="3.4")
    full = dataclasses.replace(STEP, card="=Card B", error="Out of memory: a batch needs more.")
    files = [
        result_file(tmp_path / "a.jsonl", first, other_driver),
        result_file(tmp_path / "b.jsonl", full, first),
    ]
    assert (
        main(["compare", *files, f"--figure={tmp_path}/all.png", f"--csv={tmp_path}/all.csv"]) == 0
    )
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[2:5] == [
        "train_step 8 bfloat16 1 Card $A$ 300 (290 to 310)",
        "train_step 8 bfloat16 1 Card $A$ (2) 280 (280 to 280)",
        "train_step 8 bfloat16 1 =Card B does not fit [1]",
    ]
    assert "Card $A$ (2): 16 cores, driver 3.4" in lines
    assert list(pd.read_csv(tmp_path / "all.csv")["card"]) == ["Card $A$", "Card $A$", "'=Card B"]
    assert (tmp_path / "all.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no results"),
        (b"\n\ntask mode batch\n", "line 3, is not a result"),
        (b'{"task": "train", "error": "x", "fastest": Infinity}', "fastest is inf"),
        (b'{"path": "a.mp4"}', "names no task"),
        (
            b'{"task": "train", "model": "m", "view": "v", "clips_per_s": "3,5"}',
            "clips_per_s is '3,5'",
        ),
        (b'{"task": "train", "model": "m", "view": "v"}', "neither a rate nor an error"),
    ],
)
def test_other_files_are_refused_by_name(content, message, tmp_path, capsys):
    (tmp_path / "other.txt").write_bytes(content)
    assert main(["compare", str(tmp_path / "other.txt")]) == 2
    error = capsys.readouterr().err
    assert "other.txt" in error
    assert message in error


@pytest.mark.parametrize(
    "flag", ["--tasks=fly", "--batch-sizes=0", "--precisions=fp8", "--rounds=0"]
)
def test_a_wrong_sweep_is_refused(flag, capsys):
    assert main(["benchmark", "--config=pmbscn", flag]) == 2
    assert "It must be" in capsys.readouterr().err
