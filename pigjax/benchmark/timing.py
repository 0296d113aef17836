"""Rounds of timed work, and the fresh process that they run in."""

import dataclasses
import math
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from pigjax.errors import DoesNotFitError, UserError, require

T = TypeVar("T")
Work = Callable[[int], object]  # Does so many units of work, and waits until they are done.


@dataclasses.dataclass(frozen=True)
class Timer:
    rounds: int = 5
    round_s: float = 2.0  # At least. A round is never less than one unit of work.

    def __post_init__(self) -> None:
        require(1 <= self.rounds <= 1000, "--rounds", self.rounds, "from 1 to 1000")
        require(0 < self.round_s <= 3600, "--seconds", self.round_s, "above 0, to 3600")

    def rates(self, work: Work, per_unit: float = 1) -> list[float]:
        """Each round's units a second, times `per_unit`. The work must already be warm."""
        count = 1
        while (first := seconds(work, count)) < self.round_s:
            count = math.ceil(count * min(1.2 * self.round_s / first, 100))
        times = [first, *(seconds(work, count) for _ in range(self.rounds - 1))]
        return [count * per_unit / each for each in times]


def seconds(work: Work, count: int) -> float:
    start = time.perf_counter()
    work(count)
    return time.perf_counter() - start


def isolated(work: Callable[[], T]) -> T:
    """Does picklable work in a new process, whose memory is its own to count and to run out of.

    Any failure there is a `UserError` here. An unforeseen one has printed its traceback.
    """
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(work, sender))
    with receiver:
        with sender:
            process.start()
        try:
            outcome = receiver.recv()
        except EOFError:
            process.join()
            if process.exitcode == -signal.SIGKILL:
                raise DoesNotFitError("the system killed the process") from None
            raise UserError(f"The process failed with status {process.exitcode}.") from None
    process.join()
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


def _report(work: Callable[[], object], sender: Connection) -> None:
    try:
        sender.send(work())
    except UserError as error:
        sender.send(error)
    except KeyboardInterrupt:
        pass  # The parent has it too, and says so.
