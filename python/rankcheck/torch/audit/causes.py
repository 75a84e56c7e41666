"""Finds the op that a finding comes from, and makes one finding of all that share it."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from rankcheck import _core
from rankcheck.reporting import Finding
from rankcheck.torch import internals
from rankcheck.torch.audit.operators import family
from rankcheck.torch.observers import Results, Spread, mapped, observe_function
from rankcheck.torch.trials import Code, Meshes, Observer

MAX_STEPS = 100
MAX_EARLIER_CALLS = 40
_STALE = ", after another call whose plan DTensor has cached"
_VALUE_KINDS = ("wrong-value", "nonfinite")


@dataclass(frozen=True)
class Cause:
    rule: str
    """The op's family; foreach forms have rules of their own."""
    placement: str
    kind: str


def _record_steps(code: Code, trial: _core.Trial) -> list[tuple[Any, Any, list[Spread]]]:
    """The ops that DTensor is given in a trial, with their arguments as they were at that time."""
    ranks: dict[int, list[tuple[Any, Any, list[Spread]]]] = {}
    observe = code.observer(trial)

    def record(op: Any, args: Any, kwargs: Any) -> Any:
        spreads: list[Spread] = []

        def snapshot(tensor: DTensor) -> Spread:
            with torch.no_grad():
                local, whole = internals.local_of(tensor), tensor.full_tensor()
                copies = [torch.empty(t.shape, dtype=t.dtype).copy_(t) for t in (whole, local)]
            spreads.append(Spread(copies[0], list(tensor.placements), copies[1:]))
            return spreads[-1]

        steps = ranks.setdefault(dist.get_rank(), [])
        arguments = mapped((args, kwargs), DTensor, snapshot) if len(steps) < MAX_STEPS else None
        if spreads:
            steps.append((op, arguments, spreads))
        return op(*args, **kwargs)

    def on_rank(mesh: DeviceMesh) -> None:
        with internals.Intercepting(record):
            observe(mesh)

    code.meshes.call(trial.mesh, on_rank, "ideal")
    shared = list(zip(*(ranks[rank] for rank in sorted(ranks)), strict=False))
    for first, *others in shared:
        for _, _, spreads in others:
            for spread, other in zip(first[2], spreads, strict=False):
                spread.ranks += other.ranks
    return [steps[0] for steps in shared]


def _placement_class(spreads: Iterable[Spread]) -> str:
    ops = {getattr(p, "reduce_op", "") for spread in spreads for p in spread.placements}
    if ops & {"max", "min"}:
        return "partial-max-min"
    return "partial-sum" if any(ops) else "shard"


def _step_observer(op: Any, arguments: Any) -> Callable[[_core.Trial], Any]:
    def observer(trial: _core.Trial) -> Any:
        def fresh(tensor: torch.Tensor) -> torch.Tensor:
            recast = trial.precision and tensor.is_floating_point()
            return tensor.to(
                getattr(torch, str(trial.precision)) if recast else tensor.dtype, copy=True
            )

        args, kwargs = mapped(
            arguments,
            Spread,
            lambda s: Spread(fresh(s.whole), s.placements, [*map(fresh, s.ranks)]),
        )
        return functools.partial(observe_function, fn=op, args=args, kwargs=kwargs)

    return observer


def find_cause(code: Code, trial: _core.Trial, finding: Finding) -> Cause:
    """Judges each op of the shrunk case alone. If none fails so, the subject is the cause."""
    if finding["cause"] == "backend":
        return Cause("reduction", "backend", finding["kind"])
    for op, arguments, spreads in _record_steps(code, trial):
        search = _core.Search("step", 0, _core.Profile(trial.profile), 0)
        if search.try_case(Code(code.meshes, _step_observer(op, arguments)), trial.mesh, {}).failed:
            kind = search.report("", "", lambda *_: "").to_dict()["findings"][0]["kind"]
            if kind in _VALUE_KINDS:
                kind = finding["kind"] if finding["kind"] in _VALUE_KINDS else "wrong-value"
            return Cause(family(op), _placement_class(spreads), kind)
    triggers = finding["site"].partition(":")[2].split("+")
    placement = next((name for name in triggers if name.startswith("partial")), "shard")
    # Ops that leave a tensor which cannot be used fail later, and all with the same words.
    words = re.findall(r"[a-z_]+", finding["message"].partition("Error: ")[2].lower())[:6]
    return Cause("-".join(words) or finding["subject"], placement, finding["kind"])


def _after(earlier: Observer, observe: Observer, mesh: DeviceMesh | None) -> Results:
    if mesh is not None:
        with contextlib.suppress(Exception):
            earlier(mesh)
    return observe(mesh)


def _fails_when_new(code: Code, trial: _core.Trial) -> bool:
    with contextlib.closing(Meshes(code.meshes.seed)) as meshes:
        return _core.fails(replace(code, meshes=meshes), trial)


def with_history(code: Code, trial: _core.Trial) -> Code:
    """`code`, or if it fails only on what a cache has kept, the code after a call that fills it."""
    if _fails_when_new(code, trial):
        return code

    def layout(of: _core.Trial) -> str:
        return str([(t.dtype, t.shape, of.placements(i)) for i, t in enumerate(of.whole)])

    shapes = [tensor.shape for tensor in trial.whole]
    earlier = {
        (id(other), layout(call)): (other, call)
        for other, call in code.meshes.history or ()
        if call.mesh == trial.mesh and any(tensor.shape in shapes for tensor in call.whole)
    }
    nearest = sorted(earlier, key=lambda key: key[1] != layout(trial))
    for other, call in (earlier[key] for key in nearest[:MAX_EARLIER_CALLS]):

        def observer(given: _core.Trial, other: Code = other, call: _core.Trial = call) -> Observer:
            return functools.partial(_after, other.observer(call), code.observer(given))

        if _fails_when_new(both := replace(code, observer=observer), trial):
            return both
    return code


def severity(finding: Finding) -> int:
    """0 for a silent wrong result on ordinary inputs, 1 for a crash or hang, 2 for the rest."""
    if finding["kind"] in ("crash", "collective-mismatch", "deadlock"):
        return 1
    return 2 if finding["kind"] == "nonfinite" or "nan-inf" in finding["site"] else 0


def grouped(findings: Iterable[tuple[Finding, Cause]]) -> list[Finding]:
    """One finding for each cause, the most severe first. Its site names the cause."""
    groups: dict[Cause, list[Finding]] = {}
    for finding, cause in findings:
        groups.setdefault(cause, []).append(finding)
    chosen: dict[str, Finding] = {}
    for cause, members in groups.items():

        def preference(found: Finding, cause: Cause = cause) -> tuple[Any, ...]:
            named = found["subject"].rpartition(".")[2] == cause.rule
            return found["kind"] != cause.kind, not named, severity(found), len(found["script"])

        best = min(members, key=preference)
        site = f"{cause.rule}:{cause.placement}"
        site += "" if cause.kind == best["kind"] or cause.placement == "cache" else f":{cause.kind}"
        name = f"{best['id'].removesuffix(best['site'])}{site}"
        chosen[name] = best | {
            "id": name,
            "site": site,
            "message": best["message"] + (_STALE if cause.placement == "cache" else ""),
            "priority": severity(best) + 1,
            "count": sum(member["count"] for member in members),
            "also": sorted({member["subject"] for member in members} - {best["subject"]}),
        }
    return sorted(chosen.values(), key=lambda finding: (finding["priority"], finding["id"]))
