"""Arithmetic on stretches of time."""

import bisect
from collections.abc import Iterable, Sequence

Span = tuple[float, float]  # Start and stop in seconds.


def union(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch or overlap joined, and without empty ones."""
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        elif stop > start:
            joined.append((start, stop))
    return joined


def within(span: Span, others: Sequence[Span]) -> list[Span]:
    """The parts of a span that a `union` covers."""
    first = bisect.bisect_right(others, span[0], key=lambda other: other[1])
    end = bisect.bisect_left(others, span[1], key=lambda other: other[0])
    return [(max(start, span[0]), min(stop, span[1])) for start, stop in others[first:end]]


def without(span: Span, others: Sequence[Span]) -> list[Span]:
    """The parts of a span that a `union` leaves free."""
    edges = [span[0], *(edge for part in within(span, others) for edge in part), span[1]]
    return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if b > a]


def length(spans: Iterable[Span]) -> float:
    return sum(stop - start for start, stop in spans)
