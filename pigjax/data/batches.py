"""The seeded stream of training batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any, NamedTuple

import grain
import numpy as np

from pigjax.data.decoding import worker_count
from pigjax.data.preprocessing import Preprocessing, Record

Records = Sequence[Record]  # A prepared split.


class Batch(NamedTuple):
    """NumPy arrays until the batch is placed on devices."""

    views: Any  # uint8 [B, T, S, S, C]
    labels: Any  # int32 [B]
    seeds: Any  # uint32 [B]: of all that is random about each view on the device.


def training_batches(
    records: Records,
    preprocessing: Preprocessing,
    batch_size: int,
    numbers: range,
    *,
    seed: int,
    place: Callable[[Batch], Batch],
) -> AbstractContextManager[Iterator[Batch]]:
    """These batches of an endless stream. Each depends only on the seed and its number.

    Every clip comes once in each pass, as a random window and a random square of it.
    """

    def random_view(record: Record, rng: np.random.Generator) -> tuple[list, int, int]:
        length = len(record["frames"])
        start = int(rng.integers(preprocessing.last_start(length), endpoint=True))
        window = [preprocessing.picture(record, n) for n in preprocessing.window(length, start)]
        return preprocessing.square(window, rng.random()), record["label"], int(rng.integers(2**32))

    def stack(samples: Sequence[tuple[list, int, int]]) -> Batch:
        views, labels, seeds = zip(*samples, strict=True)
        return Batch(stack_views(views), np.array(labels, np.int32), np.array(seeds, np.uint32))

    samples = grain.MapDataset.source(records).seed(seed).shuffle().repeat().random_map(random_view)
    batches = samples[numbers.start * batch_size : numbers.stop * batch_size].batch(
        batch_size, batch_fn=stack
    )
    on_device = read_ahead(batches).map(place)
    return closing(
        iter(grain.experimental.ThreadPrefetchIterDataset(on_device, prefetch_buffer_size=2))
    )


def stack_views(views: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Views, each a list of frames [S, S, C], as [B, T, S, S, C]. Pixels are copied once."""
    frames = np.stack([frame for view in views for frame in view])
    return frames.reshape(len(views), -1, *frames.shape[1:])


def read_ahead(dataset: grain.MapDataset) -> grain.IterDataset:
    """The dataset's elements in order, computed on every core."""
    workers = worker_count()
    return dataset.to_iter_dataset(grain.ReadOptions(workers, prefetch_buffer_size=workers))
