"""A labelled span of a video, and what a list of them holds: classes and duplicates."""

import bisect
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from pigjax.errors import UserError
from pigjax.files import sha256_of
from pigjax.formats.crops import Track
from pigjax.formats.spans import Span

MAX_CLIP_S = 1800  # A clip is held whole in memory while it is prepared.
SHORTEST_S = 0.5  # A glimpse that is shorter shows no behaviour.
UNCERTAIN = "uncertain"  # The label of time that an analysis cannot call.
TESTED_SPLITS = ("test", "new_pen")
SPLITS = ("train", "validation", *TESTED_SPLITS)
_LAYOUT = (
    "Put each video in a folder named after its class, as in DATA/feeding/clip1.mp4, "
    "or list the videos in a table with the columns path and label."
)


@dataclass(frozen=True)
class Clip:
    path: Path  # Absolute.
    name: str  # The path as users see it: relative to their folder or table, with forward slashes.
    label: str
    start_s: float = 0.0
    stop_s: float = math.inf
    group: str = ""
    split: str = ""  # One of SPLITS, or empty while unassigned.
    digest: str = ""  # Of the whole file's content; empty if unknown.
    subject: str = ""
    track: Track | None = None  # If there is one, the clip is a crop that follows it.
    fps: float | None = None  # The video's true rate, if its dataset is known to misstate it.

    @property
    def span(self) -> Span:
        return self.start_s, self.stop_s

    @property
    def recording(self) -> str:
        """The same for all the clips of a file, and of its copies."""
        return self.digest or self.name

    @property
    def crop(self) -> str:
        """Tells apart the pictures of one video. It is empty for the whole frame."""
        return self.track.digest if self.track else ""

    @property
    def held_out(self) -> bool:
        return self.split not in ("", "train")

    def __str__(self) -> str:
        times = "" if self.span == (0, math.inf) else "{:.10g} to {:.10g} s".format(*self.span)
        details = ", ".join(filter(None, (self.subject and f"subject {self.subject}", times)))
        return f"{self.name} ({details})" if details else self.name


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, Unicode form or a final period."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def first_few(items: Iterable[object], limit: int = 5) -> str:
    """A list short enough for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def class_names(clips: Sequence[Clip]) -> list[str]:
    """The sorted classes of clips that a model can be trained on."""
    _require_labels(clips)
    classes = {clip.label for clip in clips if not clip.held_out}
    if unknown := {clip.label: clip for clip in clips if clip.label not in classes}:
        cases = (f"{label!r} ({clip}, in {clip.split})" for label, clip in unknown.items())
        raise UserError(
            f"Unknown class, with no training clips: {first_few(cases)}. "
            f"The training classes are: {', '.join(sorted(classes)) or 'none'}. "
            "Correct the name, add training clips or remove the class."
        )
    if len(classes) < 2:
        found = f"only {classes.pop()!r}" if classes else "none"
        raise UserError(f"Training needs at least two classes, and the data has {found}. {_LAYOUT}")
    return sorted(classes)


def with_classes(clips: Sequence[Clip], classes: Sequence[str]) -> list[Clip]:
    """The clips, with their labels spelt as a trained model's classes are."""
    _require_labels(clips)
    spelling = {name_key(name): name for name in classes}
    if unknown := {clip.label: clip for clip in clips if name_key(clip.label) not in spelling}:
        cases = (f"{label!r} ({clip})" for label, clip in unknown.items())
        raise UserError(
            f"Unknown class: {first_few(cases)}. The model's classes are: {', '.join(classes)}. "
            "Correct the name or remove the class."
        )
    return [replace(clip, label=spelling[name_key(clip.label)]) for clip in clips]


def _require_labels(clips: Sequence[Clip]) -> None:
    if unlabelled := [clip for clip in clips if not clip.label]:
        raise UserError(f"No class is given for {first_few(unlabelled)}. {_LAYOUT}")


def shares_footage(clips: Sequence[Clip], others: Sequence[Clip]) -> set[Clip]:
    """Those of `clips` that overlap one of `others` in a file of the same content."""
    starts = defaultdict(list)
    reaches: dict[str, list[float]] = defaultdict(lambda: [0.0])  # Of a file's first n spans.
    for other in sorted(others, key=lambda other: other.start_s):
        starts[other.digest].append(other.start_s)
        reaches[other.digest].append(max(reaches[other.digest][-1], other.stop_s))
    return {
        clip
        for clip in clips
        if clip.digest
        and reaches[clip.digest][bisect.bisect_left(starts[clip.digest], clip.stop_s)]
        > clip.start_s
    }


def duplicates(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Sets of clips with the same content and span. They need their digests."""
    alike = defaultdict(list)
    for clip in clips:
        if clip.digest:
            alike[clip.digest, clip.crop, clip.span].append(clip)
    return [copies for copies in alike.values() if len(copies) > 1]


def with_digests(clips: Sequence[Clip], cache_dir: Path | None = None) -> list[Clip]:
    """Hashes each file once, and with `cache_dir` not again until it changes."""
    import joblib  # Slow to import, and `--help` needs no digests.

    hash_file = joblib.Memory(cache_dir, verbose=0).cache(_hash_file)
    # The first use of a cache records the function's source, which threads must not race to do.
    hash_file.check_call_in_cache("", ())

    def digest(path: Path) -> str:
        try:
            stat = path.stat()
            version = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            return hash_file(str(path), version) if stat.st_size else ""
        except (OSError, ValueError):
            return ""  # The video reader names the file and the cause.

    paths = list({clip.path for clip in clips})
    with ThreadPoolExecutor(max_workers=8) as pool:
        digests = dict(zip(paths, pool.map(digest, paths), strict=True))
    return [replace(clip, digest=digests[clip.path]) for clip in clips]


def _hash_file(path: str, version: tuple[int, ...]) -> str:
    """`version` is here only to be part of the cache's key."""
    return sha256_of(Path(path))
