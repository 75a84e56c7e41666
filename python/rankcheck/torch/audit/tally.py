"""Adds up what the workers send, and makes one finding of all that share a fault."""

import math
import shlex
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from rankcheck import _core
from rankcheck.reporting import Finding
from rankcheck.torch.audit.causes import STOPPING_KINDS, Cause
from rankcheck.torch.audit.examination import SECONDS_PER_OPERATOR, Effort, Examined
from rankcheck.torch.audit.forking import Ended
from rankcheck.torch.audit.operators import Operator

_STALE = ", after another call whose plan DTensor has cached"


@dataclass
class Sighting:
    """A finding or note as the search of one operator gives it. A note has no cause."""

    found: Finding
    cause: Cause | None

    @property
    def site(self) -> str:
        if self.cause is None:
            return str(self.found["site"])
        site = f"{self.cause.op}:{self.cause.condition}"
        alike = self.cause.kind == self.found["kind"] or self.cause.condition == "cache"
        return site if alike else f"{site}:{self.cause.kind}"

    @property
    def id(self) -> str:
        """That of its fault, if it is chosen to stand for it."""
        return f"{self.found['id'].removesuffix(self.found['site'])}{self.site}"

    @property
    def fault(self) -> str:
        return self.cause.fault if self.cause else self.id


class Tally:
    """All rounds of one operator. `imports` are the modules that register its rules."""

    def __init__(self, operator: Operator, imports: Sequence[str]) -> None:
        self.operator, self._imports = operator, imports
        self.report = _core.Report("torch-audit")
        self.sightings: dict[tuple[str, Cause | None], Sighting] = {}
        self.rules: dict[str, dict[str, Any]] = {}
        self.promising = self.hurried = False
        self.compared = 0
        self.trouble = ""
        """How a worker of its failed."""
        self._gaps: dict[str, None] = {}
        self._rounds = 0
        self._seconds = 0.0

    def add(self, effort: Effort, ended: Ended) -> None:
        self._rounds += not effort.gentle or effort.round > 0
        gaps = [ended.trouble] if ended.trouble else []
        self.trouble = self.trouble or ended.trouble
        examined: Examined | None = ended.message
        if examined is not None:
            summary, notes = examined.report["summary"], examined.report["notes"]
            self.compared += summary["passed"] + summary["failed"]
            self._seconds += examined.seconds
            if effort.round == 0:
                refusals = [note["message"] for note in notes if note["kind"] == "refused"]
                gaps += ([] if self.compared else refusals[:1]) + examined.gaps
            self.report.append(_core.Report.from_dict(examined.report))
            self.promising |= examined.promising
            self.hurried |= examined.hurried
            self.rules |= examined.rules
            self._add_sightings(effort, examined)
        self._gaps |= dict.fromkeys(gaps)

    def _command(self, effort: Effort, seconds: float) -> str:
        """What audits the operator alone, up to a round that took so long."""
        command = ["python", "-m", "rankcheck.torch", "audit"]
        command += [f"--seed={effort.seed}"] * (effort.seed != 0)
        command += [*(f"--import={name}" for name in self._imports), "--op", self.operator.name]
        if effort.round > 0 or min(seconds, effort.seconds) > SECONDS_PER_OPERATOR:
            so_far = max(self._seconds, seconds * (effort.round + 1))
            command.append(f"--time={math.ceil(2 * so_far) + 1}s")
        return shlex.join(command)

    def _add_sightings(self, effort: Effort, examined: Examined) -> None:
        command = self._command(effort, examined.seconds)
        for found in examined.report["findings"] + examined.report["notes"]:
            first = Sighting(found, examined.causes.get(found["id"]))
            # A baseline keeps the case, and so how to look for it again.
            source = {"fault": first.fault, **effort.origin()}
            case = found["case"] | {"source": source}
            first.found = found | {"count": 0, "reproduce": command, "case": case}
            known = self.sightings.setdefault((found["id"], first.cause), first)
            known.found["count"] += found["count"]

    def coverage(self) -> dict[str, Any]:
        return {
            "name": self.operator.name,
            "opinfo": self.operator.info is not None,
            "rounds": self._rounds,
            "compared": self.compared,
            "gaps": list(self._gaps) if self._rounds else ["the run ended before its turn"],
            "seconds": round(self._seconds, 2),
        }


def _priority(finding: Finding) -> int:
    """1 for a silent wrong result on ordinary inputs, 2 for a crash or hang, 3 for the rest."""
    if finding["kind"] in STOPPING_KINDS:
        return 2
    return 3 if finding["kind"] == "nonfinite" or "nan-inf" in finding["site"] else 1


def _preference(sighting: Sighting) -> tuple[Any, ...]:
    """Only names break ties, so that an id does not change with how far a case has shrunk."""
    found, cause = sighting.found, sighting.cause
    if cause is None:
        return ()
    subject = found["subject"]
    named = cause.op in subject.split(".")
    echoes = found["kind"] != cause.kind
    return echoes, _priority(found), not named, len(subject), subject, cause.condition, found["id"]


def _by_id(sightings: Iterable[Sighting], listed: Container[str]) -> dict[str, list[Sighting]]:
    """One group for each fault, or for each of its ids that is `listed`.

    Overloads of one op can have rules of their own, which an id does not tell apart.
    """
    faults: dict[str, list[Sighting]] = {}
    for sighting in sightings:
        faults.setdefault(sighting.fault, []).append(sighting)
    groups: dict[str, list[Sighting]] = {}
    for members in faults.values():
        best = min(members, key=lambda member: (member.id not in listed, _preference(member)))
        for member in members:
            groups.setdefault(member.id if member.id in listed else best.id, []).append(member)
    return groups


def _as_one(name: str, members: Sequence[Sighting]) -> Finding:
    best = min((member for member in members if member.id == name), key=_preference)
    one = best.found | {"id": name, "site": best.site}
    one["count"] = sum(member.found["count"] for member in members)
    if best.cause is not None:
        one["message"] += _STALE if best.cause.condition == "cache" else ""
        one["priority"] = min(_priority(member.found) for member in members)
        one["also"] = sorted({member.found["subject"] for member in members} - {one["subject"]})
    return one


def merged(
    tallies: Iterable[Tally], recalled: Iterable[Sighting], listed: Container[str]
) -> dict[str, Any]:
    """The report, with one finding for each fault. A fault keeps an id that is `listed`."""
    report = _core.Report("torch-audit")
    audit: dict[str, Any] = {"torch": str(torch.__version__), "operators": [], "rules": []}
    audit["faults"] = {}
    sightings: list[Sighting] = []
    for tally in tallies:
        report.append(tally.report)
        audit["operators"].append(tally.coverage())
        audit["rules"] += tally.rules.values()
        sightings += tally.sightings.values()
    lists: dict[str, list[Finding]] = {"findings": [], "notes": []}
    for name, members in _by_id([*sightings, *recalled], listed).items():
        ops = sorted({member.cause.op for member in members if member.cause})
        lists["findings" if ops else "notes"].append(_as_one(name, members))
        if ops:
            audit["faults"][name] = {"fault": members[0].fault, "ops": ops}
    return report.to_dict() | lists | {"audit": audit}
