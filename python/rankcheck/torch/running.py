"""`run`: a function on every rank, with a failure as one finding."""

import contextlib
import inspect
import os
import shlex
import sys
import time
import unittest
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rankcheck import _core
from rankcheck.arguments import require_world_size
from rankcheck.reporting import conclude, session
from rankcheck.torch.world import DEFAULT_TIMEOUT_SECONDS, Outcome, ProfileLike, World

T = TypeVar("T")
Place = tuple[str, int]
"""Where code is: a file, and a line in it or 0."""


@dataclass(frozen=True)
class Launch:
    """Everything about a run but its code."""

    subject: str
    world_size: int
    profile: ProfileLike
    seed: int
    timeout: float | None
    place: Place
    command: list[str]
    """What runs it again."""
    init_group: bool = True
    keep_cases: bool = False


def _attempt(fn: Callable[[int, int], T], how: Launch) -> Outcome[T]:
    def until_exit(rank: int, size: int) -> Any:
        try:
            return fn(rank, size)
        except SystemExit as end:
            if end.code not in (None, 0):
                raise

    with World(how.world_size, init_group=how.init_group) as world:
        outcome = world.call(
            until_exit,
            profile=how.profile,
            seed=how.seed,
            timeout=how.timeout,
            keep_cases=how.keep_cases,
        )
    if outcome.finding is None and how.world_size > 1 and not world.has_made_group:
        raise _core.CannotRun(
            f"{how.subject}: none of {how.world_size} ranks called init_process_group, so nothing "
            "was checked. Ranks see no GPU and must not be spawned by the script; a worker "
            "for mp.spawn can be given to rankcheck.torch.run"
        )
    return outcome


def launch(fn: Callable[[int, int], T], how: Launch, report: _core.Report) -> Outcome[T]:
    """Runs `fn` in a new world, and counts that as a case of `report`."""

    started = time.monotonic()
    outcome = _attempt(fn, how)
    if outcome.finding is not None:
        for_backend = False
        if outcome.differs_from_ideal:
            print(
                "rankcheck: running again under the ideal profile, to tell the cause",
                file=sys.stderr,
            )
            with contextlib.suppress(_core.CannotRun):
                for_backend = _attempt(fn, replace(how, profile="ideal")).finding is None
        outcome.finding |= {
            "property": "torch-run",
            "subject": how.subject,
            "cause": "backend" if for_backend else "subject",
            "case": {"mesh": [how.world_size], "profile": how.profile, "seed": how.seed},
            "reproduce": shlex.join(how.command),
            "script": _script(how.command),
        }
    findings = [outcome.finding] if outcome.finding else []
    name = f"world size {how.world_size}"
    profile = _core.Profile(how.profile)
    report.add_case(
        findings,
        profile,
        file=how.place[0],
        line=how.place[1],
        name=name,
        property="torch-run",
        subject=how.subject,
    )
    report.seconds += time.monotonic() - started
    return outcome


def _script(command: list[str]) -> str:
    """A run's code is the user's own program, so what shows its finding is to start that again."""
    return (
        "import subprocess\nimport sys\n\n"
        f"sys.exit(subprocess.call({command!r}, cwd={os.getcwd()!r}))\n"
    )


def first_error(outcome: Outcome[Any]) -> BaseException | None:
    """The exception that the finding is about."""
    rank = outcome.finding.get("rank", 0) if outcome.finding else 0
    return outcome.errors.get(rank)


def qualified_name(fn: Callable[..., object]) -> str:
    fn = getattr(fn, "func", fn)
    name: str = getattr(fn, "__qualname__", type(fn).__qualname__)
    return name.removeprefix("_VariableFunctionsClass.")


def place_of(fn: Callable[..., object]) -> Place:
    code = getattr(inspect.unwrap(getattr(fn, "func", fn)), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else (qualified_name(fn), 0)


def run(
    fn: Callable[[int, int], T],
    world_size: int = 3,
    profile: ProfileLike = "nccl",
    *,
    seed: int | None = None,
    name: str | None = None,
    trace: str | os.PathLike[str] | None = None,
    timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
) -> list[T]:
    """Calls `fn(rank, world_size)` on every simulated rank, and returns the results by rank.

    Each rank has its default process group ready.

    Args:
        profile: The backend whose arithmetic reductions have: "nccl", "gloo", "ideal", or a tuned
            or learned profile as in a case file.
        seed: Rank r starts the generators of torch, numpy and `random` from `seed + r`.
        name: The subject of a finding; by default the qualified name of `fn`.
        trace: A .jsonl file that receives the collectives as cases, for `rankcheck replay`.
        timeout: A run in which no rank communicates or ends for so many seconds is a deadlock.

    Raises:
        rankcheck.Discrepancy: Ranks disagree on a call, wait forever, or raise.
        rankcheck.Unsupported: Every rank made a call that the backend does not have.
    """
    __tracebackhide__ = True
    if not callable(fn):
        raise TypeError(f"run needs a function of (rank, world_size), not {fn!r}")
    if trace is not None:
        require_trace_file(os.fspath(trace))
    how = Launch(
        subject=name or qualified_name(fn),
        world_size=require_world_size(world_size),
        profile=profile,
        seed=session.seed_or_default(seed),
        timeout=timeout,
        place=place_of(fn),
        command=session.command(),
        keep_cases=trace is not None,
    )
    report = _core.Report("torch-run", how.seed)
    outcome = launch(fn, how, report)
    skips = unittest.SkipTest, session.skips
    if outcome.errors and all(isinstance(error, skips) for error in outcome.errors.values()):
        raise outcome.errors[min(outcome.errors)]
    if any(
        isinstance(result, Generator | Coroutine | AsyncGenerator) for result in outcome.results
    ):
        raise TypeError(f"calling {how.subject} runs none of its code: it yields or is async")
    if trace is not None:
        write_trace(os.fspath(trace), outcome.cases)
    conclude(report, first_error(outcome))
    if outcome.finding is not None:
        raise outcome.errors[0]
    return outcome.results


def require_trace_file(path: str) -> None:
    if not path.endswith(".jsonl"):
        raise _core.BadInput(f"trace: {path} must end in .jsonl, as a file of many cases does")
    _core.require_writable(path)


def write_trace(path: str, cases: list[str]) -> None:
    _core.write_file(path, "".join(f"{case}\n" for case in cases))
