"""Reads prepared datasets: a split's records, and the clips that a new dataset shares with them."""

import contextlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import tensorflow_datasets as tfds

from pigjax.data.decoding import Decoded, Sampling
from pigjax.data.local_tfds import DAMAGE, damaged_cache
from pigjax.data.records import Lazy, Record, Records, join_pieces
from pigjax.errors import UserError


def records_of(dataset: tfds.core.DatasetBuilder, split: str) -> Records:
    metadata = dataset.info.metadata
    if not (clips := [metadata["clips"][index] for index in metadata["records"][split]]):
        return []
    source = dataset.as_data_source(split)

    def piece(number: int) -> Record:
        try:
            return source[number]
        except RuntimeError as error:
            raise damaged_cache(Path(dataset.data_dir), error) from error

    lengths, labels = ([clip[part] for clip in clips] for part in ("frames", "label"))
    kinds = Sampling(**metadata["sampling"]).kinds
    return join_pieces(Lazy(len(source), piece), kinds, lengths, labels)


def prepared_before(
    folders: Iterable[Path], keys: Mapping[int, str]
) -> Iterator[tuple[int, Decoded]]:
    """Each of these clips that one of those datasets holds. A damaged one is passed over."""
    wanted = defaultdict(list)
    for index, key in keys.items():
        wanted[key].append(index)
    for folder in itertools.takewhile(lambda _: wanted, folders):
        with contextlib.suppress(OSError, UserError, LookupError, TypeError, *DAMAGE):
            metadata = json.loads((folder / "metadata.json").read_bytes())
            for split, indices in metadata["records"].items():
                clips = [metadata["clips"][index] for index in indices]
                if not any(clip["key"] in wanted for clip in clips):
                    continue
                records = records_of(tfds.builder_from_directory(folder), split)
                for clip, record in zip(clips, records, strict=True):
                    if clip["key"] in wanted:
                        pictures = {kind: list(record[kind]) for kind in record.keys() - {"label"}}
                        decoded = Decoded(pictures, tuple(map(tuple, clip["lost"])))
                        yield from ((index, decoded) for index in wanted.pop(clip["key"]))
