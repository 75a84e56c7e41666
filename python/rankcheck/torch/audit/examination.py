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
from rankcheck.torch.audit import audit_internals, preconditions, variants
from rankcheck.torch.audit.causes import Cause, cause_without_op, find_cause
from rankcheck.torch.audit.forking import Send
from rankcheck.torch.audit.operators import Operator, family
from rankcheck.torch.audit.variants import Variant
from rankcheck.torch.audit.watchdog import TooSlow, Watchdog
from rankcheck.torch.calls import Call
from rankcheck.torch.meshes import Meshes
from rankcheck.torch.reproducing import script_of
from rankcheck.torch.tensors import from_core
from rankcheck.torch.trials import Code

MESHES = [(2,), (3,), (2, 2)]
SHRINK_RUNS = 40
SECONDS_PER_OPERATOR = 6.0
# After that time: when a running call is given up, when tracing is, and when the process is ended.
CALL_OVERTIME, TRACE_OVERTIME, PROCESS_OVERTIME = 1.0, 3.0, 4.0
CALL_SHARE = 0.4
"""How much of a round's time one call may take."""
MAX_RESULT_ELEMENTS = 1 << 18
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


def _refusal(error: Exception) -> str | None:
    return "dispatch" if internals.is_declined(error) else None


def _reads_unwritten_memory(variant: Variant) -> bool:
    """In deterministic mode PyTorch fills new memory with NaN or the largest integer."""
    usual = variant()
    with audit_internals.filling_new_memory():
        filled = variant()
    try:
        torch.testing.assert_close(usual, filled, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return True
    except Exception:  # Its results are no tensors.
        return False
    return False


@dataclass(eq=False)
class _GentleCode(Code):
    """Rejects NaN, Inf and integers other than the examples', which kernels take for indices."""

    examples: Sequence[_core.Tensor] = ()

    def plain(self, trial: _core.Trial) -> tuple[list[_core.Result], str] | str:
        for given, example in zip(trial.whole, self.examples, strict=True):
            tensor = from_core(given)
            floats = tensor.is_floating_point()
            if not (tensor.isfinite().all() if floats else tensor.equal(from_core(example))):
                return "such inputs may crash the kernel"
        return super().plain(trial)


def _make_note(report: dict[str, Any], finding: Finding, kind: str) -> None:
    name = "/".join(
        (finding["property"], finding["subject"], kind, finding["cause"], finding["site"])
    )
    report["findings"].remove(finding)
    report["notes"].append(finding | {"id": name, "kind": kind})
    for summary in (report["summary"], *(subject["summary"] for subject in report["subjects"])):
        summary["failed"] -= finding["count"]
        summary["passed"] += finding["count"]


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
        self._calls: list[_Prepared] = []
        self._traced: dict[tuple[str, int], tuple[Cause | str, str]] = {}
        self._reached: set[Any] = set()
        self._gaps: dict[str, None] = {}
        self._rules: dict[str, dict[str, Any]] = {}
        self._too_slow: set[str] = set()
        self._promising = False
        if effort.gentle:
            self._gaps["run again without NaN, Inf, and made-up integers and scalars"] = None

    def _is_over(self) -> bool:
        if time.process_time() > self._effort.seconds:
            self._gaps[f"cut short after {self._effort.seconds:g} s; --time goes on"] = None
        elif self._calls and time.monotonic() > self._effort.until:
            self._gaps["cut short, since the time was up"] = None
        else:
            return False
        return True

    def _in_order(self, many: Iterable[Variant]) -> list[Variant]:
        """The first round takes the most useful first, and later ones take any."""
        many = list(many)
        return self._random.sample(many, len(many)) if self._effort.round else many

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
        if self._effort.gentle:
            code = _GentleCode(**vars(code), examples=call.examples)
        if not unspecified and any(preconditions.has_precondition(op) for op, _, _ in steps):
            code.guard = lambda: internals.Intercepting(preconditions.call_if_specified)
        return _Prepared(variant, call, code, backward, steps)

    def _prepared(self, many: Iterable[Variant], limit: int) -> list[_Prepared]:
        wanted = itertools.takewhile(lambda _: not self._is_over(), self._in_order(many))
        return list(itertools.islice(filter(None, map(self._prepare, wanted)), limit))

    def _try(self, call: _Prepared, theme: str, leads: _Leads, backward: bool = False) -> None:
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
                self._gaps[f"DTensor plans a call with {sort} too slowly; --time waits longer"] = (
                    None
                )
            self.send_result()
            return
        self._promising |= bool(progress.distributed or progress.failed)
        if progress.failed:
            self.send_result()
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
        if len(call.call.examples) != 1 or not leads.themes & {"max", "min"} or self._is_over():
            return
        with contextlib.suppress(TooSlow):
            for dtype, op in itertools.product(("bfloat16", "float16"), ("max", "min")):
                self._calls.append(call)
                if rule := self._search.tabulate(call.code, dtype, op):
                    rule = {"op": self._operator.name, "arguments": call.variant.settings(), **rule}
                    self._rules[f"{rule['arguments']} {dtype} {op}"] = rule

    def _vary_scalars(self, calls: Sequence[_Prepared], leads: _Leads, limit: int) -> None:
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

    def _trace(self, source: int, trial: _core.Trial, finding: Finding) -> tuple[Cause | str, str]:
        """The root cause or the kind of note that it is, and the script."""
        code = self._calls[source].code
        try:
            return find_cause(code, trial, finding), script_of(code, trial, finding)
        except TooSlow:
            self._gaps["a finding was not traced to its op in time; --time goes on"] = None
            # Without its triggers, the script is written with no further call.
            bare = finding | {"site": finding["site"].partition(":")[0]}
            return cause_without_op(finding), script_of(code, trial, bare)

    def send_result(self) -> None:
        """All that it has found so far."""
        causes: dict[str, Cause | str] = {}

        def script(source: int, trial: _core.Trial, finding: Finding) -> str:
            found = finding["id"], source
            if found not in self._traced:
                self._traced[found] = self._trace(source, trial, finding)
            causes[finding["id"]], text = self._traced[found]
            return text

        self._watchdog.deadline = self._seconds + TRACE_OVERTIME
        report = self._search.report(self._operator.name, "", script).to_dict()
        self._watchdog.deadline = self._seconds + CALL_OVERTIME
        for finding in list(report["findings"]):
            if isinstance(kind := causes[finding["id"]], str):
                _make_note(report, finding, kind)
        faults = {name: cause for name, cause in causes.items() if isinstance(cause, Cause)}
        gaps, seconds = list(self._gaps), time.process_time()
        self._send(Examined(report, faults, self._rules, gaps, seconds, self._promising))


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
