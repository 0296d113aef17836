"""Progress on standard error: a live bar in a terminal, and occasional lines in a log."""

import logging
import sys
from typing import Any

from tqdm import tqdm

log = logging.getLogger("pigjax")

_LOG_EVERY_S = 20


class Progress(tqdm):
    """Counts clips, with their rate and the time left."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._is_live = sys.stderr.isatty()
        quiet = {"mininterval": _LOG_EVERY_S, "maxinterval": 1e9, "delay": _LOG_EVERY_S}
        layout = "{l_bar}{bar}|" if self._is_live else "{desc}: {percentage:.0f}%,"
        super().__init__(
            *args,
            unit=" clips",
            leave=False,
            miniters=1,
            bar_format=layout + " {n}/{total} clips, {rate_noinv_fmt}, {remaining} left",
            **({} if self._is_live else quiet),
            **kwargs,
        )

    def display(self, msg: str | None = None, pos: int | None = None) -> bool | None:
        if self._is_live:
            return super().display(msg, pos)
        if msg is None:
            log.info("%s", self)
        return None
