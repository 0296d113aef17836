"""The seeded stream of training batches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any, NamedTuple

import grain
import jax
import numpy as np

from pigjax.data.decoding import worker_count
from pigjax.data.preprocessing import Preprocessing
from pigjax.formats import jpeg

Records = Sequence[Mapping[str, Any]]  # A prepared split: JPEG `frames` and a `label` a clip.


class Batch(NamedTuple):
    views: jax.Array  # uint8 [B, T, S, S, 3]
    labels: jax.Array  # int32 [B]


def training_batches(
    records: Records,
    preprocessing: Preprocessing,
    batch_size: int,
    numbers: range,
    *,
    seed: int,
    sharding: jax.sharding.Sharding,
) -> AbstractContextManager[Iterator[Batch]]:
    """These batches of an endless stream. Each depends only on the seed and its number.

    Every clip comes once in each pass, as a random window and a random square of it.
    """

    def random_view(record: Mapping[str, Any], rng: np.random.Generator) -> tuple[list, int]:
        frames = record["frames"]
        start = int(rng.integers(preprocessing.last_start(len(frames)), endpoint=True))
        window = [jpeg.decode(frames[i]) for i in preprocessing.window(len(frames), start)]
        return preprocessing.square(window, rng.random()), record["label"]

    def stack(samples: Sequence[tuple[list, int]]) -> tuple[np.ndarray, np.ndarray]:
        views, labels = zip(*samples, strict=True)
        return stack_views(views), np.array(labels, np.int32)

    samples = grain.MapDataset.source(records).seed(seed).shuffle().repeat().random_map(random_view)
    batches = samples[numbers.start * batch_size : numbers.stop * batch_size].batch(
        batch_size, batch_fn=stack
    )
    on_device = read_ahead(batches).map(lambda batch: Batch(*jax.device_put(batch, sharding)))
    return closing(
        iter(grain.experimental.ThreadPrefetchIterDataset(on_device, prefetch_buffer_size=2))
    )


def stack_views(views: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Views, each a list of frames [S, S, 3], as [B, T, S, S, 3]. Pixels are copied once."""
    frames = np.stack([frame for view in views for frame in view])
    return frames.reshape(len(views), -1, *frames.shape[1:])


def read_ahead(dataset: grain.MapDataset) -> grain.IterDataset:
    """The dataset's elements in order, computed on every core."""
    workers = worker_count()
    return dataset.to_iter_dataset(grain.ReadOptions(workers, prefetch_buffer_size=workers))
