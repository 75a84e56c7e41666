"""Adds up what the workers send, and makes one finding of all that share a fault."""

import math
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from rankcheck import _core
from rankcheck.reporting import Finding
from rankcheck.torch.audit.causes import STOPPING_KINDS, Cause
from rankcheck.torch.audit.examination import SECONDS_PER_OPERATOR, Effort, Examined
from rankcheck.torch.audit.forking import Ended
from rankcheck.torch.audit.operators import Operator

_STALE = ", after another call whose plan DTensor has cached"


class Tally:
    """All rounds of one operator. `command` audits it alone."""

    def __init__(self, operator: Operator, command: Sequence[str]) -> None:
        self.operator, self._command = operator, command
        self.report = _core.Report("torch-audit")
        self.found: dict[tuple[str, Cause], Finding] = {}
        self.rules: dict[str, dict[str, Any]] = {}
        self.promising = False
        self._trouble = ""
        self._gaps: dict[str, None] = {}
        self._rounds = 0
        self._compared = 0
        self._seconds = 0.0

    def add(self, effort: Effort, ended: Ended) -> None:
        self._rounds += not effort.gentle or effort.round > 0
        gaps = [ended.trouble] if ended.trouble else []
        self._trouble = self._trouble or ended.trouble
        examined: Examined | None = ended.message
        if examined is not None:
            summary, notes = examined.report["summary"], examined.report["notes"]
            self._compared += summary["passed"] + summary["failed"]
            self._seconds += examined.seconds
            if effort.round == 0:
                refusals = [note["message"] for note in notes if note["kind"] == "refused"]
                gaps += ([] if self._compared else refusals[:1]) + examined.gaps
            self.report.append(_core.Report.from_dict(examined.report))
            self.promising |= examined.promising
            self.rules |= examined.rules
            self._add_findings(effort, examined)
        self._gaps |= dict.fromkeys(gaps)

    def _add_findings(self, effort: Effort, examined: Examined) -> None:
        command = list(self._command)
        deeper = effort.round > 0 or examined.seconds > SECONDS_PER_OPERATOR
        if deeper and math.isfinite(effort.until):
            command.append(f"--time={math.ceil(2 * self._seconds) + 1}s")
        for finding in examined.report["findings"]:
            first = finding | {"count": 0, "reproduce": shlex.join(command)}
            known = self.found.setdefault((finding["id"], examined.causes[finding["id"]]), first)
            known["count"] += finding["count"]

    def failure(self) -> str:
        """How its worker failed, if that left nothing compared."""
        return "" if self._compared else self._trouble

    def coverage(self) -> dict[str, Any]:
        return {
            "name": self.operator.name,
            "opinfo": self.operator.info is not None,
            "rounds": self._rounds,
            "compared": self._compared,
            "gaps": list(self._gaps) if self._rounds else ["the run ended before its turn"],
            "seconds": round(self._seconds, 2),
        }


def _priority(finding: Finding) -> int:
    """1 for a silent wrong result on ordinary inputs, 2 for a crash or hang, 3 for the rest."""
    if finding["kind"] in STOPPING_KINDS:
        return 2
    return 3 if finding["kind"] == "nonfinite" or "nan-inf" in finding["site"] else 1


def _preference(member: tuple[Finding, Cause]) -> tuple[Any, ...]:
    """Only names break ties, so that an id does not change with how far a case has shrunk."""
    found, cause = member
    subject = found["subject"]
    named = cause.op in subject.split(".")
    echoes = found["kind"] != cause.kind
    return echoes, _priority(found), not named, len(subject), subject, cause.condition, found["id"]


def _one_finding(members: Sequence[tuple[Finding, Cause]]) -> Finding:
    best, cause = min(members, key=_preference)
    stale = cause.condition == "cache"
    site = f"{cause.op}:{cause.condition}"
    site += "" if cause.kind == best["kind"] or stale else f":{cause.kind}"
    return best | {
        "id": best["id"].removesuffix(best["site"]) + site,
        "site": site,
        "message": best["message"] + (_STALE if stale else ""),
        "priority": min(_priority(found) for found, _ in members),
        "count": sum(found["count"] for found, _ in members),
        "also": sorted({found["subject"] for found, _ in members} - {best["subject"]}),
    }


def merged(tallies: Iterable[Tally]) -> dict[str, Any]:
    """The report, with one finding for each fault, the most severe first."""
    report = _core.Report("torch-audit")
    audit: dict[str, Any] = {"torch": str(torch.__version__), "operators": [], "rules": []}
    groups: dict[str, list[tuple[Finding, Cause]]] = {}
    for tally in tallies:
        report.append(tally.report)
        audit["operators"].append(tally.coverage())
        audit["rules"] += tally.rules.values()
        for (_, cause), finding in tally.found.items():
            groups.setdefault(cause.fault, []).append((finding, cause))
    # Overloads of one op can have rules of their own, which an id does not tell apart.
    by_id: dict[str, list[tuple[Finding, Cause]]] = {}
    for members in groups.values():
        by_id.setdefault(_one_finding(members)["id"], []).extend(members)
    audit["faults"] = {
        name: {"fault": members[0][1].fault, "ops": sorted({cause.op for _, cause in members})}
        for name, members in by_id.items()
    }
    findings = map(_one_finding, by_id.values())
    ranked = sorted(findings, key=lambda finding: (finding["priority"], finding["id"]))
    return report.to_dict() | {"findings": ranked, "audit": audit}
