"""Which call in flight fills which memory."""

import bisect
import operator
import weakref
from collections.abc import Iterable
from typing import TypeGuard

import torch

from rankcheck.torch.rank import Work
from rankcheck.torch.tensors import span_bytes


class Writers:
    """Where two calls fill the same bytes, only the later one is kept."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int, weakref.ref[Work]]] = []
        """First and last address, in order and without overlaps."""
        self._next_pruning = 0

    def _overlapping(self, first: int, last: int) -> slice:
        return slice(
            bisect.bisect_left(self._spans, first, key=operator.itemgetter(1)),
            bisect.bisect_right(self._spans, last, key=operator.itemgetter(0)),
        )

    def add(self, work: Work, outputs: Iterable[torch.Tensor]) -> None:
        if len(self._spans) > self._next_pruning:
            self._spans = [span for span in self._spans if _in_flight(span[2]())]
            self._next_pruning = 2 * len(self._spans)
        for first, last in _addresses(outputs):
            self._spans[self._overlapping(first, last)] = [(first, last, weakref.ref(work))]

    def of(self, tensors: Iterable[torch.Tensor]) -> list[Work]:
        """The calls whose results are yet to be written between the ends of any of `tensors`."""
        if not self._spans:
            return []
        spans = (each for at in _addresses(tensors) for each in self._spans[self._overlapping(*at)])
        return [work for span in spans if _in_flight(work := span[2]())]


def _in_flight(work: Work | None) -> TypeGuard[Work]:
    return work is not None and not work.delivered


def _addresses(tensors: Iterable[torch.Tensor]) -> list[tuple[int, int]]:
    return [(t.data_ptr(), t.data_ptr() + span_bytes(t) - 1) for t in tensors if t.numel()]
