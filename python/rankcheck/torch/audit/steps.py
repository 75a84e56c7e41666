"""The single ops of a failing case, which can be judged alone and with other arguments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from rankcheck import _core
from rankcheck.torch import internals
from rankcheck.torch.audit import audit_internals
from rankcheck.torch.meshes import Meshes
from rankcheck.torch.observers import Observer, Spread, mapped, observe_function
from rankcheck.torch.trials import Code

MAX_STEPS = 100


@dataclass(frozen=True)
class Step:
    """An op that DTensor was given, with its arguments as they were at that time."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    mesh: list[int]

    def spreads(self) -> list[Spread]:
        found: list[Spread] = []
        mapped((self.args, self.kwargs), Spread, found.append)
        return found

    def placements(self) -> list[Placement]:
        return [placement for spread in self.spreads() for placement in spread.placements]

    def arguments(self) -> dict[str, Any]:
        return audit_internals.named_arguments(self.op, self.args, self.kwargs)

    def with_argument(self, name: str, value: Any) -> "Step":
        place = list(self.arguments()).index(name)
        if place >= len(self.args):
            return replace(self, kwargs=self.kwargs | {name: value})
        return replace(self, args=(*self.args[:place], value, *self.args[place + 1 :]))

    def _changed(self, change: Callable[[Spread], Spread]) -> "Step":
        args, kwargs = mapped((self.args, self.kwargs), Spread, change)
        return replace(self, args=args, kwargs=kwargs)

    def _converted(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> "Step":
        return self._changed(
            lambda s: Spread(convert(s.whole), s.placements, [*map(convert, s.ranks)])
        )

    def in_floats(self) -> "Step":
        return self._converted(lambda t: t if t.is_floating_point() else t.double())

    def replicated(self) -> "Step":
        return self._changed(lambda s: self._cut(s.whole, [Replicate()] * len(self.mesh)))

    def _cut(self, whole: torch.Tensor, placements: list[Placement]) -> Spread:
        ranks = [whole]
        for size, place in zip(self.mesh, placements, strict=True):
            cut = isinstance(place, Shard)
            ranks = [p for t in ranks for p in (t.chunk(size, place.dim) if cut else [t] * size)]  # type: ignore[attr-defined]
        return Spread(whole, placements, ranks)

    def _degrees(self, spread: Spread) -> list[int]:
        degrees = [1] * spread.whole.ndim
        for size, place in zip(self.mesh, spread.placements, strict=True):
            if isinstance(place, Shard):
                degrees[place.dim] *= size
        return degrees

    def uneven_lengths(self) -> set[int]:
        return {
            length
            for spread in self.spreads()
            for length, degree in zip(spread.whole.shape, self._degrees(spread), strict=True)
            if length % degree
        }

    def evened(self) -> "Step":
        """Tiles each dim that is cut unevenly, and those as long, once for every rank."""
        lengths, size = self.uneven_lengths(), len(self.spreads()[0].ranks)

        def tiled(spread: Spread) -> Spread:
            dims = zip(spread.whole.shape, self._degrees(spread), strict=True)
            times = [size if n in lengths and (n > 1 or cuts > 1) else 1 for n, cuts in dims]
            return self._cut(spread.whole.repeat(times), spread.placements)

        return self._changed(tiled)

    def _observer(self, trial: _core.Trial) -> Observer:
        def fresh(tensor: torch.Tensor) -> torch.Tensor:
            recast = trial.precision and tensor.is_floating_point()
            dtype = getattr(torch, str(trial.precision)) if recast else tensor.dtype
            return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)

        step = self._converted(fresh)
        return functools.partial(observe_function, fn=step.op, args=step.args, kwargs=step.kwargs)

    def kinds(self, meshes: Meshes, profile: Any) -> tuple[str | None, list[str]]:
        """Of its finding, if it has one, and of its notes."""
        search = _core.Search("step", 0, _core.Profile(profile), 0)
        search.try_case(Code(meshes, self._observer), self.mesh, {})
        report = search.report("", "", lambda *_: "").to_dict()
        found = next((finding["kind"] for finding in report["findings"]), None)
        return found, [note["kind"] for note in report["notes"]]


def steps_of(code: Code, trial: _core.Trial, meshes: Meshes) -> list[Step]:
    ranks: dict[int, list[Step]] = {}
    observe = code.observer(trial)

    def snapshot(tensor: DTensor) -> Spread:
        with torch.no_grad():
            local, whole = audit_internals.local_of(tensor), tensor.full_tensor()
            copies = [torch.empty(t.shape, dtype=t.dtype).copy_(t) for t in (whole, local)]
        return Spread(copies[0], list(tensor.placements), copies[1:])

    def record(op: Any, args: Any, kwargs: Any) -> Any:
        steps = ranks.setdefault(dist.get_rank(), [])
        if len(steps) < MAX_STEPS:
            step = Step(op, *mapped((args, kwargs), DTensor, snapshot), trial.mesh)  # type: ignore[call-arg]
            steps += [step] if step.spreads() else []
        return op(*args, **kwargs)

    def on_rank(mesh: DeviceMesh) -> None:
        with internals.Intercepting(record):
            observe(mesh)

    meshes.call(trial.mesh, on_rank, "ideal")
    shared = list(zip(*(ranks[rank] for rank in sorted(ranks)), strict=False))
    for first, *others in shared:
        for other in others:
            for spread, part in zip(first.spreads(), other.spreads(), strict=False):
                spread.ranks += part.ranks
    return [steps[0] for steps in shared]
