"""Audits one operator. Calls go where a rule keeps a shard or a Partial."""

import contextlib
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
from rankcheck.reporting import Finding
from rankcheck.torch import internals, trials
from rankcheck.torch.audit import preconditions, variants
from rankcheck.torch.audit.causes import Cause, find_cause, with_history
from rankcheck.torch.audit.forking import Send
from rankcheck.torch.audit.operators import Operator, family
from rankcheck.torch.audit.variants import Variant
from rankcheck.torch.checking import Call
from rankcheck.torch.trials import Code, Meshes

MESHES = [(2,), (3,), (2, 2)]
SHRINK_RUNS = 40
OVERTIME_SECONDS = 12
MAX_RESULT_ELEMENTS = 1 << 18
SHARD_THEMES = ["even", "uneven", "empty"]
PARTIAL_THEMES = ["sum", "max", "avg", "min"]


@dataclass(frozen=True)
class Effort:
    seed: int
    seconds: float
    """The processor time after which an operator gets no further layout."""
    repeats: bool
    """Whether to go through its calls again and again until then."""


@dataclass
class Examined:
    """What a worker sends."""

    report: dict[str, Any]
    causes: dict[str, Cause]
    """By the id of a finding."""
    rules: list[dict[str, Any]]
    gaps: list[str]
    """What was not covered, and why."""
    seconds: float


@dataclass
class _Prepared:
    variant: Variant
    call: Call
    code: Code
    backward: bool
    steps: list[tuple[Any, Any, Any]]
    """The ops that the plain call dispatches to, with their arguments."""


@dataclass
class _Leads:
    """Where some calls of one op have shown that more may pay."""

    compared: int = 0
    themes: set[str] = field(default_factory=set)
    pending: bool = False
    """Whether a result was ever Partial."""


def _reads_unwritten_memory(variant: Variant) -> bool:
    """In deterministic mode PyTorch fills new memory with NaN or the largest integer."""
    usual = variant()
    with internals.filling_new_memory():
        filled = variant()
    try:
        torch.testing.assert_close(usual, filled, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return True
    except Exception:  # Its results are no tensors.
        return False
    return False


class _Examination:
    def __init__(self, operator: Operator, effort: Effort, command: str) -> None:
        self._operator, self._effort, self._command = operator, effort, command
        self._started = time.process_time()
        self.meshes = Meshes(effort.seed, timeout=None)
        self.meshes.history = []
        self._search = _core.Search(operator.name, effort.seed, _core.Profile("nccl"), SHRINK_RUNS)
        self._random = random.Random(f"{effort.seed} {operator.name}")
        self._calls: list[_Prepared] = []
        self._traced: dict[tuple[str, int], tuple[Cause, str]] = {}
        self._reached: set[Any] = set()
        self._gaps: dict[str, None] = {}
        self._rules: dict[str, dict[str, Any]] = {}
        self._causes: dict[str, Cause] = {}
        self.layouts = 0

    def is_over(self) -> bool:
        return time.process_time() - self._started > self._effort.seconds

    def _prepare(self, variant: Variant) -> _Prepared | None:
        steps, draws = [], []

        def record(op: Any, args: Any, kwargs: Any) -> Any:
            steps.append((op, args, kwargs))
            before = torch.get_rng_state()
            result = op(*args, **kwargs)
            draws.append(not torch.equal(before, torch.get_rng_state()))
            return result

        try:
            call = Call(variant.fn, variant.args, variant.kwargs)
            fresh = variant.changed(lambda tensor: tensor.detach().clone())
            with internals.Intercepting(record):
                variant.fn(*fresh.args, **fresh.kwargs)
            unspecified = "it draws random numbers" if any(draws) else ""
            if not unspecified and _reads_unwritten_memory(variant):
                unspecified = "it returns memory that nothing wrote"
        except Exception:
            return None
        backward = False
        with contextlib.suppress(_core.BadInput):
            call.require_backward()
            backward = True
        self._reached.update(op for op, _, _ in steps)
        code = Code(self.meshes, call.observer, unspecified, MAX_RESULT_ELEMENTS)
        if not unspecified and any(preconditions.has_precondition(op) for op, _, _ in steps):
            code.guard = lambda: internals.Intercepting(preconditions.call_if_specified)
        return _Prepared(variant, call, code, backward, steps)

    def _prepared(self, many: Iterable[Variant], limit: int) -> list[_Prepared]:
        return list(itertools.islice(filter(None, map(self._prepare, many)), limit))

    def _try(self, call: _Prepared, theme: str, leads: _Leads, backward: bool = False) -> None:
        if self.layouts and self.is_over():
            if not self._effort.repeats:
                self._gaps[f"cut short after {self._effort.seconds:g} s; --time goes on"] = None
            return
        if backward and not call.backward:
            return
        self.layouts += 1
        self._calls.append(call)
        progress = self._search.explore_layout(
            call.code, call.call.examples, MESHES, theme, backward
        )
        leads.compared += progress.compared
        leads.pending |= progress.pending > 0
        if (progress.distributed or progress.failed) and not backward:
            leads.themes.add(theme)

    def _follow(self, call: _Prepared, leads: _Leads) -> None:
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

    def _tabulate(self, call: _Prepared, leads: _Leads) -> None:
        if len(call.call.examples) != 1 or not leads.themes & {"max", "min"} or self.is_over():
            return
        for dtype, op in itertools.product(("bfloat16", "float16"), ("max", "min")):
            self._calls.append(call)
            if rule := self._search.tabulate(call.code, dtype, op):
                rule = {"op": self._operator.name, "arguments": call.variant.settings(), **rule}
                self._rules[f"{rule['arguments']} {dtype} {op}"] = rule

    def _vary_scalars(self, calls: Sequence[_Prepared], leads: _Leads, limit: int) -> None:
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

    def examine_samples(self, send: Send) -> None:
        info = self._operator.info
        dtypes = [torch.float32, *variants.OTHER_DTYPES]
        calls: list[_Prepared] = []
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
        send(self.result())
        if not leads.themes:
            return
        self._tabulate(calls[0], leads)
        self._vary_scalars(calls, leads, 8)
        others = [variants.samples_of(info, dtype)[:1] for dtype in dtypes]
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
            if overload in self._reached and not (self._effort.repeats and not self._operator.info):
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

    def _trace(self, source: int, trial: _core.Trial, finding: Finding) -> tuple[Cause, str]:
        """The root cause and the script."""
        call = self._calls[source]
        code = with_history(call.code, trial)
        cause = find_cause(call.code, trial, finding)
        if code is not call.code:
            cause = Cause(cause.rule, "cache", "wrong-value")
        return cause, code.script(trial, finding)

    def result(self) -> Examined:
        def script(source: int, trial: _core.Trial, finding: Finding) -> str:
            found = finding["id"], source
            if found not in self._traced:
                self._traced[found] = self._trace(source, trial, finding)
            self._causes[finding["id"]], text = self._traced[found]
            return text

        report = self._search.report(self._operator.name, self._command, script)
        seconds = time.process_time() - self._started
        rules = list(self._rules.values())
        return Examined(report.to_dict(), self._causes, rules, list(self._gaps), seconds)


def examine(operator: Operator, effort: Effort, command: str, send: Send) -> None:
    """Sends what it has found so far, and at the end all of it."""
    # Planning one call can take minutes, or never end.
    limit = math.ceil(effort.seconds) + OVERTIME_SECONDS
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.manual_seed(effort.seed)
    internals.share_result_metadata()
    examination = _Examination(operator, effort, command)
    with trials.searching(examination.meshes):
        while True:
            before = examination.layouts
            if operator.info is not None:
                examination.examine_samples(send)
            examination.examine_overloads()
            send(examination.result())
            if not effort.repeats or examination.is_over() or examination.layouts == before:
                return
