"""Labels from BORIS, CVAT and the Edinburgh dataset."""

import json
import shutil

import numpy as np
import pytest

import pigjax
from pigjax.data.decoding import Sampling, decode_frames_of
from pigjax.data.sources import Reading, read_source
from pigjax.errors import UserError
from pigjax.formats import boris
from tests.reading import table
from tests.runs import frozen_config
from tests.scoring import events, project, state
from tests.videos import make_video


@pytest.fixture
def folder(tmp_path):
    """With a.mp4 and, further down, b.mp4: ten seconds each, at 10 frames a second."""
    make_video(tmp_path / "a.mp4", 100, fps=10)
    make_video(tmp_path / "videos/b.mp4", 100, fps=10)
    return tmp_path


ACROSS = [
    ("a.mp4", "", "eat", 1, 2),
    ("a.mp4", "sow", "lie", 8, 10),
    ("videos/b.mp4", "sow", "lie", 0, 10),
]


def test_a_project_runs_on_across_its_playlist_from_its_offset(folder):
    marks = [*state("eat", 101, 102), [103, "", "bite", "", ""], *state("lie", 108, 120.004, "sow")]
    source = project(folder, marks, offset=100)
    assert events(source) == ACROSS
    assert read_source(source, Reading()).notes == [
        "Left out of the labels: point events: 1; observations without video: 1."
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Observation id,Media file,Total length,Subject,Behavior,Behavior type,Start (s),Stop (s)\n"
        "o,/x/a.mp4,20.0,No focal subject,eat,STATE,1,2\no,/x/a.mp4,20.0,sow,lie,STATE,8,20.003\n"
        "o,/x/b.mp4,20.0,sow,bite,POINT,13,13\n",
        "Observation id;Source;Time offset (s);Subject;Behavior;Behavior type;"
        "Start (s);Stop (s);Media file name\n"
        'o;"player #1:a.mp4;b.mp4";0,5;No focal subject;eat;STATE;1,5;2,5;a.mp4\n'
        'o;"player #1:a.mp4;b.mp4";0,5;sow;lie;STATE;8,5;20,5;a.mp4\n',
        "Observation id\to\n\nPlayer #1\ta.mp4\nPlayer #1\tb.mp4\nPlayer #2\tside.mp4\n"
        "Time offset (s)\t-1.0\n\n"
        "Time\tMedia file path\tSubject\tBehavior\tStatus\n"
        "0\ta.mp4\t\teat\tSTART\n1\ta.mp4\t\teat\tSTOP\n"
        "7\ta.mp4\tsow\tlie\tSTART\n19\tb.mp4\tsow\tlie\tSTOP\n",
        "Observation id,Source,Subject,Behavior,Behavior type,Time\n"
        + "".join(
            f"o,player #1:a.mp4;b.mp4|player #2:side.mp4,{row}\n"
            for row in (
                ",eat,START,1",
                ",eat,STOP,2",
                "sow,lie,START,8",
                "sow,bite,POINT,9",
                "sow,lie,STOP,20",
            )
        ),
    ],
    ids=["aggregated 7", "aggregated 8", "tabular 7", "tabular 8"],
)
def test_every_export_gives_what_the_project_does(folder, text):
    assert events(table(folder / "export.csv", text)) == ACROSS


def test_an_export_that_omits_an_earlier_video_is_refused(folder):
    text = (
        "Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)\n"
        "b.mp4,14,eat,STATE,5,6\n"
    )
    with pytest.raises(UserError, match=r"cannot be placed.*\.boris"):
        events(table(folder / "export.csv", text))


def test_states_pair_up_by_subject_and_modifier(folder):
    marks = [*state("eat", 1, 4, "x"), *state("eat", 2, 5, "y"), *state("eat", 3, 6, "x", "fast")]
    assert [event[3:] for event in events(project(folder, marks))] == [(1, 4), (2, 5), (3, 6)]


def test_an_unpaired_start_and_an_unmatched_video_are_named(folder):
    with pytest.raises(UserError, match="'day 1', event 3: 'lie' starts at 5 s and never stops"):
        events(project(folder, [*state("eat", 1, 2), state("lie", 5, 6)[0]]))
    rows = (
        "Time,Media file path,Behavior,Status\n"
        "1,a.mp4,eat,START\n2,a.mp4,eat,START\n3,a.mp4,eat,STOP\n"
    )
    with pytest.raises(UserError, match="row 2: 'eat' starts at 1 s"):
        events(table(folder / "export.csv", rows))
    with pytest.raises(UserError, match=r"no video named c\.mp4"):
        events(project(folder, state("eat", 1, 2), ["D:/c.mp4"]))


def test_folders_decide_between_videos_of_one_name(folder):
    make_video(folder / "pen2/b.mp4", 30, fps=10)
    assert events(project(folder, state("eat", 1, 2), ["E:\\Pen2\\b.mp4"]))[0][0] == "pen2/b.mp4"
    source = project(folder, state("eat", 1, 2), ["E:\\b.mp4"])
    with pytest.raises(UserError, match="could be any of"):
        events(source)
    assert events(source, videos=folder / "videos")[0][0] == "b.mp4"


def test_overlaps_belong_to_neither_unless_labels_are_merged_or_dropped(folder):
    source = project(folder, [*state("lie", 0, 9), *state("eat", 2, 4)])
    assert [event[2:] for event in events(source)] == [("lie", 0, 2), ("lie", 4, 9)]
    assert "overlaps with another behaviour: 2" in read_source(source, Reading()).notes[0]
    assert [event[2:] for event in events(source, labels="LIE=")] == [("eat", 2, 4)]
    assert {event[2] for event in events(source, labels="lie=rest, eat = rest")} == {"rest"}
    with pytest.raises(UserError, match=r"No clip has the label 'sit'.*eat, lie"):
        events(source, labels="sit=rest")


@pytest.mark.parametrize("seed", range(5))
def test_a_written_project_reads_back_and_no_time_has_two_labels(folder, seed):
    rng, states = np.random.default_rng(seed), []
    for subject in "xyz":
        edges = np.sort(rng.choice(11, 8, replace=False))
        states += [
            boris.State(subject, rng.choice(["a", "b"]), *span)
            for span in edges.reshape(4, 2).tolist()
        ]
    content = boris.project("p", ["a", "b"], {"o": (boris.Media("a.mp4", 10, 10, ""), states)})
    source = table(folder / "p.boris", json.dumps(content))
    [read] = boris.read_project(source)
    assert sorted(own[:4] for own in read.states) == sorted(own[:4] for own in states)
    for time in np.arange(10) + 0.5:
        given = {own.label for own in states if own.start_s < time < own.stop_s}
        kept = {label for *_, label, start, stop in events(source) if start < time < stop}
        assert kept == (given if len(given) == 1 else set())


def cvat(folder, tracks, meta=""):
    text = (
        f"<annotations><meta><task><source>a.mp4</source>{meta}</task></meta>{tracks}</annotations>"
    )
    return table(folder / "annotations.xml", text)


def box(frame, left=0, behaviour=None, outside=0):
    inner = f'<attribute name="Behavior">{behaviour}</attribute>' if behaviour else ""
    corners = f'xtl="{left}" ytl="0" xbr="{left + 10}" ybr="10"'
    return f'<box frame="{frame}" outside="{outside}" {corners}>{inner}</box>'


def test_cvat_frames_follow_step_and_start_and_absence_is_not_bridged(folder):
    boxes = (
        box(0, 0, "eat")
        + box(10, 20, "lie")
        + box(15, 50, outside=1)
        + box(30, 50, "lie")
        + box(39, 50)
    )
    meta = "<start_frame>10</start_frame><frame_filter>step=2</frame_filter>"
    source = cvat(folder, f'<track id="4" label="pig">{boxes}</track>', meta)
    assert [event[1:] for event in events(source)] == [
        ("4", "eat", 1, 3),
        ("4", "lie", 3, 4),
        ("4", "lie", 7, 9),
    ]
    track = read_source(source, Reading()).clips[0].track
    assert [track.box_at(time)[0] for time in (2, 3.9, 7)] == pytest.approx([15, 25, 55])


def test_cvat_behaviour_may_be_the_tracks_label(folder):
    tracks = "".join(
        f'<track id="{n}" label="{label}">{box(0)}{box(19)}</track>'
        for n, label in enumerate(["eat", "lie"])
    )
    assert events(cvat(folder, tracks)) == [
        ("a.mp4", "0", "eat", 0, 2),
        ("a.mp4", "1", "lie", 0, 2),
    ]


def test_edinburgh_entries_mark_changes_at_six_frames_a_second(tmp_path):
    make_video(tmp_path / "day/000002/color.mp4", 90, fps=30)
    changes = [
        (0, "walk", True, 0),
        (4, "walk", True, 20),
        (10, "eat", True, 20),
        (20, "eat", False, 20),
        (26, "lying", True, 20),
    ]
    frames = [
        {
            "frameNumber": n,
            "behaviour": label,
            "visible": visible,
            "bbox": {"x": x, "y": 0, "width": 10, "height": 10},
        }
        for n, label, visible, x in changes
    ]
    table(
        tmp_path / "day/000002/output.json",
        json.dumps({"objects": [{"id": "7", "frames": frames}]}),
    )
    assert [event[1:] for event in events(tmp_path)] == [
        ("7", "walk", 0, 5),
        ("7", "eat", 5, 10),
        ("7", "lying", 13, 15),
    ]
    clips = read_source(tmp_path, Reading()).clips
    assert clips[0].track.box_at(1)[0] == pytest.approx(5)
    chosen = {"data.dataset": "edinburgh", "data.test_share": 0}
    model = pigjax.load(pigjax.train(frozen_config(tmp_path, chosen), tmp_path / "run").workdir)
    assert (model.classes, model.description.single_animal) == (["eat", "lying", "walk"], True)
    assert len(decode_frames_of(clips[2:], Sampling(6, 16))[0]) == 12


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.boris", "{", "not readable as a BORIS project"),
        ("a.boris", '{"observations": {}}', "lacks 'behaviors_conf'"),
        ("a.xml", "<annotations><track", "not readable as CVAT XML"),
        ("a.xml", "<annotations><image/></annotations>", "CVAT for video 1.1"),
        ("a.json", "[]", "Edinburgh"),
        ("a.csv", "file,class\n", "no header row.*BORIS"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(folder, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        events(table(folder / name, text))


def test_the_real_samples_give_their_events(real_data, tmp_path):
    shutil.copytree(
        real_data / "annotations", tmp_path / "files", ignore=shutil.ignore_patterns("licences")
    )
    lengths = {
        "video_test_25fps_180s.mp4": 179.96,
        "video_test_25fps_360s.mp4": 359.96,
        "video1.mp4": 179.96,
    }
    for name, seconds in (lengths | {"e3v813a-20210610T122758-123309_reencode.avi": 311}).items():
        make_video(tmp_path / name, round(seconds * 25), size=(16, 16), codec="mpeg4")
    make_video(tmp_path / "18_01_2023_session_7-DJI_0068.MP4", 25, format="mp4")

    def of(name):
        return events(tmp_path / "files" / name, videos=tmp_path)

    tabular = of("test_export_events_tabular.tsv")
    aggregated = of("test_export_aggregated_events_test_full_1.tsv")
    assert [event[3:] for event in tabular] == [
        (3.3, 7.75),
        (9.9, 16.2),
        (18.35, 24.475),
        (38.425, 46.1),
    ]
    assert of("test_export_events_tabular.xlsx") == tabular
    assert len(aggregated) == 10
    assert aggregated[3] == ("video_test_25fps_360s.mp4", "", "s", 47.805, 73.53)
    # In the project, another observation has `r` over two of the first video's states.
    assert set(tabular + aggregated[3:]) < set(of("test.boris"))
    mice = of("mice_tabular.csv")
    assert (len(mice), mice[-1][1:]) == (8, ("adult", "interact", 232.1, 233.7))
    assert [event[1:] for event in of("cvat_tracks.xml")] == [(n, "Grevy", 0, 0.84) for n in "01"]
    ours = boris.project(
        "", ["a"], {"o": (boris.Media("a.mp4", 1, 1, ""), [boris.State("x", "a", 0, 1)])}
    )
    real = json.loads((real_data / "annotations/test.boris").read_text())
    assert ours.keys() == real.keys()
    for part, key, real_key in (
        ("behaviors_conf", "0", "1"),
        ("subjects_conf", "0", "0"),
        ("observations", "o", "observation #1"),
    ):
        assert ours[part][key].keys() == real[part][real_key].keys()
    assert (
        ours["observations"]["o"]["media_info"].keys()
        == real["observations"]["observation #1"]["media_info"].keys()
    )


def test_slivers_that_the_rules_leave_are_dropped(folder):
    marks = [*state("eat", 0, 4), *state("lie", 0.003, 10.01)]
    assert events(project(folder, marks)) == [("a.mp4", "", "lie", 4, 10)]
