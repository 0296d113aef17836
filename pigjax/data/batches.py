"""The seeded stream of training batches."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import grain
import numpy as np

from pigjax.data.preprocessing import Preprocessing
from pigjax.data.records import Records, read_ahead
from pigjax.data.resident import Resident


class Batch(NamedTuple):
    """NumPy arrays until the batch is placed on devices."""

    views: Any  # uint8 [B, T, S, S, C]
    labels: Any  # int32 [B]
    seeds: Any  # uint32 [B]: of all that is random about each view on the device.


class _Draw(NamedTuple):
    clip: int
    window: list[int]  # Frame numbers.
    place: float  # Of the square, along the long side.
    seed: int


@dataclasses.dataclass(frozen=True)
class Feed:
    """An endless stream in which each batch depends only on the seed and its number.

    Every clip comes once in each pass, as a random window and a random square of it.
    """

    records: Records
    preprocessing: Preprocessing
    batch_size: int
    seed: int
    rows: slice = dataclasses.field(default_factory=lambda: slice(None))  # That this host reads.
    resident: Resident | None = None  # Without it, each batch is read and decoded anew.
    epoch_clips: int | None = None  # How many count as an epoch, if not one pass.

    @property
    def epoch(self) -> int:
        return self.epoch_clips or len(self.records)

    @contextlib.contextmanager
    def batches(self, numbers: range, place: Callable[[Batch], Batch]) -> Iterator[Iterator[Batch]]:
        """These batches of the stream, made and placed on devices ahead of their use."""
        clips = grain.MapDataset.range(len(self.records)).seed(self.seed).shuffle().repeat()
        first, stop = numbers.start * self.batch_size, numbers.stop * self.batch_size
        made = clips.random_map(self._draw)[first:stop].batch(self.batch_size, batch_fn=self._make)
        # Corners are quick to work out, and more threads would only hold up the step's.
        placed = read_ahead(made, workers=1 if self.resident else None).map(place)
        ahead = grain.experimental.ThreadPrefetchIterDataset(placed, prefetch_buffer_size=2)
        with contextlib.closing(iter(ahead)) as batches:
            resident = self.resident
            yield (b._replace(views=resident.views(b.views)) if resident else b for b in batches)

    def _draw(self, clip: int, rng: np.random.Generator) -> _Draw:
        length = len(self.records[clip]["frames"])
        start = int(rng.integers(self.preprocessing.last_start(length), endpoint=True))
        window = self.preprocessing.window(length, start)
        return _Draw(clip, window, rng.random(), int(rng.integers(2**32)))

    def _make(self, draws: Sequence[_Draw]) -> Batch:
        draws = draws[self.rows]
        if self.resident:
            views = np.stack([self.resident.corners(d.clip, d.window, d.place) for d in draws])
        else:
            views = self._decode(draws)
        labels = np.array([self.records[draw.clip]["label"] for draw in draws], np.int32)
        return Batch(views, labels, np.array([draw.seed for draw in draws], np.uint32))

    def _decode(self, draws: Sequence[_Draw]) -> np.ndarray:
        preprocessing = self.preprocessing
        views = np.empty((len(draws), *preprocessing.view_shape), np.uint8)
        for view, draw in zip(views, draws, strict=True):
            record = self.records[draw.clip]
            for at, number in enumerate(draw.window):
                if at and number == draw.window[at - 1]:  # A short clip holds its last frame.
                    view[at] = view[at - 1]
                else:
                    view[at] = preprocessing.square(
                        preprocessing.picture(record, number), draw.place
                    )
        return views
