"""A trained model, ready to label clips."""

import dataclasses
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pigjax.data.clips import Clip, describe_loss
from pigjax.data.decoding import Decoded, decode_clips
from pigjax.data.records import Records
from pigjax.devices import Devices
from pigjax.errors import UserError, require
from pigjax.formats.video import VideoError
from pigjax.inference.fusion import Fusion
from pigjax.inference.scorer import Scorer
from pigjax.inference.views import Viewing
from pigjax.models.network import Weights
from pigjax.progress import log
from pigjax.storage.checkpoints import read_arrays, read_description
from pigjax.storage.description import Description
from pigjax.storage.run import RunFolder


class Prediction(NamedTuple):
    label: str
    probabilities: dict[str, float]  # By class name.


def load(
    run: str | os.PathLike[str],
    *,
    batch_size: int | None = None,
    precision: str = "auto",
    one_pass: bool | None = None,
) -> "Classifier":
    """The model of a finished run. `one_pass` overrides the run's `test.one_pass`."""
    folder = RunFolder(Path(run)).model
    if not folder.is_dir():
        raise UserError(f"{run} holds no trained model. Give the folder of a finished run.")
    require(batch_size is None or batch_size > 0, "batch_size", batch_size, "above 0")
    description, devices = read_description(folder), Devices.for_batch(batch_size, precision)
    if one_pass is not None:
        description = dataclasses.replace(description, one_pass=one_pass)
    return Classifier(description, read_weights(folder, description, devices), devices, batch_size)


def read_weights(folder: Path, description: Description, devices: Devices) -> Weights:
    return read_arrays(folder, description.network().shapes, devices.replicated)


class Classifier:
    def __init__(
        self, description: Description, weights: Weights, devices: Devices, batch_size: int | None
    ) -> None:
        self.description, self.weights = description, weights
        self.viewing = Viewing(description.windows, description.crops, description.one_pass)
        self.scorer = Scorer(
            description.network(), description.preprocessing, self.viewing, devices, batch_size
        )

    def score_all(self, records: Records) -> np.ndarray:
        """Each test view's class probabilities: [clips, views, students, streams, classes]."""
        return self.scorer(self.weights, records)

    def score(self, records: Records) -> np.ndarray:
        """The same with the streams fused: [clips, views, classes]."""
        return Fusion(0, self.description.stream_weights)(self.score_all(records))

    def predict(self, video: str | os.PathLike[str], *, fps: float | None = None) -> Prediction:
        """Labels a whole video, read just as training clips are. `fps` overrides its timing."""
        sampling = self.description.preprocessing.sampling(fps)
        results: dict[int, Decoded | VideoError] = {}
        decode_clips([Clip(Path(video), str(video), label="")], sampling, results.__setitem__)
        if isinstance(clip := results[0], VideoError):
            raise clip
        if clip.lost:
            log.warning("%s is damaged: %s.", video, describe_loss(clip.lost))
        mean = self.score([clip.record])[0].mean(0)
        classes = self.description.classes
        return Prediction(classes[mean.argmax()], dict(zip(classes, mean.tolist(), strict=True)))
