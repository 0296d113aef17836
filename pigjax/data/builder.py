"""The base of every TFDS dataset: from videos on disk to records of scaled JPEG frames."""

import dataclasses
import functools
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from pigjax.data.clips import SPLITS, Clip, class_names, first_few, name_key, with_digests
from pigjax.data.decoding import Decoded, Sampling
from pigjax.data.faults import Faults
from pigjax.data.local_tfds import LocalBuilder, LocalInfo
from pigjax.data.prepared import prepared_before, records_of
from pigjax.data.records import Records, split_into_pieces
from pigjax.data.sources import Reading, layout_warnings, read_source
from pigjax.data.splits import Split, assign_splits, split_counts
from pigjax.data.spool import Spool
from pigjax.errors import UserError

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
    change to any of them makes another dataset. Clips that an earlier one holds are copied from it.
    """

    VERSION = tfds.core.Version("3.0.0")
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
        return [self.split.clips[index] for index in self.info.metadata["records"][split]]

    def records(self, split: str) -> Records:
        return records_of(self, split)

    def key(self, clip: Clip) -> str:
        """Names a clip's pictures, whatever its label, split or place on disk."""
        footage = clip.digest or clip.path, clip.crop, clip.span, clip.fps
        named = ascii((str(self.VERSION), footage, self.sampling))
        return hashlib.sha256(named.encode()).hexdigest()[:32]

    @property
    def faults(self) -> Faults:
        return Faults(self.info.metadata["unreadable"], self.info.metadata["damaged"])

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
            **vars(self.faults),
        }

    @property
    def _spool(self) -> Spool:
        return Spool(self.scratch, self.sampling)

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
            **dict.fromkeys(self.sampling.kinds, pictures),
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
        unreadable = self._spool.fill(self.split.clips, self._prepared_before)
        self.info.metadata.update(self._metadata(unreadable))
        self._check_enough_was_read()
        return {
            split: [functools.partial(self._examples, shard) for shard in self._shards(indices)]
            for split, indices in self.info.metadata["records"].items()
            if indices
        }

    def _prepared_before(self, indices: Iterable[int]) -> Iterator[tuple[int, Decoded]]:
        folders = sorted(Path(self.data_dir_root).glob(f"*/*/{self.VERSION}"))
        return prepared_before(folders, {n: self.key(self.split.clips[n]) for n in indices})

    def _metadata(self, unreadable: Mapping[int, str]) -> dict[str, Any]:
        """Every clip by its index, and the indices of each split's records."""
        records: dict[str, list[int]] = {split: [] for split in SPLITS}
        clips, faults = [], Faults()
        for index, clip in enumerate(self.split.clips):
            frames, lost = (0, ()) if index in unreadable else self._spool.about(index)
            label = self.classes.index(clip.label)
            clips.append({"key": self.key(clip), "label": label, "frames": frames, "lost": lost})
            if frames:
                records[clip.split].append(index)
            faults.note(clip, unreadable.get(index), lost)
        return {"clips": clips, "records": records, **vars(faults)}

    def _shards(self, indices: list[int]) -> list[list[int]]:
        ends = np.cumsum([self._spool.size(index) for index in indices])
        shards = defaultdict(list)
        for index, end in zip(indices, ends, strict=True):
            shards[end // SHARD_BYTES].append(index)
        return list(shards.values())

    def _examples(self, indices: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index in indices:
            clip, record = self.split.clips[index], self._spool.take(index)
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
            causes = self.faults.causes
            raise UserError(f"No readable clip is left for {lacking}. Unreadable: {causes}.")
