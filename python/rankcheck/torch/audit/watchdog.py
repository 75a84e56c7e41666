"""Ends a call on the ranks that takes too long, and tells an endless loop from slow planning."""

import itertools
import sys
import time
from collections.abc import Hashable
from types import FrameType

from rankcheck.torch.scheduler import Watch, reading_frames, stack_of

LOOPS_IN = "repeats itself without end in "
_SAMPLES = 60
_SAMPLE_SECONDS = 0.0005


class TooSlow(Exception):
    """The call was given up, which says nothing about its result."""


def _digest(value: object, depth: int = 3) -> Hashable:
    """It calls no method of the value, since one of a DTensor could communicate."""
    if type(value) in (int, float, str):
        return value
    if isinstance(value, list | tuple | set | dict) and depth:
        return len(value), *(_digest(item, depth - 1) for item in list(value)[:16])
    return id(value)


def _cycles(frame: FrameType, thread: int) -> bool:
    """Whether the frame keeps coming back to an instruction with the same variables."""
    states = []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SAMPLE_SECONDS)
    try:
        for _ in range(_SAMPLES):
            time.sleep(_SAMPLE_SECONDS)
            if frame not in stack_of(thread):
                return False
            with reading_frames():
                states.append((frame.f_lasti, *map(_digest, list(frame.f_locals.values()))))
    finally:
        sys.setswitchinterval(interval)
    visits = [state for state, _ in itertools.groupby(states)]
    return len(visits) - len(set(visits)) >= _SAMPLES // 4


class Watchdog:
    """Its times are those of `time.process_time`."""

    def __init__(self, call_seconds: float, deadline: float) -> None:
        self._call_seconds, self.deadline = call_seconds, deadline

    def start(self) -> Watch:
        """The watch of one call. It raises TooSlow."""
        limit = min(self.deadline, time.process_time() + self._call_seconds)
        earlier: list[FrameType] = []
        suspect: FrameType | None = None

        def require_time() -> None:
            if time.process_time() > limit:
                raise TooSlow

        def watch(thread: int) -> str | None:
            nonlocal earlier, suspect
            require_time()
            stack = stack_of(thread)
            lasting = next((frame for frame in stack if frame in earlier), None)
            cycling = lasting if lasting and _cycles(lasting, thread) else None
            if cycling is not None and cycling is suspect:
                return LOOPS_IN + cycling.f_code.co_name
            earlier, suspect = stack, cycling
            return None

        require_time()
        return watch
