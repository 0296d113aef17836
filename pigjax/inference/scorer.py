"""Runs a network over the views of many clips, in batches of one size."""

import itertools
from collections.abc import Iterable, Iterator

import grain
import jax
import numpy as np

from pigjax.data.batches import Records, read_ahead, stack_views
from pigjax.data.preprocessing import Preprocessing
from pigjax.devices import Devices
from pigjax.inference.views import Views, evenly_spaced_views
from pigjax.models.network import Network, Weights
from pigjax.progress import Progress


class Scorer:
    """Compiles once, for any weights and any clips."""

    def __init__(
        self, network: Network, preprocessing: Preprocessing, devices: Devices, batch_size: int
    ) -> None:
        def probabilities(weights: Weights, views: jax.Array) -> jax.Array:
            clips = preprocessing.normalise(preprocessing.for_test(views), devices.dtype)
            return jax.nn.softmax(network.logits(weights, clips))

        self._probabilities = devices.jit(probabilities)
        self._preprocessing, self._devices, self._batch_size = preprocessing, devices, batch_size

    def __call__(
        self, weights: Weights, records: Records, windows: int = 1, crops: int = 1
    ) -> np.ndarray:
        """Each view's class probabilities: [clips, windows x crops, students, streams, classes]."""
        clips = grain.MapDataset.source(records).map(
            lambda record: evenly_spaced_views(record, self._preprocessing, windows, crops)
        )
        rows: list[np.ndarray] = []  # For each clip, where its views are among the results.

        def distinct_views(clips: Iterable[Views]) -> Iterator[list[np.ndarray]]:
            seen = 0
            for clip in clips:
                rows.append(np.add(clip.order, seen))
                seen += len(clip.distinct)
                yield from clip.distinct

        results: list[jax.Array] = []
        views = distinct_views(Progress(read_ahead(clips), desc="Scoring", total=len(records)))
        while batch := list(itertools.islice(views, self._batch_size)):
            padded = stack_views(batch + batch[-1:] * (self._batch_size - len(batch)))
            jax.block_until_ready(results[-2:-1])  # Bounds the batches that wait on the device.
            results.append(self._probabilities(weights, self._devices.share(padded)))
        return np.concatenate(jax.device_get(results))[np.array(rows)]
