"""Prepared clips, whose pictures are read from disk only as they are used."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pigjax.data.workers import worker_count

if TYPE_CHECKING:
    import grain

Record = Mapping[str, Any]  # A clip: JPEG `frames`, and perhaps packed `flow` and a `label`.
Records = Sequence[Record]

PIECE_FRAMES = 128  # Clips are stored in pieces, so a window of a long one costs no more to read.


class Lazy(Sequence):
    """A sequence that makes each item when it is asked for."""

    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self._numbers, self._item = range(length), item

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._numbers[index]
        return list(map(self._item, chosen)) if isinstance(chosen, range) else self._item(chosen)


def mapped(function: Callable[[Any], Any], items: Sequence[Any]) -> Lazy:
    return Lazy(len(items), lambda n: function(items[n]))


def picked(records: Records, numbers: Sequence[int]) -> Records:
    return mapped(records.__getitem__, numbers)


def split_into_pieces(pictures: Mapping[str, Sequence[bytes]]) -> list[Record]:
    return [
        {kind: of_kind[start : start + PIECE_FRAMES] for kind, of_kind in pictures.items()}
        for start in range(0, len(pictures["frames"]), PIECE_FRAMES)
    ]


def join_pieces(
    pieces: Records, kinds: Sequence[str], lengths: Sequence[int], labels: Sequence[int]
) -> Records:
    """Clips of these lengths, from all their pieces in order."""
    firsts = [0, *itertools.accumulate(-(-length // PIECE_FRAMES) for length in lengths)]

    def clip(number: int) -> Record:
        piece = functools.lru_cache(2)(lambda n: pieces[firsts[number] + n])

        def picture(kind: str, frame: int) -> bytes:
            return piece(frame // PIECE_FRAMES)[kind][frame % PIECE_FRAMES]

        pictures = {kind: Lazy(lengths[number], functools.partial(picture, kind)) for kind in kinds}
        return {**pictures, "label": labels[number]}

    return Lazy(len(lengths), clip)


def read_ahead(items: Sequence[Any], workers: int | None = None) -> "grain.IterDataset":
    """The items of a lazy sequence or dataset in order, computed by default on every core."""
    import grain  # Slow to import, and prediction needs none of it.

    workers = workers or worker_count()
    options = grain.ReadOptions(workers, prefetch_buffer_size=workers)
    return grain.MapDataset.source(items).to_iter_dataset(options)
