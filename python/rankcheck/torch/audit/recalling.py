"""Looks for a baseline's entries that a run did not happen upon, in the rounds that found them."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rankcheck import _core
from rankcheck.torch.audit.examination import (
    MAX_ROUND_SECONDS,
    SECONDS_PER_OPERATOR,
    Effort,
    examine,
)
from rankcheck.torch.audit.forking import run_forked
from rankcheck.torch.audit.operators import Operator
from rankcheck.torch.audit.tally import Sighting, Tally


@dataclass(frozen=True)
class Entry:
    id: str
    subject: str
    fault: str
    effort: Effort


def _entry(name: str, case: Any) -> Entry:
    subject = name.removeprefix("torch-check/").partition("/")[0]
    match case:
        case {
            "source": {"fault": str(fault), "seed": int(seed), "round": int(turn), "gentle": gentle}
        }:
            return Entry(name, subject, fault, Effort(seed, round=turn, gentle=bool(gentle)))
    return Entry(name, subject, "", Effort(0))


def read_entries(known_cases: Mapping[str, Any]) -> list[Entry]:
    return [_entry(*known) for known in known_cases.items() if known[0].startswith("torch-check/")]


def recall(
    entries: Sequence[Entry],
    tallies: Sequence[Tally],
    available: Sequence[Operator],
    imports: Sequence[str],
    jobs: int,
) -> Iterator[Sighting]:
    """An entry is due if the run has exercised its operator, or has found its fault in another.

    Raises CannotRun for one that would count as stale, although its round did not run to its end.
    """
    operators = {operator.name: operator for operator in available}
    seen = [sighting for tally in tallies for sighting in tally.sightings.values()]
    ids, faults = {each.id for each in seen}, {each.fault for each in seen}
    exercised = {tally.operator.name for tally in tallies if tally.compared}
    due = [
        entry
        for entry in entries
        if entry.id not in ids
        and (entry.subject in exercised or (entry.fault in faults and entry.subject in operators))
    ]
    for seconds in (SECONDS_PER_OPERATOR, 2 * MAX_ROUND_SECONDS):
        rounds: dict[tuple[str, Effort], list[Entry]] = {}
        for entry in due:
            effort = replace(entry.effort, seconds=seconds)
            rounds.setdefault((entry.subject, effort), []).append(entry)
        turns, due = list(rounds), []
        tasks = [functools.partial(examine, operators[name], effort) for name, effort in turns]
        for ended in run_forked(tasks, jobs, Effort(0, seconds).seconds_on_the_clock):
            name, effort = turns[ended.index]
            tally = Tally(operators[name], imports)
            tally.add(effort, ended)
            for entry in rounds[name, effort]:
                shown = [
                    replace(each, found=each.found | {"count": 0})
                    for each in tally.sightings.values()
                    if each.id == entry.id or each.fault == entry.fault
                ]
                yield from shown
                if not shown and (tally.trouble or tally.hurried):
                    due.append(entry)
    if unsettled := sorted(entry.id for entry in due if entry.subject in exercised):
        raise _core.CannotRun(
            "--baseline: these were not found again, but their operators crash or take too long, "
            f"so remove by hand those that are repaired: {', '.join(unsettled)}"
        )
