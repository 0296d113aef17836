"""Slides a model's window over recordings, in flat memory.

A subject's time is divided into cells, each labelled by the window around it. Cells are decoded
and stored in stretches of about a minute.
"""

import collections
import contextlib
import dataclasses
import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pigjax.analysis.recordings import Recording
from pigjax.analysis.store import Finished, Store
from pigjax.data.clips import SHORTEST_S, Clip
from pigjax.data.decoding import Decoded, decode_video
from pigjax.data.records import picked
from pigjax.data.subjects import read_subjects
from pigjax.data.workers import merged, worker_count, worker_pool
from pigjax.errors import UserError, require
from pigjax.formats import spans
from pigjax.formats.crops import Track
from pigjax.formats.spans import Span
from pigjax.formats.timing import Timing, player_pace, timing_of
from pigjax.formats.video import LOST, VideoError
from pigjax.inference.classifier import Classifier
from pigjax.inference.views import Views
from pigjax.progress import Progress

VERSION = 2  # Part of each key: raise it when the same recording would give other cells.
WHOLE_FRAME = "all"  # The subject's name where there are no tracks.
STRETCH_S = 60


class _Stretch(NamedTuple):
    key: str
    clip: Clip  # With as much before and after the cells as their windows need.
    edges: np.ndarray  # Of the cells.
    size: float  # Its part of the file's bytes, by which progress is counted.


class _Cut(NamedTuple):
    stretch: _Stretch
    cells: list[np.ndarray]  # [N, 2] for each undamaged part.
    views: list[Views]
    lost: list[Span]


class _End(NamedTuple):
    recording: Recording
    outcome: Finished | str  # Or why it failed.
    size: float
    views: Sequence[Views] = ()


@dataclasses.dataclass(frozen=True)
class Slider:
    model: Classifier
    digest: str  # Of its weights.
    hop_s: float

    def __post_init__(self) -> None:
        require(0 < self.hop_s <= STRETCH_S, "The hop", self.hop_s, f"above 0, to {STRETCH_S} s")

    @property
    def cell_s(self) -> float:
        """The hop, in whole steps of the model's frames."""
        view = self.model.description.preprocessing
        return max(round(self.hop_s * view.frame_rate / view.step), 1) * view.step / view.frame_rate

    def score(
        self, recordings: Sequence[Recording], store: Store
    ) -> dict[Recording, Finished | str]:
        """Stores whatever is missing of these. Returns what each one held, or why it failed."""
        keys = {own: self._key(own) for own in recordings}
        outcomes: dict[Recording, Finished | str] = {
            own: store.finished(key) or "" for own, key in keys.items()
        }
        due = [own for own in recordings if not outcomes[own]]
        readers = [self._read(own, keys[own], store.stretches(keys[own])) for own in due]
        waiting: collections.deque[_Cut | _End] = collections.deque()
        total = sum(_version(own.path)[0] for own in due)

        def all_views(items: Iterable[_Cut | _End]) -> Iterator[Views]:
            for item in items:
                waiting.append(item)
                yield from item.views

        with (
            contextlib.closing(merged(readers)) as read,
            Progress(desc="Analysing", total=total, unit="") as progress,
        ):
            scores = self.model.scorer.stream(self.model.weights, all_views(self._cut_ahead(read)))
            ready: collections.deque[np.ndarray] = collections.deque()
            for views in itertools.chain(scores, [None]):
                ready.extend(() if views is None else [self.model.fuse(views)])
                while waiting and len(ready) >= len(waiting[0].views):
                    if isinstance(item := waiting.popleft(), _Cut):
                        self._save(item, [ready.popleft() for _ in item.views], store)
                        progress.update(item.stretch.size)
                        continue
                    progress.update(item.size)
                    if isinstance(item.outcome, Finished):
                        store.finish(item.outcome)
                    outcomes[item.recording] = item.outcome
        return outcomes

    def _key(self, recording: Recording) -> str:
        """Files are known by name, size and time, since hashing weeks of video takes hours."""
        files = recording.name, recording.fps, _version(recording.path), _version(recording.tracks)
        model = self.digest, self.model.description, self.model.dtype
        return hashlib.sha256(ascii((VERSION, files, model, self.cell_s)).encode()).hexdigest()

    def _read(
        self, recording: Recording, key: str, done: set[tuple[str, float]]
    ) -> Iterator[tuple[_Stretch, Decoded | None] | _End]:
        """Decodes a file once, for all its subjects."""
        size = float(_version(recording.path)[0])
        try:
            found, sightings = _survey(recording, key)
            every = [part for seen in sightings for part in self._stretches(seen)]
            due = [
                _Stretch(key, clip, edges, size / len(every))
                for clip, edges in every
                if (clip.subject, edges[0]) not in done
            ]
            sampling = self.model.description.preprocessing.sampling(recording.fps)
            for number, decoded in decode_video([own.clip for own in due], sampling) if due else ():
                if isinstance(decoded, VideoError) and not decoded.cause.endswith(LOST):
                    raise decoded
                size -= due[number].size
                yield due[number], None if isinstance(decoded, VideoError) else decoded
        except (UserError, OSError) as error:
            cause = error.cause if isinstance(error, VideoError) else str(error).rstrip(".")
            yield _End(recording, cause, size)
        else:
            yield _End(recording, found, size)

    def _stretches(self, seen: Clip) -> Iterator[tuple[Clip, np.ndarray]]:
        """The last cell and the last stretch each take what is left over."""
        view, cells = self.model.description.preprocessing, max(round(STRETCH_S / self.cell_s), 1)
        count = max(round((seen.stop_s - seen.start_s) / self.cell_s), 1)
        edges = np.append(seen.start_s + self.cell_s * np.arange(count), seen.stop_s).round(6)
        # Whole steps, so that a window has the same frames whichever stretch it is in.
        reach = max(view.span - self.cell_s * view.frame_rate, 0) / 2
        before_s = math.ceil(reach / view.step - 1e-6) * view.step / view.frame_rate
        after_s = before_s + (view.flow_stack + 1) / view.frame_rate  # Flow looks ahead.
        for first, end in itertools.pairwise([*range(0, max(count - cells // 2, 1), cells), count]):
            start_s = max(edges[first] - before_s, seen.start_s)
            stop_s = min(edges[end] + after_s, seen.stop_s)
            yield dataclasses.replace(seen, start_s=start_s, stop_s=stop_s), edges[first : end + 1]

    def _cut_ahead(
        self, items: Iterable[tuple[_Stretch, Decoded | None] | _End]
    ) -> Iterator[_Cut | _End]:
        """In order. Optical flow is the slow part, and here one file's runs on every core."""
        running: collections.deque[Future] = collections.deque()
        with worker_pool() as pool:
            for item in items:
                running.append(
                    pool.submit(lambda own: own if isinstance(own, _End) else self._cut(*own), item)
                )
                if len(running) >= worker_count():
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def _cut(self, stretch: _Stretch, decoded: Decoded | None) -> _Cut:
        """No window reaches into lost time, whose frozen picture would look like rest."""
        clip, view = stretch.clip, self.model.description.preprocessing
        cut = _Cut(stretch, [], [], spans.union(decoded.lost) if decoded else [clip.span])
        for span in spans.without(clip.span, cut.lost):
            cells = np.array(spans.within(span, list(itertools.pairwise(stretch.edges.tolist()))))
            if not decoded or not len(cells) or span[1] - span[0] < SHORTEST_S:
                continue
            first, end = (
                math.ceil((edge - clip.start_s) * view.frame_rate - 1e-3) for edge in span
            )
            numbers = range(len(decoded.record["frames"]))
            numbers = numbers[first:end] or numbers[-1:]
            record = {kind: picked(pictures, numbers) for kind, pictures in decoded.record.items()}
            middles = (cells.mean(1) - clip.start_s) * view.frame_rate - numbers[0]
            starts = np.floor((middles - view.span / 2) / view.step + 0.501).astype(int) * view.step
            cut.cells.append(cells)
            cut.views.append(
                self.model.scorer.cut(
                    record, starts.clip(0, view.last_start(len(numbers))).tolist()
                )
            )
        return cut

    def _save(self, cut: _Cut, scores: Sequence[np.ndarray], store: Store) -> None:
        rows = [
            np.column_stack([cells, views.reshape(len(cells), -1, views.shape[-1]).mean(1)])
            for cells, views in zip(cut.cells, scores, strict=True)
        ]
        key, clip, edges, _ = cut.stretch
        store.add(
            key, clip.subject, float(edges[0]), np.concatenate(rows or [np.empty(0)]), cut.lost
        )


def subjects_of(recording: Recording, timing: Timing) -> Mapping[str, Track | None]:
    return read_subjects(recording.tracks, timing) if recording.tracks else {WHOLE_FRAME: None}


def _survey(recording: Recording, key: str) -> tuple[Finished, list[Clip]]:
    """What a recording holds, and each span in which one of its subjects is in sight."""
    path, timing = recording.path, timing_of(recording.path, fps=recording.fps)
    subjects = subjects_of(recording, timing)
    astray = [name for name, track in subjects.items() if track and track.misses(*timing.size)]
    if len(astray) == len(subjects):
        raise UserError("all its boxes lie outside the {1}x{0} frame".format(*timing.size))
    sightings = [
        Clip(path, recording.name, "", start_s, stop_s, subject=name, track=track)
        for name, track in subjects.items()
        for start_s, stop_s in spans.within(
            (0, timing.duration_s), track.spans if track else [(0, math.inf)]
        )
        if name not in astray and stop_s - start_s >= SHORTEST_S
    ]
    facts = timing.cut_off_s, len(timing.edges) - 1, player_pace(path, timing, recording.fps)
    return Finished(key, timing.duration_s, list(subjects), astray, *facts), sightings


def _version(file: Path | None) -> tuple[int, int]:
    """Its size and when it was last changed. The reader says what is wrong with a missing one."""
    with contextlib.suppress(OSError, ValueError):
        if file:
            return (stat := file.stat()).st_size, stat.st_mtime_ns
    return 0, 0
