"""Labelling videos and frames with a stored model."""

import io
import json
import shutil
import subprocess
import sys
import threading

import av
import numpy as np
import pandas as pd
import pytest

import pigjax
from pigjax.data.workers import merged, worker_count
from pigjax.errors import UserError
from pigjax.main import main
from tests.runs import coloured_clip, read_predictions


@pytest.fixture(scope="module")
def model(finished):
    return pigjax.load(finished.workdir, precision="float32")


@pytest.fixture
def mixed_folder(colours, tmp_path):
    shutil.copy(colours / "red/1.mp4", tmp_path / "=a.mp4")
    (tmp_path / "b.mp4").write_text("notes")
    (tmp_path / "pen 2").mkdir()
    shutil.copy(colours / "blue/2.mp4", tmp_path / "pen 2/猪.MP4")
    (tmp_path / "notes.txt").write_text("not a video")
    return tmp_path


def test_prediction_from_the_videos_repeats_the_runs(either_run, colours):
    expected = read_predictions(either_run.workdir)
    model = pigjax.load(either_run.workdir, precision="float32")
    results = model.predict_all(colours / path for path in expected.index)
    for (path, (label, probabilities)), row in zip(results, expected.itertuples(), strict=True):
        assert (path, label) == (str(colours / row.Index), row.predicted)
        assert probabilities["red"] == pytest.approx(row.p_red, abs=1e-4)


def test_frames_with_their_rate_give_what_their_video_does(either_run, colours):
    model, video = pigjax.load(either_run.workdir), colours / "green/4.mp4"
    with av.open(video) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    from_frames = model.predict(frames, fps=25)
    assert from_frames.probabilities == pytest.approx(model.predict(video).probabilities, abs=0.02)
    assert model.predict(iter(frames.repeat(2, axis=0)), fps=50) == from_frames


@pytest.mark.parametrize(
    ("frames", "fps", "message"),
    [
        (np.zeros((4, 24, 24, 3), np.uint8), None, "fps=25"),
        (np.zeros((4, 24, 24, 3), np.uint8), 0, "above 0"),
        (np.zeros((4, 24, 24, 3), np.uint8), 0.001, "longer than the limit"),
        (np.zeros((4, 24, 24, 3)), 25, "not float64"),
        (np.zeros((4, 3, 24, 24), np.uint8), 25, r"not uint8 \[3, 24, 24\]"),
        (np.zeros((24, 24, 3), np.uint8), 25, r"not uint8 \[24, 3\]"),
        ([], 25, "there are none"),
    ],
)
def test_unusable_frames_are_refused_with_the_cause(model, frames, fps, message):
    with pytest.raises(UserError, match=message):
        model.predict(frames, fps=fps)


def test_an_unreadable_file_gets_a_line_and_the_rest_go_on(finished, mixed_folder, capsys):
    arguments = ["predict", str(finished.workdir), str(mixed_folder), "--json", "gone.mp4"]
    assert main(arguments) == 1
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    names = [str(mixed_folder / name) for name in ("=a.mp4", "b.mp4", "pen 2/猪.MP4")]
    assert [line["path"] for line in lines] == [*names, "gone.mp4"]
    assert [line["label"] for line in lines] == ["red", None, "blue", None]
    assert sum(lines[0]["probabilities"].values()) == pytest.approx(1)
    assert [lines[0]["error"], lines[3]["error"]] == [None, "no such file"]


def test_the_table_and_the_csv_hold_the_same_lines(finished, mixed_folder, capsys, monkeypatch):
    monkeypatch.chdir(mixed_folder)
    arguments = ["predict", str(finished.workdir), "."]
    assert main([*arguments, "--csv=labels.csv"]) == main(arguments) == 1
    rows = capsys.readouterr().out.splitlines()
    assert [row.split()[0] for row in rows] == ["red", "error", "blue"]
    table = pd.read_csv("labels.csv")
    assert list(table) == ["path", "label", "confidence", "p_blue", "p_green", "p_red", "error"]
    assert table["path"][0] == "'=a.mp4"
    assert table["confidence"][0] == table["p_red"][0]
    main([*arguments, "--csv"])
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(capsys.readouterr().out)), table)
    for taken in ("labels.csv", "b.mp4"):
        with pytest.raises(SystemExit):
            main([*arguments, "--csv", taken])


def test_sizes_and_lengths_share_one_compiled_network(finished, tmp_path):
    for n in range(8):
        coloured_clip(tmp_path / f"{n}.mp4", "red", n, 1 + 9 * n, (24 + 2 * n, 48 - 2 * n))
    model = pigjax.load(finished.workdir)
    assert [result.label for _, result in model.predict_all(tmp_path)] == ["red"] * 8
    assert model.scorer._run._cache_size() == 1


def test_workers_run_only_a_little_ahead_and_stop_with_their_reader():
    made, ahead, threads = [], threading.Event(), threading.active_count()

    def stream():
        for number in range(10_000):
            made.append(number)
            if len(made) > worker_count():
                ahead.set()
            yield number

    items = merged([stream() for _ in range(100)])
    next(items)
    assert ahead.wait(30)
    items.close()
    assert len(made) <= 4 * worker_count() + 1
    assert threading.active_count() <= threads


def test_a_workers_exception_reaches_the_reader():
    with pytest.raises(ZeroDivisionError):
        list(merged([range(3), (1 / n for n in (1, 0))]))


def test_python_exits_though_workers_were_left_waiting():
    program = "from pigjax.data.workers import merged; r = merged([range(99)] * 9); next(r)"
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_a_folder_without_videos_gets_its_own_line(model, colours, tmp_path):
    (_, error), (_, result) = model.predict_all([tmp_path, colours / "red/1.mp4"])
    assert "holds no videos" in error.cause
    assert result.label == "red"
