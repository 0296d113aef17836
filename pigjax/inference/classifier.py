"""A trained model, ready to label clips."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pigjax.data.batches import Records
from pigjax.data.clips import Clip, describe_loss
from pigjax.data.decoding import Decoded, decode_clips
from pigjax.devices import Devices
from pigjax.errors import UserError
from pigjax.formats.video import VideoError
from pigjax.inference.fusion import Fusion
from pigjax.inference.scorer import Scorer
from pigjax.progress import log
from pigjax.storage.checkpoints import read_arrays, read_description
from pigjax.storage.run import RunFolder


class Prediction(NamedTuple):
    label: str
    probabilities: dict[str, float]  # By class name.


def load(
    run: str | os.PathLike[str], *, batch_size: int = 8, precision: str = "auto"
) -> "Classifier":
    """The model of a finished run."""
    folder = RunFolder(Path(run)).model
    if not folder.is_dir():
        raise UserError(f"{run} holds no trained model. Give the folder of a finished run.")
    return Classifier(folder, Devices.for_batch(batch_size, precision), batch_size)


class Classifier:
    def __init__(self, folder: Path, devices: Devices, batch_size: int) -> None:
        self.description = read_description(folder)
        network = self.description.network()
        self.weights = read_arrays(folder, network.shapes, devices.replicated)
        self._scorer = Scorer(network, self.description.preprocessing, devices, batch_size)

    def score_all(self, records: Records) -> np.ndarray:
        """Each test view's class probabilities: [clips, views, students, streams, classes]."""
        return self._scorer(self.weights, records, self.description.windows, self.description.crops)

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
