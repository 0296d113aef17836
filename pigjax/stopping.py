"""Ctrl-C and SIGTERM, held back until the work so far is saved."""

import signal
import threading
from typing import Any, Self

from pigjax.progress import log


class PostponedStop:
    """Within its block a signal is only noted. It acts when granted, or when the block ends."""

    def __init__(self) -> None:
        self.asked = 0  # The signal's number, once one has come.
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # Signals reach no other.
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *error: object) -> None:
        self.grant(self.asked)

    def grant(self, number: int) -> None:
        """Does what this signal would have done."""
        self._restore_handlers()
        self.asked = 0
        if number:
            signal.raise_signal(number)

    def _note(self, number: int, frame: object) -> None:
        self._restore_handlers()  # A second signal is not held back.
        self.asked = number
        log.info("Saving a checkpoint before stopping. Ask again to stop at once.")

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
