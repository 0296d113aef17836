"""Files of tracks, their frames' times, and the crops that follow them."""

import json

import numpy as np
import pytest

from pigjax.data.decoding import Sampling, decode_frames_of
from pigjax.data.sources import Reading, read_source
from pigjax.data.subjects import read_subjects
from pigjax.errors import UserError
from pigjax.formats import jpeg, spans
from pigjax.formats.timing import timing_of
from pigjax.formats.video import probe
from pigjax.main import main
from tests.reading import table
from tests.scoring import events, project, state
from tests.videos import make_video, spoil


@pytest.fixture
def moving(tmp_path):
    """A white square that crosses a dark frame, and its track with a gap from 2 to 3 s."""
    frames = np.zeros((50, 60, 160, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[20:40, 20 + 2 * number : 40 + 2 * number] = 255
    make_video(tmp_path / "a.mp4", list(frames), fps=10)
    rows = [
        f"{n + 1},3,{20 + 2 * n},20,20,20,1,-1,-1,-1"
        for n in range(50)
        if not 20 <= n < 30 and n != 9
    ]
    return table(tmp_path / "a.txt", "\n".join(rows))


def test_a_subjects_events_become_crops_that_follow_it(moving):
    source = project(
        moving.parent, [*state("eat", 0.5, 4.5, "Pig 03"), *state("lie", 0, 1)], ["a.mp4"]
    )
    assert sorted(events(source, tracks=moving)) == [
        ("a.mp4", "3", "eat", 1, 2),
        ("a.mp4", "3", "eat", 3, 4.5),
        ("a.mp4", "3", "lie", 0, 0.5),
    ]
    clip = read_source(source, Reading(tracks=moving.parent)).clips[2]
    [frames] = decode_frames_of([clip], Sampling(10, 26))
    expected = np.pad(np.full((20, 20), 255), 3)
    assert max(abs(jpeg.decode_grey(frame) - expected).mean() for frame in frames[2:]) < 4
    with pytest.raises(UserError, match="no track for the subject 'sow'"):
        events(project(moving.parent, state("eat", 0, 1, "sow"), ["a.mp4"]), tracks=moving)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "frame,id,x,y,w,h\n" + text,
        lambda text: text.replace(",", " "),
        lambda text: text.replace(",", ";").replace(";20;1;", ";20,0;1;"),
        lambda text: "\n".join(reversed(text.split("\n"))),
    ],
)
def test_mot_files_as_they_are_saved_give_one_track(moving, change):
    timing = timing_of(moving.with_suffix(".mp4"))
    clean = read_subjects(moving, timing)["3"]
    assert clean.spans == [(0, 2), (3, 5)]
    assert (
        read_subjects(table(moving, change(moving.read_text())), timing)["3"].digest == clean.digest
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,0,0,5,5", "count frames from 1"),
        ("1,1,0,0,5,5\n1,1,2,0,5,5", "two boxes"),
        ("1,1,0,,5,5", "missing"),
        ("notes", "no tracks"),
        ("1,1,0,0", "cannot be read"),
    ],
)
def test_wrong_tracks_are_named(moving, text, message):
    with pytest.raises(UserError, match=f"a.txt.*{message}"):
        read_subjects(table(moving, text), timing_of(moving.with_suffix(".mp4")))


def test_frame_times_need_no_decoding_and_skip_lost_time(tmp_path):
    video = make_video(tmp_path / "a.ts", 400, options={"g": "25"})
    np.testing.assert_allclose(timing_of(video).edges[:-1], probe(video).times)
    assert timing_of(spoil(video, 5, 7)).duration_s == probe(video).duration_s


@pytest.mark.parametrize("seed", range(10))
def test_a_span_is_what_lies_within_others_and_without(seed):
    rng = np.random.default_rng(seed)
    span, *others = map(tuple, np.sort(rng.integers(30, size=(5, 2))).tolist())

    def seconds(parts):
        return [second for part in parts for second in range(*part)]

    covered = set(seconds(others))
    assert seconds(spans.within(span, spans.union(others))) == [
        n for n in range(*span) if n in covered
    ]
    assert seconds(spans.without(span, spans.union(others))) == [
        n for n in range(*span) if n not in covered
    ]


def test_inspect_lists_events_and_draws_their_sheet(moving, capsys):
    source = project(moving.parent, state("eat", 0.5, 1.5, "3"), ["a.mp4"])
    sheet = moving.parent / "sheet.png"
    assert main(["inspect", str(source), "--json", f"--tracks={moving}", f"--sheet={sheet}"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"subject": "3", "frames": 10}.items()
    assert sheet.stat().st_size > 5000


def test_two_animals_never_share_a_track(moving):
    marks = [*state("eat", 0, 1, "sow 3"), *state("lie", 3, 4, "piglet 3")]
    with pytest.raises(UserError, match="would both be track 3"):
        events(project(moving.parent, marks, ["a.mp4"]), tracks=moving)
