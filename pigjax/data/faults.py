"""The clips that could not be read, or only in part, as results and messages name them."""

import dataclasses
from collections.abc import Iterable, Sequence

from pigjax.data.clips import first_few
from pigjax.formats.spans import Span
from pigjax.progress import log


@dataclasses.dataclass
class Faults:
    """Each case has a `clip` and a `cause`."""

    unreadable: list[dict[str, str]] = dataclasses.field(default_factory=list)
    damaged: list[dict[str, str]] = dataclasses.field(default_factory=list)

    def note(self, clip: object, error: str | None = None, lost: Sequence[Span] = ()) -> None:
        if error:
            self.unreadable.append({"clip": str(clip), "cause": error})
        elif lost:
            self.damaged.append({"clip": str(clip), "cause": describe_loss(lost)})

    @property
    def causes(self) -> str:
        """Of the first few that are unreadable."""
        return first_few(map("{clip}: {cause}".format_map, self.unreadable))

    def warn(self) -> None:
        for case in self.unreadable:
            log.warning("%(clip)s is unreadable, and left out: %(cause)s.", case)
        for case in self.damaged:
            log.warning("%(clip)s is damaged, and used in part: %(cause)s.", case)


def describe_loss(spans: Iterable[Span]) -> str:
    return "no picture from " + first_few(f"{start:.2f} to {stop:.2f} s" for start, stop in spans)


def warn_of_loss(clip: object, spans: Sequence[Span]) -> None:
    if spans:
        log.warning("%s is damaged: %s.", clip, describe_loss(spans))
