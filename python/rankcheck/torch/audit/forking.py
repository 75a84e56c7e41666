"""Runs tasks in forked processes, so that one which crashes or hangs costs only itself."""

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

Send = Callable[[Any], None]
Task = Callable[[Send], None]

FORK = multiprocessing.get_context("fork")
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)


@dataclass
class Ended:
    index: int
    message: Any = None
    """The last that the task sent."""
    trouble: str = ""
    """Why it did not run to its end."""
    crashed: bool = False
    """Whether native code brought its process down."""


def _serve(task: Task, connection: Connection) -> None:
    os.setpgid(0, 0)
    # Native code warns of odd inputs by the thousand, and its crashes are expected.
    faulthandler.disable()
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    try:
        task(lambda message: connection.send(("message", message)))
    except Exception as error:
        connection.send(("trouble", f"it raised {type(error).__name__}: {error}"))


def _stop(process: BaseProcess) -> None:
    """Ends the processes that it has started too."""
    assert process.pid is not None
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()


def _trouble(process: BaseProcess) -> str:
    process.join()
    code = process.exitcode or 0
    if code < 0:
        return f"its process died: {signal.strsignal(-code)}"
    return f"its process exited with status {code}" if code else ""


def run_forked(tasks: Sequence[Task], jobs: int, seconds: float) -> Iterator[Ended]:
    """Gives each task's end as it comes. A task is killed after `seconds`.

    At each end, the caller may add to `tasks`, or empty it so that no more start.
    """
    started = 0
    running: dict[Any, tuple[BaseProcess, Ended, float]] = {}
    try:
        while started < len(tasks) or running:
            while started < len(tasks) and len(running) < jobs:
                index, started = started, started + 1
                receiver, sender = FORK.Pipe(duplex=False)
                child = FORK.Process(target=_serve, args=(tasks[index], sender))
                sys.stdout.flush()
                child.start()
                sender.close()
                running[receiver] = child, Ended(index), time.monotonic() + seconds
            soonest = min(deadline for _, _, deadline in running.values())
            ready = wait(list(running), max(0, soonest - time.monotonic()))
            for receiver, (process, ended, deadline) in list(running.items()):
                if receiver in ready:
                    with contextlib.suppress(EOFError, OSError):
                        setattr(ended, *receiver.recv())
                        continue
                    ended.trouble = ended.trouble or _trouble(process)
                    ended.crashed = -(process.exitcode or 0) in _CRASHES
                elif time.monotonic() < deadline:
                    continue
                else:
                    ended.trouble = f"it did not end within {seconds:.0f} s"
                _stop(running.pop(receiver)[0])
                receiver.close()
                yield ended
    finally:
        for process, _, _ in running.values():
            _stop(process)
