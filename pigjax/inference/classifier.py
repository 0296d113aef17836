"""A trained model, ready to label clips."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pigjax.data.batches import Records
from pigjax.data.clips import Clip, describe_loss
from pigjax.data.decoding import Sampling, decode_clips
from pigjax.devices import Devices
from pigjax.errors import UserError
from pigjax.formats.video import Sampled, VideoError
from pigjax.inference.scorer import Scorer
from pigjax.models.catalogue import Network
from pigjax.progress import log
from pigjax.storage.checkpoints import read_arrays, read_description
from pigjax.storage.run import RunFolder


class Prediction(NamedTuple):
    label: str
    probabilities: dict[str, float]  # By class name.


class Classifier:
    """The model of a finished run."""

    def __init__(
        self, run: str | os.PathLike[str], *, batch_size: int = 8, precision: str = "auto"
    ) -> None:
        folder = RunFolder(Path(run)).model
        if not folder.is_dir():
            raise UserError(f"{run} holds no trained model. Give the folder of a finished run.")
        self.description = description = read_description(folder)
        network = Network(description.model, len(description.classes))
        self.parameters = network.parameters
        devices = Devices.for_batch(batch_size, precision)
        self.weights = read_arrays(folder, network.shapes, devices.replicated)
        self._scorer = Scorer(network, description.preprocessing, devices, batch_size)

    def score(self, records: Records) -> np.ndarray:
        """Each test view's class probabilities: [clips, views, classes]."""
        return self._scorer(self.weights, records, self.description.windows, self.description.crops)

    def predict(self, video: str | os.PathLike[str], *, fps: float | None = None) -> Prediction:
        """Labels a whole video, read just as training clips are. `fps` overrides its timing."""
        preprocessing = self.description.preprocessing
        sampling = Sampling(preprocessing.frame_rate, preprocessing.short_side, fps)
        results: dict[int, Sampled[bytes] | VideoError] = {}
        decode_clips([Clip(Path(video), str(video), label="")], sampling, results.__setitem__)
        if isinstance(clip := results[0], VideoError):
            raise clip
        if clip.lost:
            log.warning("%s is damaged: %s.", video, describe_loss(clip.lost))
        mean = self.score([{"frames": clip.frames}])[0].mean(0)
        classes = self.description.classes
        return Prediction(classes[mean.argmax()], dict(zip(classes, mean.tolist(), strict=True)))
