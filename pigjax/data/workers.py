"""Threads that read and decode. They suffice: FFmpeg and OpenCV release the interpreter lock."""

import atexit
import collections
import contextlib
import itertools
import queue
import threading
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib

T = TypeVar("T")


def worker_count() -> int:
    """The cores that this process may use. Past 16, threads only queue for the interpreter."""
    return min(joblib.cpu_count(), 16)


def worker_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count())


def merged(streams: Sequence[Iterable[T]]) -> Generator[T, None, None]:
    """The items of all streams as they come, made on every core and only a few ahead."""
    waiting = collections.deque(streams)
    ready: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()
    stopped, count = threading.Event(), min(worker_count(), len(streams))
    room = threading.Semaphore(worker_count())

    def take() -> Iterable[T] | None:
        with contextlib.suppress(IndexError):
            return None if stopped.is_set() else waiting.popleft()
        return None

    def work() -> None:
        try:
            for item in itertools.chain.from_iterable(iter(take, None)):
                room.acquire()
                if stopped.is_set():
                    break
                ready.put((item,))
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def stop() -> None:
        stopped.set()
        for _ in threads:
            room.release()
        for thread in threads:
            thread.join()

    # Python waits for a pool's threads before it exits, and they for a reader who may have left.
    threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    atexit.register(stop)
    try:
        for _ in threads:
            for result in iter(ready.get, None):
                if isinstance(result, BaseException):
                    raise result
                room.release()
                yield result[0]
    finally:
        atexit.unregister(stop)
        stop()
