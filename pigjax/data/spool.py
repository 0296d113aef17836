"""Decoded clips on their way into a dataset. They outlast a kill during the decoding."""

import contextlib
import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from pigjax.data.clips import Clip
from pigjax.data.decoding import Decoded, Sampling, decode_clips
from pigjax.data.local_tfds import damaged_cache
from pigjax.data.records import Record
from pigjax.files import whole
from pigjax.formats.video import Span, VideoError
from pigjax.progress import Progress


@dataclasses.dataclass(frozen=True)
class Spool:
    """A file for each clip, named by its index: what it holds, and then its pictures."""

    folder: Path
    sampling: Sampling

    def fill(
        self,
        clips: Sequence[Clip],
        find_earlier: Callable[[Iterable[int]], Iterable[tuple[int, Decoded]]],
    ) -> dict[int, str]:
        """Decodes those that are neither here nor found earlier. Returns why any are unreadable."""
        due = {index: clip for index, clip in enumerate(clips) if not self.size(index)}
        unreadable, done = {}, len(clips) - len(due)
        with Progress(desc="Preparing", initial=done, total=len(clips)) as progress:
            for index, decoded in find_earlier(list(due)):
                self._put(index, self._packed(decoded))
                del due[index]
                progress.update()
            indices, results = list(due), decode_clips([*due.values()], self.sampling, self._packed)
            with contextlib.closing(results):
                for number, result in results:
                    if isinstance(result, VideoError):
                        unreadable[indices[number]] = result.cause
                    else:
                        self._put(indices[number], result)
                    progress.update()
        return unreadable

    def size(self, index: int) -> int:
        """In bytes. It is 0 for a clip that is not here."""
        return self._file(index).stat().st_size if self._file(index).exists() else 0

    def about(self, index: int) -> tuple[int, tuple[Span, ...]]:
        """A clip's length in frames, and its lost spans."""
        with self._opened(index) as file:
            return pickle.load(file)

    def take(self, index: int) -> Record:
        """A clip's pictures, whose room on the disk is given back."""
        with self._opened(index) as file:
            _, pictures = pickle.load(file), pickle.load(file)
        self._file(index).unlink()
        return pictures

    @contextlib.contextmanager
    def _opened(self, index: int) -> Iterator[BinaryIO]:
        try:
            with self._file(index).open("rb") as file:
                yield file
        except (pickle.UnpicklingError, EOFError) as error:
            raise damaged_cache(self.folder, error) from error

    def _file(self, index: int) -> Path:
        return self.folder / f"{index}.spool"

    def _packed(self, clip: Decoded) -> bytes:
        pictures = {kind: list(clip.record[kind]) for kind in self.sampling.kinds}
        return pickle.dumps((len(pictures["frames"]), clip.lost)) + pickle.dumps(pictures)

    def _put(self, index: int, packed: bytes) -> None:
        with whole(self._file(index)) as partial:
            partial.write_bytes(packed)
