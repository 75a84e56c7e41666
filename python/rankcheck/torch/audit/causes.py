"""Finds the op that a finding comes from, and by changing its arguments what the fault needs."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.tensor import Replicate

from rankcheck import _core
from rankcheck.reporting import Finding
from rankcheck.torch import internals
from rankcheck.torch.audit import audit_internals
from rankcheck.torch.audit.operators import family
from rankcheck.torch.audit.steps import Step, steps_of
from rankcheck.torch.audit.watchdog import LOOPS_IN
from rankcheck.torch.reproducing import triggers_of
from rankcheck.torch.trials import Code

STOPPING_KINDS = ("crash", "collective-mismatch", "deadlock")
_VALUE_KINDS = ("wrong-value", "nonfinite")


@dataclass(frozen=True)
class Cause:
    op: str
    """The family of the op that fails by itself, or else what stands for it."""
    condition: str
    kind: str
    fault: str
    """What is broken. Findings that agree in this are one."""


def _symptom(kind: str) -> str:
    if kind in STOPPING_KINDS:
        return "crash"
    return "metadata" if kind in ("shape", "dtype") else "values"


class _Experiments:
    """Whether a step that fails still does so with other arguments."""

    def __init__(self, step: Step, kind: str, code: Code, profile: Any) -> None:
        self._step, self._kind, self._code, self._profile = step, kind, code, profile

    def _judge(self, step: Step) -> tuple[str | None, list[str]]:
        return step.kinds(self._code.meshes.afresh(), self._profile)

    def _fails(self, step: Step) -> bool:
        kind, _ = self._judge(step)
        return kind is not None and _symptom(kind) == _symptom(self._kind)

    def _passes(self, step: Step) -> bool:
        kind, notes = self._judge(step)
        return kind is None and "refused" not in notes

    def _redistribution_changes_a_dtype(self) -> bool:
        with audit_internals.redistributed_dtypes() as dtypes:
            self._judge(self._step)
        return any(before != after for before, after in dtypes)

    def _passes_with_all_dims_named(self) -> bool:
        step = self._step
        if step.arguments().get("dim", 0) not in ([], None):
            return False
        dims = list(range(step.spreads()[0].whole.ndim))
        spellings = [dims, 0] if dims == [0] else [dims]
        return any(self._passes(step.with_argument("dim", named)) for named in spellings)

    def _partial_condition(self, name: str) -> str:
        step = self._step
        if step.arguments().get("dtype") and self._passes(step.with_argument("dtype", None)):
            return f"{name}+dtype"
        floats = any(spread.whole.is_floating_point() for spread in step.spreads())
        return f"{name}+integer" if not floats and self._passes(step.in_floats()) else name

    def condition(self) -> str:
        step, placements = self._step, self._step.placements()
        if set(placements) == {Replicate()} or self._fails(step.replicated()):
            return "replicate"
        reductions = {getattr(placement, "reduce_op", "") for placement in placements} - {""}
        if self._redistribution_changes_a_dtype():
            return "redistribution"
        if reductions:
            extreme = reductions & {"max", "min"}
            return self._partial_condition("partial-max-min" if extreme else "partial-sum")
        if self._passes_with_all_dims_named():
            return "no-dims"
        if any(isinstance(placement, internals.StridedShard) for placement in placements):
            return "strided"
        return "uneven" if step.uneven_lengths() and not self._fails(step.evened()) else "shard"


def _fault(op: Any, condition: str, kind: str) -> str:
    """Names what one repair would mend. The table in docs/audit.md gives the reasons."""
    name, symptom = family(op), _symptom(kind)
    if condition == "cache":
        return f"the cache key of {name}"
    if condition == "redistribution":
        return "redistribution changes a dtype"
    if condition == "no-dims":
        return "a reduction that names no dims"
    if audit_internals.runs_without_plan(op):
        return f"{audit_internals.rule_name(op) or name} ignores the placements"
    if (condition, symptom) == ("replicate", "metadata") and torch.Tag.inplace_view in op.tags:
        return "an in-place view keeps its old shape"
    if condition in ("partial-sum", "partial-max-min"):
        where = name.removeprefix("_foreach_").removeprefix("prims.")
    else:
        is_loss = any(argument.name == "reduction" for argument in audit_internals.arguments_of(op))
        decomposed_loss = is_loss and audit_internals.is_planned_by_decomposition(op)
        where = audit_internals.rule_name(op) or ("the plan of a loss" if decomposed_loss else name)
    return f"{where}, {condition}, {symptom}"


def cause_without_op(finding: Finding) -> Cause:
    """For a finding that no single op is known to show."""
    known = ("cache", "partial-max-min", "partial-sum", "shard")
    condition = next((name for name in known if name in triggers_of(finding)), "replicate")
    # Ops that leave a tensor which cannot be used fail later, and all with the same words.
    words = re.findall(r"[a-z_]+", finding["message"].partition("Error: ")[2].lower())[:6]
    loop = re.search(rf"{LOOPS_IN}(\w+)", finding["message"])
    where = loop[1] if loop else "-".join(words) or finding["subject"]
    fault = f"{where}, {'endless loop' if loop else condition}, {_symptom(finding['kind'])}"
    return Cause(where, condition, finding["kind"], fault)


def find_cause(code: Code, trial: _core.Trial, finding: Finding) -> Cause | str:
    """Judges each op of the shrunk case alone, and takes the first that fails.

    If each is right, and a NaN or Inf follows from what is only a note, it gives that note's kind.
    """
    if finding["cause"] == "backend":
        return Cause("reduction", "backend", finding["kind"], "the backend's reduction")
    if LOOPS_IN in finding["message"]:
        return cause_without_op(finding)
    stale = "cache" in triggers_of(finding)
    meshes = code.meshes if stale else code.meshes.afresh()
    notes: list[str] = []
    for step in steps_of(code, trial, meshes):
        kind, noted = step.kinds(meshes, trial.profile)
        notes += noted
        if kind is None:
            continue
        if kind in _VALUE_KINDS:
            kind = finding["kind"] if finding["kind"] in _VALUE_KINDS else "wrong-value"
        condition = "cache" if stale else _Experiments(step, kind, code, trial.profile).condition()
        return Cause(family(step.op), condition, kind, _fault(step.op, condition, kind))
    excuses = [kind for kind in notes if kind in ("order-dependent", "signed-zero")]
    if finding["kind"] == "nonfinite" and excuses and not stale:
        return excuses[0]
    return cause_without_op(finding)
