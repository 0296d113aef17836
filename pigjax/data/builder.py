"""The base of every TFDS dataset: from videos on disk to records of scaled JPEG frames."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from pigjax.data.clips import (
    SPLITS,
    Clip,
    class_names,
    describe_loss,
    describe_unreadable,
    first_few,
    name_key,
    with_digests,
)
from pigjax.data.decoding import Decoded, Sampling, decode_clips
from pigjax.data.local_tfds import LocalBuilder, LocalInfo, damaged_cache
from pigjax.data.records import Lazy, Record, Records, join_pieces, split_into_pieces
from pigjax.data.sources import Reading, layout_warnings, read_source
from pigjax.data.splits import Split, assign_splits, split_counts
from pigjax.errors import UserError
from pigjax.formats.video import Span, VideoError
from pigjax.progress import Progress

SHARD_BYTES = 64 << 20  # TFDS holds a shard in memory while it writes it.


@dataclasses.dataclass(frozen=True)
class Splitting:
    """How clips without a split get one."""

    test_share: float = 0.2
    validation_share: float = 0.15
    seed: int = 0
    by_group: bool = True
    partition: str = "a"  # Of a dataset whose paper defines several.
    folds: int = 0  # If there are any, they hold clips out, and the prepared dataset does not.
    learnt: Sequence[Clip] = ()  # By the starting weights. It is kept out of the test.


class ClipBuilder(LocalBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Labelled clips from class folders, a clip table or an annotation file.

    The config's name is a fingerprint of the clips' content, labels, splits and sampling, so a
    change to any of them makes another dataset.
    """

    VERSION = tfds.core.Version("2.0.0")
    DESCRIPTION: ClassVar[str]
    CITATION: ClassVar[str] = ""
    CLASSES: ClassVar[tuple[str, ...]] = ()  # If given, the data must have exactly these.
    SYNTHETIC: ClassVar[bool] = False
    SINGLE_ANIMAL: ClassVar[bool] = False  # Whether its clips are known to be crops of one animal.

    def __init__(
        self,
        source: Path,
        sampling: Sampling,
        splitting: Splitting,
        *,
        data_dir: Path,
        reading: Reading | None = None,
    ) -> None:
        clips, notes = read_source(source, reading or Reading())
        clips = self._with_known_classes(clips, source)
        self.single_animal = self.SINGLE_ANIMAL or any(
            c.track and not c.track.is_region for c in clips
        )
        self.classes = class_names(clips)
        self.sampling = sampling
        clips = with_digests(clips, data_dir / "digests")
        if splitting.folds:
            self.split = assign_splits(clips, test_share=0, validation_share=0, seed=0)
        else:
            self.split = self.assign(clips, splitting)
        self.warnings = [*notes, *layout_warnings(source.expanduser(), clips), *self.split.warnings]
        self.title = "synthetic" if self.SYNTHETIC else source.expanduser().resolve().stem
        # Places on disk are left out, so that data can move.
        self.contents: dict[str, list[str]] = {}  # A table may list one clip twice.
        for clip in self.split.clips:
            self.contents.setdefault(str(clip), []).extend(
                [clip.label, clip.split, clip.digest + clip.crop]
            )
        order = [str(clip) for clip in self.split.clips]
        fingerprint = hashlib.sha256(ascii((order, self.contents, sampling)).encode()).hexdigest()
        super().__init__(fingerprint[:16], data_dir)

    def assign(self, clips: Sequence[Clip], splitting: Splitting) -> Split:
        """Gives every clip its split."""
        return assign_splits(
            clips,
            test_share=splitting.test_share,
            validation_share=splitting.validation_share,
            seed=splitting.seed,
            by_group=splitting.by_group,
            learnt=splitting.learnt,
        )

    def clips(self, split: str) -> list[Clip]:
        """A prepared split's clips, in the order of its records."""
        return [self.split.clips[index] for index in self.info.metadata["records"].get(split, [])]

    def records(self, split: str) -> Records:
        indices = self.info.metadata["records"].get(split, [])
        if not indices:
            return []
        lengths = [self.info.metadata["lengths"][index] for index in indices]
        labels = [self.classes.index(clip.label) for clip in self.clips(split)]
        source = self.as_data_source(split)

        def piece(number: int) -> Record:
            try:
                return source[number]
            except RuntimeError as error:
                raise damaged_cache(Path(self.data_dir), error) from error

        return join_pieces(Lazy(len(source), piece), self._kinds, lengths, labels)

    def summary(self) -> dict[str, Any]:
        """What a run's results say about the prepared data."""
        counts = split_counts([clip for split in SPLITS for clip in self.clips(split)])
        return {
            "name": self.title,
            "synthetic": self.SYNTHETIC,
            "fps": self.sampling.fps or self.split.clips[0].fps,
            "split": self.split.kind,
            "counts": counts.to_dict(),
            "warnings": self.warnings,
            "unreadable": self.info.metadata["unreadable"],
            "damaged": self.info.metadata["damaged"],
        }

    @property
    def _kinds(self) -> list[str]:
        return ["frames", "flow"] if self.sampling.flow else ["frames"]

    def _with_known_classes(self, clips: list[Clip], source: Path) -> list[Clip]:
        if not self.CLASSES:
            return clips
        found = {name_key(clip.label) for clip in clips}
        if found != set(self.CLASSES):
            raise UserError(
                f"{source} is not a copy of {self.name}, whose classes are "
                f"{', '.join(self.CLASSES)}: it has {first_few(map(repr, sorted(found)), 10)}. "
                "For your own clips, leave data.dataset at 'clips'."
            )
        return [dataclasses.replace(clip, label=name_key(clip.label)) for clip in clips]

    def _info(self) -> tfds.core.DatasetInfo:
        pictures = tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.str_))
        features = {
            **dict.fromkeys(self._kinds, pictures),
            "label": tfds.features.ClassLabel(names=self.classes),
            "path": tfds.features.Text(),
            "start_s": np.float32,
            "piece": np.int32,
        }
        return LocalInfo(
            builder=self,
            description=self.DESCRIPTION,
            citation=self.CITATION,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("frames", "label"),
            metadata=tfds.core.MetadataDict(sampling=dataclasses.asdict(self.sampling)),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(
        self, dl_manager: tfds.download.DownloadManager
    ) -> dict[str, list[Callable[[], Iterator[tuple[int, dict[str, Any]]]]]]:
        # TFDS writes split by split on one thread. Decoding into a spool first reads each video
        # once, however many splits its events are in, and on every core.
        self._decode_to_spool()
        records: dict[str, list[int]] = {split: [] for split in SPLITS}
        for index, clip in enumerate(self.split.clips):
            if self._spool(index).exists():
                records[clip.split].append(index)
        self.info.metadata["records"] = records
        self._check_enough_was_read()
        return {
            split: [functools.partial(self._examples, shard) for shard in self._shards(indices)]
            for split, indices in records.items()
            if indices
        }

    def _spool(self, index: int) -> Path:
        return Path(self.data_dir) / f"{index}.spool"

    def _decode_to_spool(self) -> None:
        clips = self.split.clips
        faults: dict[str, dict[int, str]] = {"unreadable": {}, "damaged": {}}
        lengths = self.info.metadata["lengths"] = [0] * len(clips)

        def pickled(clip: Decoded) -> tuple[bytes, int, tuple[Span, ...]]:
            pictures = {kind: list(clip.record[kind]) for kind in self._kinds}
            return pickle.dumps(pictures), len(pictures["frames"]), clip.lost

        with contextlib.closing(decode_clips(clips, self.sampling, pickled)) as results:
            for index, result in Progress(results, desc="Preparing", total=len(clips)):
                if isinstance(result, VideoError):
                    faults["unreadable"][index] = result.cause
                    continue
                record, lengths[index], lost = result
                self._spool(index).write_bytes(record)
                if lost:
                    faults["damaged"][index] = describe_loss(lost)
        for fault, causes in faults.items():
            self.info.metadata[fault] = [
                {"clip": str(clips[index]), "cause": causes[index]} for index in sorted(causes)
            ]

    def _shards(self, indices: list[int]) -> list[list[int]]:
        ends = np.cumsum([self._spool(index).stat().st_size for index in indices])
        shards = defaultdict(list)
        for index, end in zip(indices, ends, strict=True):
            shards[end // SHARD_BYTES].append(index)
        return list(shards.values())

    def _examples(self, indices: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index in indices:
            clip, record = self.split.clips[index], pickle.loads(self._spool(index).read_bytes())
            self._spool(index).unlink()
            label, path = self.classes.index(clip.label), os.fsencode(clip.name)
            about = {"label": label, "path": path, "start_s": clip.start_s}
            for number, piece in enumerate(split_into_pieces(record)):
                yield index, {**piece, **about, "piece": number}

    def _check_enough_was_read(self) -> None:
        splits = {clip.split for clip in self.split.clips}
        empty = sorted(split for split in splits if not self.clips(split))
        untrained = sorted(set(self.classes) - {clip.label for clip in self.clips("train")})
        if empty or untrained:
            lacking = f"the {empty[0]} split" if empty else f"training the class {untrained[0]!r}"
            causes = describe_unreadable(self.info.metadata)
            raise UserError(f"No readable clip is left for {lacking}. Unreadable: {causes}.")
