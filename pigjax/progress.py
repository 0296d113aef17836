"""Progress on standard error: a live bar in a terminal, and occasional lines in a log."""

import logging
import sys
import time
from collections.abc import Iterable

from tqdm import tqdm

log = logging.getLogger("pigjax")

_LINE_EVERY_S = 30


class Progress(tqdm):
    """Counts clips, with their rate and the time left. With no `unit` it shows only a share."""

    def __init__(
        self,
        clips: Iterable | None = None,
        *,
        desc: str,
        total: int,
        initial: int = 0,
        unit: str = " clips",
    ) -> None:
        self._is_live, self._line_at = sys.stderr.isatty(), time.monotonic()
        layout = "{l_bar}{bar}|" if self._is_live else "{desc}: {percentage:.0f}%,"
        super().__init__(
            clips,
            desc,
            total,
            initial=initial,
            unit=unit,
            disable=log.disabled,
            leave=False,
            delay=0.5,
            smoothing=0.02,
            bar_format=layout
            + " {n}/{total}{unit}, {rate_noinv_fmt}," * bool(unit)
            + " {remaining} left",
        )

    def display(self, msg: str | None = None, pos: int | None = None) -> bool | None:
        if self._is_live:
            return super().display(msg, pos)
        if msg is None and time.monotonic() - self._line_at > _LINE_EVERY_S:
            self._line_at = time.monotonic()
            print(self, file=sys.stderr, flush=True)
        return None

    def clear(self, nolock: bool = False) -> None:
        if self._is_live:
            super().clear(nolock)
