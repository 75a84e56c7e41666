"""The options of the audit, and its way from operators to one report."""

import argparse
import collections
import contextlib
import functools
import gc
import importlib
import itertools
import math
import os
import runpy
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

import rankcheck.torch as rt
from rankcheck import _core
from rankcheck.reporting import Discrepancy, Finding
from rankcheck.torch.audit import confirming
from rankcheck.torch.audit.examination import MAX_ROUND_SECONDS, Effort, examine
from rankcheck.torch.audit.forking import Task, run_forked
from rankcheck.torch.audit.operators import Operator, all_operators, select
from rankcheck.torch.audit.recalling import read_entries, recall
from rankcheck.torch.audit.tally import Sighting, Tally, merged
from rankcheck.torch.bundling import read_source_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--op", action="append", default=[], metavar="NAME,...", help="only these operators"
    )
    parser.add_argument(
        "--import",
        action="append",
        default=[],
        dest="imports",
        metavar="MODULE",
        help="a module or .py file that registers sharding rules of its own",
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="operators at a time; by default one per core"
    )
    parser.add_argument("--time", metavar="TIME", help="search for about this long: 90s, 30m, 2h")
    parser.add_argument(
        "--confirm", action="store_true", help="run each finding's script on real Gloo processes"
    )


def _import(name: str) -> None:
    try:
        if name.endswith(".py"):
            sys.path.insert(0, os.path.dirname(os.path.abspath(name)))
            # The ops of a library last only as long as its object.
            _imported.append(runpy.run_path(name))
        else:
            importlib.import_module(name)
    except Exception as error:
        raise _core.BadInput(f"--import: {name}: {type(error).__name__}: {error}") from error


_imported: list[object] = []


def _prepare_to_fork(operators: Sequence[Operator]) -> None:
    """Does once what each worker would otherwise do anew: PyTorch imports much at first use."""
    torch.set_num_threads(1)
    # The rules of these ops may be among the faulty ones.
    with contextlib.suppress(Discrepancy, _core.Unsupported):
        rt.check(lambda x: (x / 3).sum(), torch.ones(2), grad=True, meshes=[2], cases=12, seed=0)
    for operator in operators if len(operators) > 2 else ():
        if operator.info and getattr(operator.info.op, "__name__", "") == "<lambda>":
            read_source_of(operator.info.op)
    gc.freeze()


def _show_progress(done: int, total: int, what: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{done} of {total} {what}", end="\n" if done == total else "", file=sys.stderr)


def _confirm(findings: Sequence[Finding], jobs: int) -> dict[str, dict[str, Any]]:
    tasks = [functools.partial(confirming.confirm, finding) for finding in findings]
    verdicts = {}
    for ended in run_forked(tasks, jobs, 2 * confirming.SECONDS):
        confirmed, output = ended.message or (False, ended.trouble)
        verdicts[ended.index] = {"confirmed": confirmed, "output": output}
        _show_progress(len(verdicts), len(tasks), "scripts")
    return {found["id"]: verdicts[index] for index, found in enumerate(findings)}


def _print_summary(audit: Mapping[str, Any], verbose: bool) -> None:
    operators, rules = audit["operators"], audit["rules"]
    counts = collections.Counter((o["opinfo"], o["compared"] > 0) for o in operators)
    gaps = [f"{o['name']}: {gap}" for o in operators for gap in o["gaps"]]
    print(
        f"torch {audit['torch']}: exercised {counts[True, True]} of "
        f"{counts[True, True] + counts[True, False]} OpInfo entries, and {counts[False, True]} of "
        f"{counts[False, True] + counts[False, False]} other operators that have a rule"
    )
    shown = gaps if verbose else gaps[:10]
    print(*(f"not covered: {gap}\n" for gap in shown), sep="", end="")
    if len(shown) < len(gaps):
        print(f"not covered: {len(gaps) - len(shown)} more; see --verbose or --report")
    if rules:
        refuted = sum(bool(rule["counterexamples"]) for rule in rules)
        print(
            f"rules for Partial(max) and Partial(min), on all 65,536 values of a dtype: "
            f"{len(rules) - refuted} proved, {refuted} refuted"
        )
    if verdicts := audit.get("confirmation"):
        missed = {name: v["output"] for name, v in verdicts.items() if not v["confirmed"]}
        print(f"confirmed on Gloo: {len(verdicts) - len(missed)} of {len(verdicts)} findings")
        print(
            *(f"not confirmed: {name}: {said}\n" for name, said in missed.items()), sep="", end=""
        )
    print()


def _examine_all(tallies: Sequence[Tally], first: Effort, jobs: int) -> None:
    """One round for each operator. Until a set time is up, those where it paid take more turns."""
    turns: list[tuple[Tally, Effort]] = []
    tasks: list[Task] = []
    rounds = {tally: itertools.count(1) for tally in tallies}

    def add(tally: Tally, effort: Effort) -> None:
        turns.append((tally, effort))
        tasks.append(functools.partial(examine, tally.operator, effort))

    for tally in tallies:
        add(tally, first)
    for done, ended in enumerate(run_forked(tasks, jobs, first.seconds_on_the_clock), 1):
        tally, effort = turns[ended.index]
        tally.add(effort, ended)
        if time.monotonic() > first.until:
            tasks.clear()
        elif ended.crashed and not effort.gentle:
            add(tally, replace(effort, gentle=True))
        elif math.isfinite(first.until) and tally.promising:
            for _ in range(1 if effort.round else math.ceil(jobs / len(tallies))):
                add(tally, replace(effort, round=next(rounds[tally])))
        _show_progress(done, len(turns), "rounds")
    if done < len(turns):
        _show_progress(done, done, "rounds")


def run(options: argparse.Namespace, report: _core.Report) -> None:
    started = time.monotonic()
    jobs = len(os.sched_getaffinity(0)) if options.jobs is None else options.jobs
    if jobs < 1:
        raise _core.BadInput(f"--jobs: {jobs} is not a positive number")
    seconds = None if options.time is None else _core.parse_seconds("--time", options.time)
    for name in options.imports:
        _import(name)
    entries = read_entries(options.known_cases)
    operators = all_operators()
    names = [name for names in options.op for name in names.split(",")]
    chosen = select(operators, names) if names else operators
    tallies = [Tally(operator, options.imports) for operator in chosen]
    _prepare_to_fork(chosen)
    effort = Effort(options.seed)
    if seconds is not None:
        # A slow operator may take several times its share, since most take far less.
        share = min(4 * seconds * jobs / len(tallies), MAX_ROUND_SECONDS)
        effort = Effort(options.seed, max(effort.seconds, share), time.monotonic() + seconds)
    verdicts: dict[str, dict[str, Any]] = {}
    recalled: list[Sighting] = []
    listed = {entry.id for entry in entries}
    try:
        _examine_all(tallies, effort, jobs)
        recalled += recall(entries, tallies, operators, options.imports, jobs)
        if options.confirm:
            verdicts = _confirm(merged(tallies, recalled, listed)["findings"], jobs)
    finally:
        gc.unfreeze()
        contents = merged(tallies, recalled, listed)
        if verdicts:
            contents["audit"]["confirmation"] = verdicts
        report.append(_core.Report.from_dict(contents))
        report.seconds = time.monotonic() - started
        _print_summary(contents["audit"], options.verbose)
    if not any(tally.compared for tally in tallies):
        raise _core.CannotRun("no operator could be exercised")
    fails = not options.update_baseline and any(f["id"] not in listed for f in contents["findings"])
    # Those that were asked for by name must not go unchecked behind a pass.
    for tally in tallies if names and not fails else ():
        if tally.trouble and not tally.compared:
            raise _core.CannotRun(f"{tally.operator.name}: {tally.trouble}")
