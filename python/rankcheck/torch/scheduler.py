"""Ranks as threads, of which exactly one runs at a time, in an order that never varies.

A rank runs until it must wait, then hands the turn to the next one that can go on. When none can,
the turn returns to the host, the thread that started the run.
"""

import contextlib
import ctypes
import gc
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Protocol

from rankcheck._core import Turn

_GRACE_SECONDS = 2.0


class Abandoned(BaseException):
    """Unwinds a rank whose run is over. It is no Exception, so that handlers let it pass."""


class Context(Protocol):
    """What a process would have to itself."""

    def save(self) -> None: ...
    def load(self) -> None: ...


@dataclass
class Overdue:
    """For too long no rank has waited for another or ended; this one had the turn."""

    rank: int
    frame: FrameType | None
    reason: str


Watch = Callable[[int], str | None]
"""Is given the running rank's thread id ten times a second, and may say why it will never end."""


@contextlib.contextmanager
def reading_frames() -> Iterator[None]:
    """A collection in the midst of reading a frame can let its thread run on, and free it."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


def stack_of(thread: int) -> list[FrameType]:
    """The frames of a thread that may be running, the innermost first."""
    with reading_frames():
        top = sys._current_frames().get(thread)
        return [frame for frame, _ in traceback.walk_stack(top)] if top else []


def _always() -> bool:
    return True


class _Seat:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.turn = Turn()
        self.job: Callable[[], None] | None = None
        self.can_run: Callable[[], bool] | None = None
        """None unless the rank has a job and waits for the turn."""


class Scheduler:
    """Starts a thread for each of `ranks`, which calls `at_end` last of all."""

    def __init__(self, host: Context, ranks: Sequence[Context], at_end: Callable[[], None]) -> None:
        self._at_end = at_end
        self._host = _Seat(host)
        self._seats = [_Seat(context) for context in ranks]
        self._threads: list[threading.Thread] = []
        self._handing_over = threading.Lock()
        self._holder = -1
        """The rank that has the turn, or -1 for the host."""
        self._last_progress = 0.0
        self._failure: Exception | None = None
        self._unwinding = False
        self.closed = False
        try:
            for rank in range(len(ranks)):
                thread = threading.Thread(
                    target=self._serve, args=(rank,), name=f"rank {rank}", daemon=True
                )
                thread.start()
                self._threads.append(thread)
        except BaseException:
            self.close()
            raise

    def run(
        self, jobs: Sequence[Callable[[], None]], timeout: float | None, watch: Watch | None = None
    ) -> Overdue | None:
        """Runs one job on each rank, until all have ended or none can go on. Jobs must not raise.

        After an exception such as KeyboardInterrupt, or an overdue rank, only `close` is left.
        """
        self._unwinding = False
        for seat, job in zip(self._seats, jobs, strict=True):
            seat.job, seat.can_run = job, _always
        return self._lend_turn(timeout, watch)

    def unwind(self, timeout: float | None) -> Overdue | None:
        """Ends the jobs that `run` left waiting, by raising Abandoned in them."""
        self._unwinding = True
        return self._lend_turn(timeout)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """For a rank: lets the others run until `condition` holds."""
        if self._unwinding or self.closed:
            raise Abandoned
        self._last_progress = time.monotonic()
        if not condition():
            self.pause(condition)

    def pause(self, condition: Callable[[], bool] = _always) -> None:
        """For a rank: like `wait_until`, but the others get a turn in any case."""
        if self._unwinding or self.closed:
            raise Abandoned
        seat = self._seats[self._holder]
        seat.can_run = condition
        seat.turn.pass_to(self._hand_over())
        if self._unwinding or self.closed:
            raise Abandoned

    def close(self) -> None:
        """Ends all threads, wherever they are, and gives the host its context back.

        A thread that is stuck in native code is left behind, to end when that returns.
        """
        with self._handing_over:
            if self.closed:
                return
            self.closed = True
        interrupted = self._holder != -1
        if not interrupted:
            self._host.context.save()
        try:
            for rank in self._stop_running_rank() if interrupted else range(len(self._threads)):
                seat = self._seats[rank]
                unwinds = seat.job is not None
                if unwinds:
                    seat.context.load()
                seat.turn.give()
                self._threads[rank].join(_GRACE_SECONDS)
                if unwinds:
                    seat.context.save()
        finally:
            self._host.context.load()

    def _stop_running_rank(self) -> Iterator[int]:
        """Then gives the other ranks."""
        thread = self._threads[self._holder]
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Abandoned)
        )
        thread.join(_GRACE_SECONDS)
        self._seats[self._holder].context.save()
        return (rank for rank in range(len(self._seats)) if rank != self._holder)

    def _lend_turn(self, timeout: float | None, watch: Watch | None = None) -> Overdue | None:
        self._last_progress = time.monotonic()
        self._hand_over().give()
        # Python handles Ctrl-C between these waits.
        while not self._host.turn.take_within(0.1):
            with self._handing_over:
                idle = time.monotonic() - self._last_progress
                rank = self._holder
                if rank == -1:
                    continue
                ident = self._threads[rank].ident or 0
                if timeout is not None and idle > timeout:
                    reason = f"no rank has communicated for {timeout:g} s"
                    return Overdue(rank, next(iter(stack_of(ident)), None), reason)
            if watch and (endless := watch(ident)):
                return Overdue(rank, next(iter(stack_of(ident)), None), endless)
        if self._failure is not None:
            raise self._failure
        return None

    def _next_holder(self) -> int:
        count = len(self._seats)
        for rank in range(self._holder + 1, self._holder + 1 + count):
            can_run = self._seats[rank % count].can_run
            if can_run is not None and (self._unwinding or can_run()):
                return rank % count
        return -1

    def _hand_over(self) -> Turn:
        """Chooses who runs next and loads its context. The caller must then give it the result."""
        with self._handing_over:
            if self.closed:
                raise Abandoned
            try:
                rank = self._next_holder()
                giver, taker = self._seat(self._holder), self._seat(rank)
                if taker is not giver:
                    giver.context.save()
                    self._holder = rank
                    taker.context.load()
            except Exception as failure:
                self._failure, taker = failure, self._host
            taker.can_run = None
            return taker.turn

    def _seat(self, rank: int) -> _Seat:
        return self._seats[rank] if rank >= 0 else self._host

    def _serve(self, rank: int) -> None:
        seat = self._seats[rank]
        try:
            seat.turn.take()
            while not self.closed and seat.job is not None:
                seat.job()
                seat.job = None
                self._last_progress = time.monotonic()
                seat.turn.pass_to(self._hand_over())
        except Abandoned:
            pass
        finally:
            self._at_end()
