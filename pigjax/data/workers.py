"""Threads that read and decode. They suffice: FFmpeg and OpenCV release the interpreter lock."""

import contextlib
import queue
import threading
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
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
    ready: queue.SimpleQueue[T | Future] = queue.SimpleQueue()  # A stream ends with its future.
    room, stopped = threading.Semaphore(worker_count()), threading.Event()

    def drain(stream: Iterable[T]) -> None:
        for item in stream:
            while not (stopped.is_set() or room.acquire(timeout=0.1)):
                if not threading.main_thread().is_alive():  # The reader never closed us.
                    return
            if stopped.is_set():
                return
            ready.put(item)

    with contextlib.ExitStack() as stack:
        pool = worker_pool()
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stopped.set)
        for stream in streams:
            pool.submit(drain, stream).add_done_callback(ready.put)
        for _ in streams:
            while not isinstance(item := ready.get(), Future):
                room.release()
                yield item
            item.result()
