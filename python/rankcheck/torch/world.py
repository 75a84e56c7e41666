"""A world of simulated ranks that lives for many calls."""

import functools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import torch
import torch.distributed as dist

from rankcheck import _core
from rankcheck.arguments import require_seed, require_world_size
from rankcheck.reporting import Finding
from rankcheck.torch import c10d_internals, internals, location, patches
from rankcheck.torch.process_state import ProcessState, flags_restored
from rankcheck.torch.rank import Rank, Rendezvous, Run, cannot_run, obstacles, running_rank
from rankcheck.torch.scheduler import Abandoned, Overdue, Scheduler, Watch
from rankcheck.torch.store import YieldingStore

T = TypeVar("T")
ProfileLike = str | Mapping[str, Any]

DEFAULT_TIMEOUT_SECONDS = 600.0

# Ranks exchange the state of the whole process, so only one world can run at a time.
_process = threading.Lock()


@dataclass
class Outcome(Generic[T]):
    """How one call ended."""

    results: list[T] = field(default_factory=list)
    """By rank; empty if there is a finding."""
    finding: Finding | None = None
    """A crash, mismatch, deadlock or the note `refused`; its property and subject are empty."""
    errors: dict[int, BaseException] = field(default_factory=dict)
    """By rank, what was raised."""
    differs_from_ideal: bool = False
    """Whether any call would have gone differently under the profile `ideal`."""
    cases: list[str] = field(default_factory=list)
    """With `keep_cases`, each distinct completed collective as a line of a case file."""


def _require_host() -> None:
    if running_rank() is not None:
        raise cannot_run("a simulated rank cannot run ranks of its own")


class World:
    """Ranks that keep their threads, groups and DTensor's caches from one call to the next.

    Between calls PyTorch is as the caller left it. `init_group` gives ranks a default group.
    """

    def __init__(self, size: int, *, init_group: bool = True) -> None:
        _require_host()
        self.size = require_world_size(size)
        self._init_group = init_group
        self._rendezvous = Rendezvous(YieldingStore())
        self._ranks = [Rank(index, self.size, self._rendezvous) for index in range(self.size)]
        states = [rank.state for rank in self._ranks]
        self._scheduler = Scheduler(ProcessState(), states, internals.forget_thread)
        self._group_counts = [0] * self.size
        for rank in self._ranks:
            rank.scheduler = self._scheduler

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def closed(self) -> bool:
        """A timeout or Ctrl-C closes a world too; any other failure leaves it ready."""
        return self._scheduler.closed

    @property
    def has_made_group(self) -> bool:
        return bool(self._rendezvous.tags)

    def close(self) -> None:
        _require_host()
        with _process:
            self._scheduler.close()
            internals.forget_meshes()

    def call(
        self,
        fn: Callable[[int, int], T],
        *,
        profile: ProfileLike = "nccl",
        seed: int = 0,
        timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
        keep_cases: bool = False,
        watch: Watch | None = None,
    ) -> Outcome[T]:
        """Runs `fn(rank, world_size)` on every rank, and returns a failure as a finding.

        It raises only what is not the fault of `fn`, such as CannotRun and KeyboardInterrupt.
        """
        _require_host()
        if self.closed:
            raise _core.BadInput("the world is closed")
        if timeout is not None and not timeout > 0:
            raise _core.BadInput(f"timeout: {timeout} is not a positive number of seconds")
        seed, parsed = require_seed(seed), _core.Profile(profile)
        run = Run(_core.Simulation(self.size, parsed, keep_cases), parsed)
        with _process, flags_restored(), patches.applied():
            for rank in self._ranks:
                rank.run, rank.waiting, rank.at_exit, rank.hard_exit = run, None, [], None
                rank.state.start((seed + rank.index) % 2**64, self._environment(rank.index))
            obstacles.clear()
            try:
                outcome = self._run(fn, run, timeout, watch)
            except BaseException:
                self._scheduler.close()
                raise
            for error in (*obstacles, *outcome.errors.values()):
                if isinstance(error, _NOT_THE_SUBJECTS):
                    raise error
        outcome.differs_from_ideal = run.acted_as_backend or run.simulation.differs_from_ideal
        outcome.cases = run.simulation.cases
        return outcome

    def _environment(self, index: int) -> dict[str, str]:
        """What torchrun sets on a single machine."""
        rank, size = str(index), str(self.size)
        return {
            **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), rank),
            **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), size),
            "GROUP_RANK": "0",
            "GROUP_WORLD_SIZE": "1",
            "MASTER_ADDR": "localhost",
            "MASTER_PORT": "29500",
        }

    def _run(
        self, fn: Callable[[int, int], T], run: Run, timeout: float | None, watch: Watch | None
    ) -> Outcome[T]:
        results: dict[int, T] = {}
        errors = run.errors
        # Ranks that failed at different points must still agree on the name of their next group.
        group_count = max(self._group_counts)

        def job(rank: Rank) -> None:
            try:
                try:
                    self._prepare(rank, group_count)
                    result = fn(rank.index, self.size)
                    if rank.hard_exit and rank.hard_exit.code:
                        raise rank.hard_exit
                    while rank.at_exit:
                        rank.at_exit.pop()()
                    rank.settle()
                finally:
                    self._group_counts[rank.index] = c10d_internals.named_group_count()
                    rank.finish()
                results[rank.index] = result
            except Abandoned:
                pass
            except BaseException as error:
                errors[rank.index] = location.from_users_code(error)

        jobs: list[Callable[[], None]] = [functools.partial(job, rank) for rank in self._ranks]
        overdue = self._scheduler.run(jobs, timeout, watch)
        outcome: Outcome[T] = Outcome(errors=dict(sorted(errors.copy().items())))
        waits = {rank.index: rank.waiting for rank in self._ranks if rank.waiting}
        if overdue:
            waits[overdue.rank] = _overdue_wait(overdue)
        thrown = [_describe(rank, error) for rank, error in outcome.errors.items()]
        outcome.finding = run.simulation.judge(thrown, waits)
        if overdue or (len(results) + len(errors) < self.size and self._scheduler.unwind(timeout)):
            self._scheduler.close()
        if outcome.finding is None:
            outcome.results = [results[rank] for rank in range(self.size)]
        return outcome

    def _prepare(self, rank: Rank, group_count: int) -> None:
        rank.enter()
        # Otherwise a deeply nested backward pass moves to a thread of autograd's.
        torch.autograd.set_multithreading_enabled(False)
        if dist.is_initialized():
            c10d_internals.set_named_group_count(group_count)
        elif self._init_group:
            store = self._rendezvous.store
            dist.init_process_group("gloo", store=store, rank=rank.index, world_size=self.size)
            rank.has_ready_made_group = True


_NOT_THE_SUBJECTS = (_core.CannotRun, _core.OutOfMemory, KeyboardInterrupt)


def _overdue_wait(overdue: Overdue) -> tuple[str, str]:
    place = location.of_stack(overdue.frame) if overdue.frame else "its end"
    return "timeout", f"is at {place}, and {overdue.reason}"


def _describe(rank: int, error: BaseException) -> tuple[int, str, str, bool]:
    kind = type(error).__name__
    text = str(error).strip().encode(errors="backslashreplace").decode()
    ours = isinstance(error, _core.Unsupported | _core.BadInput)
    message = text if ours else f"{kind}: {text}" if text else kind
    place = location.of_exception(error)
    return (
        rank,
        kind,
        f"{message} at {place}" if place else message,
        isinstance(error, _core.Unsupported),
    )
