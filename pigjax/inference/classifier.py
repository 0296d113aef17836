"""A trained model, ready to label clips."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pigjax.data.clips import Clip
from pigjax.data.decoding import decode_clips, decode_frames
from pigjax.data.faults import warn_of_loss
from pigjax.data.records import Record, Records
from pigjax.data.sources import list_videos
from pigjax.devices import Devices, cache_compilations, default_cache, naming_exhaustion
from pigjax.errors import require
from pigjax.formats.video import Span, VideoError
from pigjax.formats.video_file import PathLike
from pigjax.inference.fusion import Fusion
from pigjax.inference.scorer import MomentScorer, Scorer
from pigjax.inference.views import Viewing, Views
from pigjax.models.network import Weights
from pigjax.progress import Progress
from pigjax.storage.description import Description
from pigjax.storage.model import StoredModel


class Prediction(NamedTuple):
    label: str
    probabilities: dict[str, float]  # By class name.


class Scored(NamedTuple):
    views: np.ndarray  # [views, classes]: each test view's probabilities.
    lost: tuple[Span, ...]


def load(
    model: PathLike,
    *,
    batch_size: int | None = None,
    precision: str = "auto",
    one_pass: bool | None = None,
) -> "Classifier":
    """The model of a finished run or an export. `one_pass` overrides its `test.one_pass`."""
    require(batch_size is None or batch_size > 0, "The batch size", batch_size, "above 0")
    stored, devices = StoredModel.open(model), Devices.for_batch(batch_size, precision)
    description = stored.description
    # A frozen model's views already share all that they can.
    if one_pass is not None and not description.network().is_frozen:
        description = dataclasses.replace(description, one_pass=one_pass)
    cache_compilations(default_cache() / "compiled")
    return Classifier(description, stored.read_weights(), devices, batch_size)


class Classifier:
    def __init__(
        self, description: Description, weights: Weights, devices: Devices, batch_size: int | None
    ) -> None:
        self.description, self.weights = description, devices.local.replicate(weights)
        self.dtype = devices.dtype
        self.viewing = Viewing(description.windows, description.crops, description.one_pass)
        network = description.network()
        kind = MomentScorer if network.is_frozen else Scorer
        self.scorer = kind(network, description.preprocessing, self.viewing, devices, batch_size)
        self.fuse = Fusion(0, description.stream_weights, description.temperature)

    @property
    def classes(self) -> list[str]:
        return self.description.classes

    def predict(
        self, video: PathLike | Iterable[np.ndarray], *, fps: float | None = None
    ) -> Prediction:
        """Labels a whole video, read just as training clips are.

        It is a path, whose timing `fps` overrides, or uint8 RGB frames [H, W, 3] at that rate.
        """
        if not isinstance(video, str | os.PathLike):
            record = decode_frames(video, self.description.preprocessing.sampling(fps)).record
            return self.predict_record(record)
        [(_, result)] = self._predictions([Clip(Path(video).expanduser(), str(video), "")], fps)
        if isinstance(result, VideoError):
            raise result
        return result

    def predict_all(
        self, paths: PathLike | Iterable[PathLike], *, fps: float | None = None
    ) -> Iterator[tuple[str, Prediction | VideoError]]:
        """Labels videos, and those in folders, in order. An unreadable one gives its error."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        found = [entry for path in paths for entry in list_videos(Path(path))]
        results = self._predictions([entry for entry in found if isinstance(entry, Clip)], fps)
        return (next(results) if isinstance(e, Clip) else (str(e.path), e) for e in found)

    def predict_record(self, record: Record) -> Prediction:
        return self._prediction(self.score([record])[0])

    def score_all(self, records: Records) -> np.ndarray:
        """Each test view's class probabilities: [clips, views, students, streams, classes]."""
        return self.scorer(self.weights, records)

    def score(self, records: Records) -> np.ndarray:
        """The same with the streams fused: [clips, views, classes]."""
        return self.fuse(self.score_all(records))

    def score_clips(
        self, clips: Sequence[Clip], fps: float | None = None
    ) -> Iterator[Scored | VideoError]:
        """Scores clips straight from their videos, which decode while the model runs."""
        sampling = self.description.preprocessing.sampling(fps)
        decoded = decode_clips(clips, sampling, lambda c: (self.scorer.cut(c.record), c.lost))
        results: dict[int, Scored | VideoError] = {}
        scoring: collections.deque[tuple[int, tuple[Span, ...]]] = collections.deque()

        def readable() -> Iterator[Views]:
            for index, result in decoded:
                if isinstance(result, VideoError):
                    results[index] = result
                else:
                    scoring.append((index, result[1]))
                    yield result[0]

        with contextlib.closing(decoded), naming_exhaustion():
            scores = self.scorer.stream(self.weights, readable())
            for index in Progress(range(len(clips)), desc="Scoring", total=len(clips)):
                while index not in results and (views := next(scores, None)) is not None:
                    scored, lost = scoring.popleft()
                    results[scored] = Scored(self.fuse(views), lost)
                yield results.pop(index)

    def _predictions(
        self, clips: Sequence[Clip], fps: float | None
    ) -> Iterator[tuple[str, Prediction | VideoError]]:
        for clip, result in zip(clips, self.score_clips(clips, fps), strict=True):
            if isinstance(result, VideoError):
                yield clip.name, result
                continue
            warn_of_loss(clip, result.lost)
            yield clip.name, self._prediction(result.views)

    def _prediction(self, views: np.ndarray) -> Prediction:
        mean = views.mean(0)
        by_class = dict(zip(self.classes, mean.tolist(), strict=True))
        return Prediction(self.classes[mean.argmax()], by_class)
