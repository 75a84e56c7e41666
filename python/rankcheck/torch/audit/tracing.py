"""The report of an operator's search, with the cause and the script of each finding."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rankcheck import _core
from rankcheck.reporting import Finding
from rankcheck.torch.audit.causes import Cause, cause_without_op, find_cause
from rankcheck.torch.audit.watchdog import TooSlow
from rankcheck.torch.reproducing import script_of
from rankcheck.torch.trials import Code

_Traced = tuple[Cause | str, str]
"""The root cause of a finding or the kind of note that it is, and its script."""

_Explained = tuple[dict[str, Any], dict[str, Cause]]
"""A report, and the causes of its findings by id."""


def _untraced(code: Code, trial: _core.Trial, finding: Finding) -> _Traced:
    """Makes no further call: without its triggers, a script needs none."""
    bare = finding | {"site": finding["site"].partition(":")[0]}
    return cause_without_op(finding), script_of(code, trial, bare)


def _make_note(report: dict[str, Any], finding: Finding, kind: str) -> None:
    report["findings"].remove(finding)
    report["notes"].append(finding | {"kind": kind})
    for summary in (report["summary"], *(subject["summary"] for subject in report["subjects"])):
        summary["failed"] -= finding["count"]
        summary["passed"] += finding["count"]


class Tracer:
    def __init__(self, search: _core.Search, name: str) -> None:
        self._search, self._name = search, name
        self._traced: dict[tuple[str, int], _Traced] = {}
        self.gave_up = False

    def reports(self, codes: Sequence[Code]) -> Iterator[_Explained]:
        """Tracing may end the process, so a report with new findings comes untraced first.

        `codes` has the code of each call that was made to the search.
        """
        provisional = dict(self._traced)
        yield self._report(codes, _untraced, provisional)
        if len(provisional) > len(self._traced):
            yield self._report(codes, self._trace, self._traced)

    def _trace(self, code: Code, trial: _core.Trial, finding: Finding) -> _Traced:
        try:
            return find_cause(code, trial, finding), script_of(code, trial, finding)
        except TooSlow:
            self.gave_up = True
            return _untraced(code, trial, finding)

    def _report(
        self, codes: Sequence[Code], trace: Callable[..., _Traced], traced: dict[Any, _Traced]
    ) -> _Explained:
        causes: dict[str, Cause | str] = {}

        def script(source: int, trial: _core.Trial, finding: Finding) -> str:
            found = finding["id"], source
            if found not in traced:
                traced[found] = trace(codes[source], trial, finding)
            causes[finding["id"]], text = traced[found]
            return text

        report = self._search.report(self._name, "", script).to_dict()
        for finding in list(report["findings"]):
            if isinstance(kind := causes[finding["id"]], str):
                _make_note(report, finding, kind)
        faults = {name: cause for name, cause in causes.items() if isinstance(cause, Cause)}
        # The core gives those notes their ids.
        return _core.Report.from_dict(report).to_dict(), faults
