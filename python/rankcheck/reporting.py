"""How the verdict of a check reaches its caller, and whoever collects reports."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rankcheck._core import Report
from rankcheck.arguments import require_seed

Finding = dict[str, Any]


class Discrepancy(AssertionError):
    """Distributed code hung, crashed or gave a wrong result.

    `findings` and `notes` list each distinct one as in a JSON report; `report` is that report.
    """

    def __init__(self, report: dict[str, Any]) -> None:
        super().__init__(report)
        self.report = report
        self.findings: list[Finding] = report["findings"]
        self.notes: list[Finding] = report["notes"]

    def __str__(self) -> str:
        return Report.from_dict(self.report).text().rstrip()


@dataclass
class Session:
    """What a test runner sets for all checks of a process."""

    seed: int = 0
    """For a check that is given no seed."""
    reproduce: list[str] = field(default_factory=list)
    """The command that runs the current test again, if there is one."""
    skips: tuple[type[BaseException], ...] = ()
    """What a test raises to be skipped."""
    listeners: list[Callable[[Report], None]] = field(default_factory=list)

    def seed_or_default(self, seed: int | None) -> int:
        return require_seed(self.seed if seed is None else seed)

    def command(self) -> list[str]:
        """What runs the current test again, or else this program."""
        return self.reproduce or [sys.executable, *sys.orig_argv[1:]]


session = Session()


def conclude(report: Report, cause: BaseException | None = None) -> None:
    """Ends a check: hands its report to the listeners, and raises Discrepancy if it failed."""
    __tracebackhide__ = True
    for listener in session.listeners:
        listener(report)
    if report.exit_status == 1:
        raise Discrepancy(report.to_dict()) from cause
