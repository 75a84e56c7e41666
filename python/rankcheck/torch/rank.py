"""A simulated rank as its own thread sees it: its calls in flight, and its ways of waiting."""

import heapq
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from rankcheck import _core
from rankcheck.torch import c10d_internals, internals, location, tensors
from rankcheck.torch.process_state import RankState
from rankcheck.torch.scheduler import Scheduler

MAX_IDLE_POLLS = 1000
"""After this many polls per rank, during which no rank makes a call, polling counts as waiting."""

_Numbered = tuple[int, "Work"]

_identities = itertools.count(1)
_thread = threading.local()
# A forked child, such as a worker of a data loader, is no rank.
os.register_at_fork(after_in_child=lambda: vars(_thread).clear())

obstacles: list[_core.CannotRun] = []
"""What the current run has asked for in vain, on any thread."""


def cannot_run(reason: str) -> _core.CannotRun:
    """The error for what real processes can do. The run ends in it even if the code catches it."""
    place = location.of_stack()
    obstacles.append(error := _core.CannotRun(f"{place}: {reason}" if place else reason))
    return error


class Transfer(NamedTuple):
    """A posted call, the tensors that its result fills, and those that it has read."""

    request: _core.Request
    outputs: Sequence[torch.Tensor] = ()
    inputs: Sequence[torch.Tensor] = ()


class InputChanged(RuntimeError):
    """A race: a real backend reads the input of an async call at any time before the wait."""


@dataclass
class Rendezvous:
    """What the ranks share for as long as their world lasts."""

    store: dist.Store
    tags: dict[object, int] = field(default_factory=dict)
    absent: dict[object, set[int]] = field(default_factory=dict)
    """By group, the members that have yet to make it."""

    def tag(self, key: object) -> int:
        """A number that all ranks get for `key`, and for no other."""
        return self.tags.setdefault(key, len(self.tags))


@dataclass
class Run:
    """What the ranks share during one call of a world."""

    simulation: _core.Simulation
    profile: _core.Profile
    errors: dict[int, BaseException] = field(default_factory=dict)
    idle_polls: int = 0
    acted_as_backend: bool = False
    """Whether a group has taken or read some arguments otherwise than under `ideal`."""

    def has_crashed(self) -> bool:
        return any(not isinstance(error, _core.Unsupported) for error in self.errors.values())


class Rank:
    scheduler: Scheduler
    run: Run

    def __init__(self, index: int, size: int, rendezvous: Rendezvous) -> None:
        self.index = index
        self.world_size = size
        self.rendezvous = rendezvous
        self.identity = next(_identities)
        self.state = RankState()
        self.waiting: tuple[str, str] | None = None
        """The site and description of a wait for anything but a call."""
        self.has_ready_made_group = False
        """Whether its default group is still the one that the world made for it."""
        self.at_exit: list[Callable[[], object]] = []
        self.hard_exit: SystemExit | None = None
        """Set by `os._exit`, after which the rank makes no call, whatever catches the exception."""
        self._work_numbers = itertools.count()
        self._blocked: dict[_core.Request, list[_Numbered]] = {}
        """Work in flight, under one of the calls that it still waits for."""
        self._complete: list[_Numbered] = []
        """A heap of the work to deliver, oldest first."""
        self._alive: weakref.WeakValueDictionary[int, Work] = weakref.WeakValueDictionary()

    def enter(self) -> None:
        _thread.rank = self

    def track(self, work: "Work") -> None:
        self.run.idle_polls = 0
        number = next(self._work_numbers)
        self._file(number, work)
        self._alive[number] = work

    def _file(self, number: int, work: "Work") -> None:
        request = work.open_request()
        if request is None:
            heapq.heappush(self._complete, (number, work))
        else:
            self._blocked.setdefault(request, []).append((number, work))

    def _can_deliver(self) -> bool:
        for request in self.run.simulation.take_done(self.index):
            for number, work in self._blocked.pop(request, ()):
                self._file(number, work)
        return bool(self._complete)

    def deliver(self) -> None:
        """Writes the results of all calls that are complete.

        This happens only when the rank waits or polls, so that reading a result too early gives
        the old values on every rank, and not just on those that came first.
        """
        while self._can_deliver():
            heapq.heappop(self._complete)[1].deliver()

    def wait_for(self, condition: Callable[[], bool], site: str, what: str) -> None:
        """Waits for something that is not a call."""
        if not condition():
            self.waiting = (site, f"waits forever for {what} at {location.of_stack()}")
            self.scheduler.wait_until(condition)
            self.waiting = None

    def wait_for_future(self, future: Any) -> None:
        while not future.done() and (self._blocked or self._complete):
            self.scheduler.wait_until(self._can_deliver)
            self.deliver()

    def poll(self, condition: Callable[[], bool], wait: Callable[[], object]) -> bool:
        """Whether `condition` holds once the others have had a turn."""
        if not condition():
            self.run.idle_polls += 1
            if self.run.idle_polls > MAX_IDLE_POLLS * self.world_size:
                wait()
            else:
                self.scheduler.pause()
        if not condition():
            return False
        self.run.idle_polls = 0
        return True

    def settle(self) -> None:
        """After a return: waits as a use of functional results would, and for nothing else."""
        for work in list(self._alive.values()):
            c10d_internals.wait_functional(work.result())
            work.require_same_inputs()

    def finish(self) -> None:
        """Ends a call, and forgets the work that is left."""
        works = list(self._alive.values())
        for work in works:
            work.abandon()
        self._blocked, self._complete = {}, []
        self._alive.clear()
        for work in works:
            c10d_internals.wait_functional(work.result())


def running_rank() -> Rank | None:
    """The rank whose thread this is."""
    return getattr(_thread, "rank", None)


def current_rank() -> Rank:
    rank = running_rank()
    if rank is None:
        raise cannot_run(
            "a simulated process group works only in its rank's own thread, while the run lasts"
        )
    return rank


class Work(dist.Work):
    """Calls in flight. `result` is what its future holds.

    `inputs` must keep their values until it is delivered.
    """

    def __init__(
        self,
        rank: Rank,
        transfers: list[Transfer],
        result: Sequence[torch.Tensor],
        inputs: Sequence[torch.Tensor] = (),
    ) -> None:
        super().__init__()
        self._rank = rank
        self._transfers = transfers
        self._result = list(result)
        self._future: torch.futures.Future[list[torch.Tensor]] | None = None
        self._inputs = [(tensor, tensors.bytes_of(tensor)) for tensor in inputs]
        self._origin = location.of_stack() if inputs else ""
        self.delivered = False
        rank.track(self)

    @staticmethod
    def joining(rank: Rank, works: Sequence["Work"]) -> "Work":
        """Work that is complete when all of `works` are."""
        requests = [Transfer(each.request) for work in works for each in work._transfers]
        return Work(rank, requests, [tensor for work in works for tensor in work._result])

    def open_request(self) -> _core.Request | None:
        """The last of its calls that is not complete."""
        return next((t.request for t in reversed(self._transfers) if not t.request.done), None)

    def is_done(self) -> bool:
        return self.open_request() is None

    def require_same_inputs(self) -> None:
        if any(tensors.bytes_of(tensor) != sent for tensor, sent in self._inputs):
            self.abandon()
            raise InputChanged(
                f"the input of the async call at {self._origin} was written to while the backend "
                "may still read it, before the wait"
            )

    def deliver(self) -> None:
        self.require_same_inputs()
        for request, outputs, _ in self._transfers:
            if outputs:
                tensors.fill(outputs, request.take_result())
        self.abandon()
        if self._future is not None:
            self._future.set_result(self._result)

    def abandon(self) -> None:
        self._transfers, self._inputs = [], []
        self.delivered = True

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self.delivered:
            current_rank().scheduler.wait_until(self.is_done)
            self._rank.deliver()
        return True

    def is_completed(self) -> bool:
        return self.delivered or (current_rank().poll(self.is_done, self.wait) and self.wait())

    def is_success(self) -> bool:
        return True

    def result(self) -> list[torch.Tensor]:
        return self._result

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        # DDP waits for its futures in C++, where a rank cannot hand over the turn.
        if internals.in_backward():
            self.wait()
        if self._future is None:
            self._future = torch.futures.Future()
            if self.delivered:
                self._future.set_result(self._result)
        return self._future
