"""The clock, bouts, budgets and agreement, from tables alone."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, f1_score

from pigjax.analysis import agreement, bouts, budgets
from pigjax.analysis.recordings import Recording, list_recordings, placed
from pigjax.analysis.store import Finished
from pigjax.errors import UserError
from pigjax.reports import time_charts
from tests.reading import table


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2027-02-01T07:05:00", "2027/2/13 7:05"], None),
        (["1.2.2027 07:05", "13.02.2027 07:05:00"], None),
        (["2/1/2027 7:05 AM", "2/13/2027 7:05 am"], None),
        (["01/02/2027 07:05", "13/02/2027 07:05"], None),
        (["20270201_070500", "13 Feb 2027 07:05"], None),
        (["2027-02-01 07:05+01:00", "2027-02-13 08:05+02:00"], None),
        (["01/02/2027 07:05", "02/02/2027 07:05"], "row 2.*day or month"),
        (["2027-02-01", "2027-02-13"], "row 2.*time of day"),
        (["07:05", "08:05"], "row 2.*time of day"),
        (["2027-02-01 07:05", ""], "row 3.*empty"),
    ],
)
def test_start_times_are_read_or_refused(tmp_path, times, expected):
    source = table(
        tmp_path / "r.csv", "path,start_time", *(f"{n}.mp4,{time}" for n, time in enumerate(times))
    )
    if expected:
        with pytest.raises(UserError, match=expected):
            list_recordings(source, None, None)
    else:
        found = [own.start_time for own in list_recordings(source, None, None)]
        assert found == [datetime(2027, 2, day, 7, 5) for day in (1, 13)]


def files_at(starts, seconds):
    origin = datetime(2027, 1, 1, 22, 30)
    listed = [
        Recording(Path(), f"{n}.mp4", "pen", origin + timedelta(seconds=s))
        for n, s in enumerate(starts)
    ]
    return placed(dict.fromkeys(listed, Finished("", seconds, ["x"])))


def test_time_that_two_files_share_counts_once_or_is_refused():
    assert [(own.skip_s, own.continues) for own in files_at([0, 97, 198, 400], 100)] == [
        (0, False),
        (3, True),
        (0, True),
        (0, False),
    ]
    with pytest.raises(UserError, match=r"1\.mp4 starts 50 s before 0\.mp4 ends"):
        files_at([0, 50], 100)


@pytest.mark.parametrize("seed", range(5))
def test_bouts_and_budgets_keep_every_second(seed):
    rng, labelling = np.random.default_rng(seed), bouts.Labelling("abc", 300, 0.4)
    starts, parts, labels = [0, 4000, 8000, 20000], [], {}
    for file, offset in enumerate(starts):
        edges = np.flatnonzero(rng.random(40) < 0.9) * 100
        cells = np.column_stack([edges, edges + 100, rng.dirichlet([0.3] * 3, len(edges))])
        own = labelling.windows(cells, cells).assign(file=file, subject="x")
        labels |= dict(zip(edges + offset, own["label"], strict=True))
        parts.append(bouts.runs(own))
    parts, files = pd.concat(parts, ignore_index=True), files_at(starts, 4000)
    joined = bouts.across_files(parts, files)
    assert len(joined) == sum(labels.get(time - 100) != label for time, label in labels.items())
    budget = budgets.budget(parts, files, "abc")
    for row in budget.itertuples():
        start = (row.hour - files[0].recording.start_time).total_seconds()
        assert row.seconds == 100 * sum(
            start <= time < start + 3600 and label == row.label for time, label in labels.items()
        )
    assert budget["seconds"].sum() == joined["duration_s"].sum() == 100 * len(labels)
    days = time_charts.ethogram(parts, files, "abc").axes[0].get_yticklabels()
    assert [day.get_text() for day in days] == ["pen, 2027-01-01", "pen, 2027-01-02"]


def test_smoothing_removes_a_flicker_but_does_not_reach_over_a_gap():
    starts = np.array([0, 1, 2, 3, 4, 50])
    cells = np.column_stack([starts, starts + 1, np.eye(2)[[0, 0, 1, 0, 0, 1]]])
    labels = (
        bouts.Labelling("ab", seconds, 0.6).windows(cells, cells)["label"] for seconds in (0, 3)
    )
    assert list(map("".join, labels)) == ["aabaab", "aaaaab"]


def test_scores_from_seconds_are_those_of_samples():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=500)
    found = np.where(rng.random(500) < 0.6, truth, rng.integers(4, size=500))  # 3 is uncertain.
    confusion = np.zeros((3, 5))
    np.add.at(confusion, (truth, found), 1)
    confusion[0, 4] = 99  # Unobserved time is in no score.
    scores = agreement.scores(confusion, "abc")
    assert scores["kappa"] == pytest.approx(cohen_kappa_score(truth, found))
    f1s = f1_score(truth, found, labels=range(3), average=None)
    assert [row["f1"] for row in scores["per_class"].values()] == pytest.approx(f1s)


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("north/ch01_20270201_070509.MP4", "{pen}/*_%Y%m%d_%H%M%S", ("north", 9)),
        ("north/Pen 3 (a) 01.02.2027 07-05.avi", "pen {pen} (a) %d.%m.%Y %H-%M.avi", ("3", 0)),
        ("20270201/070509_070959.dav", "%Y%m%d\\%H%M%S_*", ("", 9)),
        ("a_20270201070509_20270201080000.mp4", "*_%Y%m%d%H%M%S*", ("", 9)),
        ("x20270201070509.mp4", "%Y%m%d%H%M%S", "x20270201070509.mp4 does not fit"),
        ("20271301070509.mp4", "%Y%m%d%H%M%S", "gives no time.*month"),
        ("pen_1_cam_202702010705.mp4", "{pen}_*_%Y%m%d%H%M", "could be 'pen' or 'pen_1'"),
        ("20270201.mp4", "%Y%m%d", "each of %Y %m %d %H %M once"),
    ],
)
def test_names_give_the_pen_and_the_clock_or_are_refused(tmp_path, name, pattern, expected):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            list_recordings(tmp_path, None, None, pattern)
    else:
        [found] = list_recordings(tmp_path, None, None, pattern)
        assert (found.pen, found.start_time) == (
            expected[0],
            datetime(2027, 2, 1, 7, 5, expected[1]),
        )
