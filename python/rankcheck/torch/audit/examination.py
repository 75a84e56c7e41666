"""Audits one operator. Calls go where a rule keeps a shard or a Partial."""

import itertools
import math
import random
import resource
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from rankcheck import _core
from rankcheck.torch import internals, trials
from rankcheck.torch.audit import audit_internals, variants
from rankcheck.torch.audit.causes import Cause
from rankcheck.torch.audit.forking import Send
from rankcheck.torch.audit.operators import Operator, family
from rankcheck.torch.audit.preparing import Prepared, prepare
from rankcheck.torch.audit.tracing import Tracer
from rankcheck.torch.audit.variants import Variant
from rankcheck.torch.audit.watchdog import TooSlow, Watchdog
from rankcheck.torch.meshes import Meshes

MESHES = [(2,), (3,), (2, 2)]
SHRINK_RUNS = 40
SECONDS_PER_OPERATOR = 6.0
MAX_ROUND_SECONDS = 60.0
# After that time: when a running call is given up, when tracing is, and when the process is ended.
CALL_OVERTIME, TRACE_OVERTIME, PROCESS_OVERTIME = 1.0, 3.0, 4.0
CALL_SHARE = 0.4
"""How much of a round's time one call may take."""
SHARD_THEMES = ["even", "uneven", "empty"]
PARTIAL_THEMES = ["sum", "max", "avg", "min"]


@dataclass(frozen=True)
class Effort:
    seed: int
    seconds: float = SECONDS_PER_OPERATOR
    """The processor time after which a round gets no further layout."""
    until: float = math.inf
    """The same by `time.monotonic`."""
    round: int = 0
    """Each draws other layouts and values, and after the first also other samples."""
    gentle: bool = False
    """Whether to do without the arguments that tend to crash a native kernel."""

    @property
    def seconds_on_the_clock(self) -> float:
        """After which a worker counts as hung."""
        return 180 + 5 * self.seconds

    def origin(self) -> dict[str, Any]:
        """What decides the cases of the round, as far as its time allows."""
        return {"seed": self.seed, "round": self.round, "gentle": self.gentle}


@dataclass
class Examined:
    """What a worker sends."""

    report: dict[str, Any]
    causes: dict[str, Cause]
    """By the id of a finding."""
    rules: dict[str, dict[str, Any]]
    gaps: list[str]
    """What was not covered, and why."""
    seconds: float
    promising: bool
    """Whether a result stayed sharded or Partial, or was wrong, so that another round may pay."""
    hurried: bool
    """Whether anything was left out for lack of time."""


@dataclass
class _Leads:
    """Where some calls of one op have shown that more may pay."""

    compared: int = 0
    themes: set[str] = field(default_factory=set)
    pending: bool = False
    """Whether a result was ever Partial."""


def _refusal(error: Exception) -> str | None:
    return "dispatch" if internals.is_declined(error) else None


class _Examination:
    def __init__(self, operator: Operator, effort: Effort, send: Send) -> None:
        self._operator, self._effort, self._send = operator, effort, send
        seed = (effort.seed + effort.round) % 2**64
        torch.manual_seed(seed)
        self._seconds = min(effort.seconds, max(0, effort.until - time.monotonic()))
        self._watchdog = Watchdog(CALL_SHARE * effort.seconds, self._seconds + CALL_OVERTIME)
        self.meshes = Meshes(seed, timeout=None, watching=self._watchdog.start, refusal=_refusal)
        self._search = _core.Search(operator.name, seed, _core.Profile("nccl"), SHRINK_RUNS)
        self._random = random.Random(f"{seed} {operator.name}")
        self._calls: list[Prepared] = []
        self._tracer = Tracer(self._search, operator.name)
        self._reached: set[Any] = set()
        self._gaps: dict[str, None] = {}
        self._rules: dict[str, dict[str, Any]] = {}
        self._too_slow: set[str] = set()
        self._promising = self._hurried = False
        if effort.gentle:
            self._gaps["run again without NaN, Inf, and made-up integers and scalars"] = None

    def _leave_out(self, gap: str) -> None:
        """For lack of time."""
        self._gaps[gap], self._hurried = None, True

    def _is_over(self) -> bool:
        if time.process_time() > self._effort.seconds:
            self._leave_out(f"cut short after {self._effort.seconds:g} s; --time goes on")
        elif self._calls and time.monotonic() > self._effort.until:
            self._leave_out("cut short, since the time was up")
        else:
            return False
        return True

    def _in_order(self, many: Iterable[Variant]) -> list[Variant]:
        """The first round takes the most useful first, and later ones take any."""
        many = list(many)
        return self._random.sample(many, len(many)) if self._effort.round else many

    def _prepare(self, variant: Variant) -> Prepared | None:
        call = prepare(variant, self.meshes, self._effort.gentle)
        self._reached.update(op for op, _, _ in (call.steps if call else ()))
        return call

    def _prepared(self, many: Iterable[Variant], limit: int) -> list[Prepared]:
        wanted = itertools.takewhile(lambda _: not self._is_over(), self._in_order(many))
        return list(itertools.islice(filter(None, map(self._prepare, wanted)), limit))

    def _try(self, call: Prepared, theme: str, leads: _Leads, backward: bool = False) -> None:
        # DTensor tries every way to shard the arguments of an op that it must decompose.
        sort = (
            "a backward pass" if backward else "a Partial" if theme in PARTIAL_THEMES else "shards"
        )
        sort = "nested shards" if theme in ("nested", "mixed") else sort
        if (backward and not call.backward) or sort in self._too_slow or self._is_over():
            return
        self._calls.append(call)
        try:
            progress = self._search.explore_layout(
                call.code, call.call.examples, MESHES, theme, backward
            )
        except TooSlow:
            if not self._is_over():
                self._too_slow.add(sort)
                self._leave_out(f"DTensor plans a call with {sort} too slowly; --time waits longer")
            self.send_result()
            return
        self._promising |= bool(progress.distributed or progress.failed)
        if progress.failed:
            self.send_result()
        leads.compared += progress.compared
        leads.pending |= progress.pending > 0
        if (progress.distributed or progress.failed) and not backward:
            leads.themes.add(theme)

    def _follow(self, call: Prepared, leads: _Leads) -> None:
        """A variation of a call gets the themes that paid for the call itself."""
        sharding = [theme for theme in SHARD_THEMES if theme in leads.themes]
        themes = [theme for theme in PARTIAL_THEMES if theme in leads.themes]
        if len(themes) == len(PARTIAL_THEMES):
            themes = themes[:2]
        if leads.pending and len(themes) < 2:
            themes += sharding[:2]
        elif sharding:
            themes.append(self._random.choice(sharding))
        for theme in themes:
            self._try(call, theme, leads)

    def _tabulate(self, call: Prepared, leads: _Leads) -> None:
        if len(call.call.examples) != 1 or not leads.themes & {"max", "min"} or self._is_over():
            return
        try:
            for dtype, op in itertools.product(("bfloat16", "float16"), ("max", "min")):
                self._calls.append(call)
                if rule := self._search.tabulate(call.code, dtype, op):
                    rule = {"op": self._operator.name, "arguments": call.variant.settings(), **rule}
                    self._rules[f"{rule['arguments']} {dtype} {op}"] = rule
                    if rule["counterexamples"]:
                        self.send_result()
        except TooSlow:
            self._leave_out("a rule was not tabulated in time; --time goes on")

    def _vary_scalars(self, calls: Sequence[Prepared], leads: _Leads, limit: int) -> None:
        if self._effort.gentle or self._is_over():
            return
        own = {family(overload) for overload in self._operator.overloads}
        steps = {
            op: (args, kwargs)
            for call in reversed(calls)
            for op, args, kwargs in call.steps
            if len(call.steps) == 1 or family(op) in own
        }
        for op, (args, kwargs) in steps.items():
            for call in self._prepared(variants.other_scalars(op, args, kwargs), limit):
                self._follow(call, leads)
                self._tabulate(call, leads)

    def examine_samples(self) -> None:
        info = self._operator.info
        dtypes = [torch.float32, *variants.OTHER_DTYPES]
        calls: list[Prepared] = []
        while dtypes and not calls:
            calls = self._prepared(variants.samples_of(info, dtypes.pop(0)), 6)
        if not calls:
            self._gaps["OpInfo has no small sample of dense real tensors that runs on a CPU"] = None
            return
        leads = _Leads()
        self._try(calls[0], "even", leads)
        self._try(calls[0], "even", leads, backward=True)
        for theme in ("uneven", "empty", "sum", "max"):
            self._try(calls[0], theme, leads)
        for call in calls[1:]:
            self._try(call, self._random.choice(SHARD_THEMES), leads)
        if not leads.compared:
            return
        for theme in ["uneven", "sum"][: 1 + leads.pending]:
            self._try(self._random.choice(calls), theme, leads, backward=True)
        for theme in ("avg", "min", "nested"):
            if theme != "nested" or leads.themes:
                self._try(calls[0], theme, leads)
        self.send_result()
        if not leads.themes:
            return
        self._tabulate(calls[0], leads)
        self._vary_scalars(calls, leads, 8)
        others = [self._in_order(variants.samples_of(info, dtype))[:1] for dtype in dtypes]
        others += [list(variants.other_forms(info, calls[0].variant))]
        for call in self._prepared(itertools.chain(*others), 8) + calls[1:] * leads.pending:
            self._follow(call, leads)
        if leads.pending:
            for theme in ("mixed", *["nested"] * (4 if len(calls[0].call.examples) > 1 else 1)):
                self._try(self._random.choice(calls), theme, leads)
            for call in self._prepared(variants.chains(calls[0].variant), 3):
                self._try(call, "leading", leads)

    def examine_overloads(self) -> None:
        """Those that have a rule, and that no sample has reached."""
        for overload in self._operator.overloads:
            if overload in self._reached or self._is_over():
                continue
            variant = variants.generic_call(overload)
            call = self._prepare(variant) if variant else None
            if call is None:
                self._gaps[f"{overload}: no sample reaches it, and it takes no made-up call"] = None
                continue
            leads = _Leads()
            for theme in ("uneven", "sum", "max"):
                self._try(call, theme, leads)
            if leads.pending and not str(overload).endswith("out"):
                for theme in ("even", "empty", "min"):
                    self._try(call, theme, leads)
                self._tabulate(call, leads)
                self._vary_scalars([call], leads, 3)
                for other in self._prepared([variants.in_dtype(call.variant, torch.int64)], 1):
                    self._follow(other, leads)

    def send_result(self) -> None:
        """All that it has found so far."""
        self._watchdog.deadline = self._seconds + TRACE_OVERTIME
        for report, causes in self._tracer.reports([call.code for call in self._calls]):
            if self._tracer.gave_up:
                self._leave_out("a finding was not traced to its op in time; --time goes on")
            gaps, seconds = list(self._gaps), time.process_time()
            self._send(
                Examined(report, causes, self._rules, gaps, seconds, self._promising, self._hurried)
            )
        self._watchdog.deadline = self._seconds + CALL_OVERTIME


def examine(operator: Operator, effort: Effort, send: Send) -> None:
    """One round, in a new process. It sends what it has found so far, and at the end all of it."""
    # Nothing else ends a native kernel.
    limit = math.ceil(effort.seconds + PROCESS_OVERTIME)
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    audit_internals.share_planning()
    examination = _Examination(operator, effort, send)
    with trials.searching(examination.meshes):
        if operator.info is not None:
            examination.examine_samples()
        examination.examine_overloads()
        examination.send_result()
