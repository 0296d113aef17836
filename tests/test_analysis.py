"""Long recordings: windows, bouts, budgets, agreement, faults and the report."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import pigjax
from pigjax.analysis import bouts, windows
from pigjax.analysis.store import Store
from pigjax.data.sources import Reading, read_source
from pigjax.errors import UserError
from pigjax.formats.video import probe
from pigjax.main import main
from tests.reading import table
from tests.runs import command, frozen_config, still_frames
from tests.videos import make_video, spoil

TABLES = ("windows.csv", "bouts.csv", "budget.csv")


def recording(path, *script, **options):
    return make_video(path, list(still_frames(*script)), fps=10, **options)


def assert_bouts(found, expected, within=2):
    long = found[found["duration_s"] > 3]
    assert long["label"].tolist() == [label for label, *_ in expected]
    np.testing.assert_allclose(
        long[["start_s", "stop_s"]], [span for _, *span in expected], atol=within
    )


@pytest.fixture(scope="module")
def pen(frozen, tmp_path_factory):
    """Two consecutive files across an hour, one after a gap, and one that is missing."""
    folder = tmp_path_factory.mktemp("pen")
    recording(folder / "a.mp4", ("red", 20), ("green", 20))
    recording(folder / "b.mp4", ("green", 10), ("blue", 30))
    recording(folder / "c.mp4", ("blue", 10))
    times = {"b": "08:00:10", "a": "07:59:30", "c": "08:05:00", "gone": "09:00:00"}
    rows = (f"{name}.mp4;=<b>pen;31.01.2027 {time}" for name, time in times.items())
    table(folder / "pen.csv", "Path;Pen;Start time", *rows)
    table(
        folder / "events.csv",
        "path,label,start_s,stop_s",
        "a.mp4,Red,0,15",
        "a.mp4,blue,25,30",
        "x.mp4,red,0,5",
    )
    return pigjax.analyze(
        frozen.workdir,
        folder / "pen.csv",
        folder / "out",
        events=folder / "events.csv",
        overlay=True,
    )


def test_bouts_go_on_across_consecutive_files_and_not_across_gaps(pen):
    assert_bouts(pen.bouts, [("red", 0, 20), ("green", 20, 50), ("blue", 10, 40), ("blue", 0, 10)])
    assert pen.bouts["start_time"].iloc[-1] == "2027-01-31 08:05:00.000"
    assert pen.bouts["duration_s"].sum() == pytest.approx(90)
    assert pen.summary["unreadable"] == [{"clip": "gone.mp4", "cause": "no such file"}]


def test_budgets_are_shares_of_observed_time_by_the_clock(pen):
    budget = pd.read_csv(pen.folder / "budget.csv").set_index(["hour", "label"])
    assert set(budget["pen"]) == {"'=<b>pen"}
    early, late = (budget.loc[f"2027-01-31 0{hour}:00:00"] for hour in (7, 8))
    np.testing.assert_allclose(early["share"], [0, 1 / 3, 2 / 3, 0], atol=0.07)
    np.testing.assert_allclose(late["share"], [2 / 3, 1 / 3, 0, 0], atol=0.07)
    np.testing.assert_allclose(late[["observed_s", "coverage"]], [[60, 1 / 60]] * 4, atol=1e-4)


def test_agreement_is_over_scored_time(pen):
    scores = json.loads((pen.folder / "analysis.json").read_text())["agreement"]
    assert (scores["scored_s"], scores["agreement"]) == (20, pytest.approx(0.75))
    errors = [row["budget_error_points"] for row in scores["per_class"].values()]
    assert errors == pytest.approx([-25, 25, 0])
    assert list(scores["days"]) == ["2027-01-31"]
    assert "events in other recordings: 1" in pen.summary["warnings"][0]


def test_the_project_reads_back_to_the_same_bouts(pen):
    clips = read_source(pen.folder / "bouts.boris", Reading()).clips
    cells = pd.read_csv(pen.folder / "windows.csv").query("label != 'uncertain'")
    runs = [
        (path, *row)
        for path, own in cells.groupby("path")
        for row in bouts.runs(own)[["label", "start_s", "stop_s"]].to_numpy()
    ]
    assert [(clip.path.name, clip.label, *clip.span) for clip in clips] == runs


def test_the_overlay_lasts_as_long_as_its_video(pen):
    assert probe(next(pen.folder.glob("overlay/a.*"))).duration_s == pytest.approx(40, abs=0.1)


def test_the_report_opens_in_a_browser(pen, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("install Chromium")
    probe_script = (
        "<script>onload = () => "
        "document.title = [...document.images].map(i => i.naturalWidth)</script>"
    )
    page = table(tmp_path / "report.html", (pen.folder / "report.html").read_text(), probe_script)
    quiet = (
        "headless no-sandbox disable-gpu disable-quic no-first-run dump-dom "
        "disable-background-networking disable-component-update disable-sync"
    )
    flags = [f"--{flag}" for flag in (*quiet.split(), f"user-data-dir={tmp_path}/profile")]
    dom = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    widths = list(map(int, re.search("<title>(.*)</title>", dom)[1].split(",")))
    assert widths[:2] == [1500, 1500]
    assert len(widths) > 8
    assert min(widths) > 0
    assert "=&lt;b&gt;pen" in dom
    assert "gone.mp4: no such file" in dom


def test_a_corrected_project_and_other_results_are_kept(frozen, tmp_path):
    video, out = recording(tmp_path / "a.mp4", ("red", 4)), tmp_path / "out"
    for smooth_s in (0, 9):
        assert (
            pigjax.analyze(frozen.workdir, video, out, smooth_s=smooth_s).summary["boris"]
            == "bouts.boris"
        )
    (out / "bouts.boris").write_text("corrected")
    assert pigjax.analyze(frozen.workdir, video, out).summary["boris"] == "bouts-2.boris"
    assert (out / "bouts.boris").read_text() == "corrected"
    with pytest.raises(UserError, match="holds other results"):
        pigjax.analyze(frozen.workdir, video, frozen.workdir)


def test_the_papers_models_analyse_too(either_run, tmp_path):
    video = recording(tmp_path / "a.mp4", ("red", 12), ("blue", 12))
    found = pigjax.analyze(either_run.workdir, video, tmp_path / "out", min_confidence=0)
    cells = pd.read_csv(found.folder / "windows.csv").filter(regex="^p_")
    for row, colour in ((3, "red"), (-3, "blue")):
        alone = pigjax.load(either_run.workdir).predict(still_frames((colour, 3)), fps=10)
        np.testing.assert_allclose(cells.iloc[row], list(alone.probabilities.values()), atol=0.1)
    assert found.budget[["path", "hour", "observed_s"]].iloc[0].tolist() == ["a.mp4", 0, 24]


def test_damage_is_unobserved_and_low_confidence_uncertain(frozen, tmp_path, capsys):
    video = spoil(recording(tmp_path / "a.ts", ("red", 20), options={"g": "10"}), 8, 12)
    [(start, stop)] = probe(video).lost
    assert (
        main(
            [
                "analyze",
                str(frozen.workdir),
                str(tmp_path),
                f"--out={tmp_path}/out",
                "--min-confidence=1",
            ]
        )
        == 0
    )
    assert_bouts(
        pd.read_csv(tmp_path / "out/bouts.csv"),
        [("uncertain", 0, start), ("uncertain", stop, 20)],
        0.01,
    )
    assert "uncertain 100.0%" in capsys.readouterr().out
    assert json.loads((tmp_path / "out/analysis.json").read_text())["damaged"][0]["clip"] == "a.ts"


@pytest.fixture
def two_pigs(tmp_path):
    halves = still_frames(("red", 10), ("blue", 10)), still_frames(("green", 20))
    make_video(tmp_path / "a.mp4", list(np.concatenate(halves, axis=2)), fps=10)
    rows = [
        f"{n},{pig},{32 * pig - 24},4,16,16"
        for n in range(1, 201)
        for pig in (1, 2)
        if pig == 1 or not 50 < n <= 150
    ]
    return table(tmp_path / "a.txt", *rows)


def test_each_track_is_a_subject_of_one_decoding_and_absence_is_unobserved(
    frozen, two_pigs, monkeypatch
):
    passes, decode = [], windows.decode_video
    monkeypatch.setattr(windows, "decode_video", lambda *given: passes.append(1) or decode(*given))
    folder = two_pigs.parent
    events = table(
        folder / "events.csv",
        "path,subject,label,start_s,stop_s",
        "a.mp4,pig 2,green,0,20",
        "a.mp4,pig 1,red,0,5",
    )
    found = pigjax.analyze(
        frozen.workdir, folder, folder / "out", tracks=folder, events=events, overlay=True
    )
    assert len(passes) == 1
    assert_bouts(
        found.bouts, [("red", 0, 10), ("blue", 10, 20), ("green", 0, 5), ("green", 15, 20)]
    )
    assert found.budget.groupby("subject")["seconds"].sum().tolist() == pytest.approx([20, 10])
    assert found.summary["agreement"].items() >= {"scored_s": 15, "unobserved_s": 10}.items()
    again = pigjax.analyze(
        frozen.workdir, folder, folder / "out", tracks=folder
    )  # Not of its overlay.
    assert (again.summary["recordings"], len(passes)) == (1, 1)


def test_regions_are_subjects(frozen, two_pigs):
    regions = table(
        two_pigs.parent / "regions.csv", "Region;Left;Top;Width;Height", "trough;32;0;32,0;24"
    )
    found = pigjax.analyze(
        frozen.workdir, two_pigs.with_suffix(".mp4"), two_pigs.parent / "out", tracks=regions
    )
    assert found.bouts[["subject", "label", "duration_s"]].to_numpy().tolist() == [
        ["trough", "green", 20]
    ]


def test_a_model_of_crops_is_not_run_on_a_whole_pen(two_pigs):
    spans = [f"a.mp4,1,{'red' if n < 10 else 'blue'},{n},{n + 2},a.txt" for n in range(0, 20, 2)]
    clips = table(two_pigs.parent / "clips.csv", "path,subject,label,start_s,stop_s,tracks", *spans)
    run = pigjax.train(frozen_config(clips), two_pigs.parent / "run").workdir
    arguments = run, two_pigs.with_suffix(".mp4"), two_pigs.parent / "out"
    with pytest.raises(UserError, match="crops of one animal"):
        pigjax.analyze(*arguments)
    assert set(pigjax.analyze(*arguments, whole_frame=True).bouts["subject"]) == {"all"}


def test_a_stopped_analysis_resumes_to_the_same_tables(frozen, tmp_path, monkeypatch):
    video = recording(tmp_path / "a.mp4", ("red", 14), ("blue", 9), ("green", 17))
    whole = pigjax.analyze(frozen.workdir, video, tmp_path / "whole")
    monkeypatch.setattr(windows, "STRETCH_S", 8)  # Nor does the length of a stretch matter.
    added, add = [], Store.add

    def add_until_stopped(*given):
        added.append(given[3])
        if len(added) == 3:
            raise KeyboardInterrupt
        add(*given)

    monkeypatch.setattr(Store, "add", add_until_stopped)
    with pytest.raises(KeyboardInterrupt):
        pigjax.analyze(frozen.workdir, video, tmp_path / "parts")
    pigjax.analyze(frozen.workdir, video, tmp_path / "parts")
    assert len(added) == len(set(added)) + 1 == 6
    for name in TABLES:
        pd.testing.assert_frame_equal(
            *(pd.read_csv(folder / name) for folder in (whole.folder, tmp_path / "parts")),
            atol=2e-4,
        )


@pytest.mark.slow
def test_the_demonstration_finds_each_pigs_budget(tmp_path):
    """At under half the encoder's usual side, which is quick and less exact."""
    flags = f"--out={tmp_path}", "--minutes=3", "--config.data.crop_size=70"
    command("demo", *flags, env={"XLA_FLAGS": ""})
    truth = pd.read_csv(tmp_path / "farm/truth.csv").eval("seconds = stop_s - start_s")
    found = pd.read_csv(tmp_path / "analysis/budget.csv").query("label != 'uncertain'")
    truth, found = (
        own.pivot_table("seconds", "subject", "label", "sum", 0) / 180 for own in (truth, found)
    )
    assert truth.shape == (4, 6)
    np.testing.assert_allclose(found, truth, atol=0.07)


def test_a_stray_track_is_unobserved_and_another_videos_tracks_are_refused(frozen, two_pigs):
    folder, rows = two_pigs.parent, two_pigs.read_text().split("\n")
    table(two_pigs, *rows, *(f"{n},9,500,4,16,16" for n in range(1, 30)), "40,1000,3,3,0,9")
    found = pigjax.analyze(frozen.workdir, folder, folder / "out", tracks=two_pigs)
    assert set(found.bouts["subject"]) == {"1", "2"}
    assert "9 in a.mp4" in found.summary["warnings"][0]
    with pytest.raises(UserError, match="up to frame 2000, and the video has only 200"):
        pigjax.analyze(
            frozen.workdir, folder, folder / "out", tracks=table(two_pigs, *rows, "2000,1,3,3,9,9")
        )


def test_a_project_is_in_the_players_time_and_may_cover_other_videos(frozen, tmp_path):
    for pen, colour in (("north", "red"), ("south", "blue"), ("gone", "green")):
        recording(tmp_path / pen / f"{'x' if pen == 'gone' else 'cam'}.mp4", (colour, 4))
    pigjax.analyze(frozen.workdir, tmp_path, tmp_path / "all", fps=5)
    project = tmp_path / "study.boris"
    project.write_text((tmp_path / "all/bouts.boris").read_text().replace(str(tmp_path), "C:/pigs"))
    assert json.loads(project.read_text())["observations"]["north/cam.mp4"]["events"][-1][0] == 4
    shutil.rmtree(tmp_path / "gone")
    found = pigjax.analyze(
        frozen.workdir, tmp_path / "north", tmp_path / "one", events=project, fps=5
    )
    assert found.summary["agreement"].items() >= {"scored_s": 8, "agreement": 1}.items()
    shutil.rmtree(tmp_path / "south")
    with pytest.raises(UserError, match="both match"):
        pigjax.analyze(frozen.workdir, tmp_path / "north", tmp_path / "one", events=project)


def test_a_recording_of_mere_glimpses_has_no_bouts_and_no_coverage(frozen, two_pigs):
    folder = two_pigs.parent
    found = pigjax.analyze(
        frozen.workdir, folder, folder / "out", tracks=table(two_pigs, "5,1,3,3,9,9"), overlay=True
    )
    assert found.bouts.empty
    assert found.budget["coverage"].tolist() == [0] * 4
    assert "No subject was observed" in (found.folder / "report.html").read_text()


def test_a_folder_is_put_on_the_clock_by_its_names(frozen, tmp_path):
    for name in ("b-31012027-235956", "a-01022027-000000"):
        recording(tmp_path / f"north/{name}.mp4", ("red", 4))
    flags = "--names={pen}/*-%d%m%Y-%H%M%S", f"--out={tmp_path}/out"
    assert main(["analyze", str(frozen.workdir), str(tmp_path), *flags]) == 0
    found = pd.read_csv(tmp_path / "out/bouts.csv")[["pen", "start_time", "duration_s"]]
    assert found.to_numpy().tolist() == [["north", "2027-01-31 23:59:56.000", 8]]
