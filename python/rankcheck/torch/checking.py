"""`check`: a function on DTensors against the same function on plain tensors."""

import functools
import math
import operator
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from rankcheck import _core
from rankcheck.arguments import require_world_size
from rankcheck.reporting import session
from rankcheck.torch import internals, location
from rankcheck.torch.meshes import Meshes, Sizes
from rankcheck.torch.observers import Observer, Spread, mapped, observe_function
from rankcheck.torch.results import values_of
from rankcheck.torch.running import place_of, qualified_name
from rankcheck.torch.tensors import DTYPE_NAMES, NeedsCpu, from_core
from rankcheck.torch.trials import (
    Checked,
    Code,
    finish,
    report_of,
    searching,
)
from rankcheck.torch.world import DEFAULT_TIMEOUT_SECONDS, ProfileLike

MeshLike = int | Sequence[int]

DEFAULT_MESHES: list[MeshLike] = [2, 3, 4, 5, (2, 2), (2, 3), (3, 2)]
SHRINK_RUNS = 200
MIXING = "plain_operand"
"""The site of the refusal of an op to which the code itself gives a plain tensor and a DTensor."""


def mesh_sizes(meshes: Iterable[MeshLike]) -> list[Sizes]:
    """Each mesh once, the smallest first."""
    found = {
        tuple(map(operator.index, mesh if isinstance(mesh, Iterable) else [mesh]))
        for mesh in meshes
    }
    if not found or not all(sizes and min(sizes) > 0 for sizes in found):
        raise _core.BadInput("meshes: needs world sizes such as 3, or mesh sizes such as (2, 4)")
    return sorted(found, key=lambda sizes: (require_world_size(math.prod(sizes)), sizes))


def _placement(dim: int, split_factor: int, op: str) -> Placement:
    if split_factor > 1:
        return internals.StridedShard(dim, split_factor=split_factor)
    return Shard(dim) if dim >= 0 else Partial(op) if op else Replicate()


def _require_example(index: int, tensor: torch.Tensor) -> None:
    if isinstance(tensor, DTensor):
        raise _core.BadInput(f"example {index}: give a plain tensor, which the search distributes")
    if not tensor.is_cpu:
        raise NeedsCpu(f"example {index} is on {tensor.device}")
    if tensor.dtype not in DTYPE_NAMES or tensor.layout != torch.strided:
        raise _core.BadInput(
            f"example {index}: is {tensor.dtype} and {tensor.layout}, but must be a dense tensor "
            f"of one of {', '.join(_core.dtype_names)}"
        )


class Call:
    """A function with example arguments, of which a search varies the tensors."""

    def __init__(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]):
        self._fn, self._args, self._kwargs = fn, args, kwargs
        self._tensors: list[torch.Tensor] = []
        mapped((args, kwargs), torch.Tensor, self._tensors.append)
        if not self._tensors:
            raise _core.BadInput("examples: at least one must be a tensor")
        for index, tensor in enumerate(self._tensors):
            _require_example(index, tensor)
        self.examples = [values_of(tensor) for tensor in self._tensors]
        chosen = any(tensor.requires_grad for tensor in self._tensors)
        self._grads = [t.requires_grad if chosen else t.is_floating_point() for t in self._tensors]
        self._copies = False

    def _observer(self, spreads: Iterable[Spread]) -> Observer:
        remaining = iter(spreads)
        args, kwargs = mapped((self._args, self._kwargs), torch.Tensor, lambda _: next(remaining))
        return functools.partial(
            observe_function, fn=self._fn, args=args, kwargs=kwargs, copies=self._copies
        )

    def observer(self, trial: _core.Trial) -> Observer:
        return self._observer(
            Spread(
                from_core(whole),
                [_placement(*placement) for placement in trial.placements(index)],
                [from_core(local) for local in trial.local(index)],
                trial.backward and self._grads[index],
            )
            for index, whole in enumerate(trial.whole)
        )

    def _run_examples(self, backward: bool) -> None:
        spreads = (
            Spread(from_core(example), [], [], backward and grad)
            for example, grad in zip(self.examples, self._grads, strict=True)
        )
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            results = self._observer(spreads)(None)
        if backward and not any(name.startswith("grad") for name in results):
            raise RuntimeError("no example has a gradient")

    def require_forward(self) -> None:
        try:
            self._run_examples(backward=False)
        except Exception as error:
            raise _core.BadInput(f"the plain call rejects the examples: {error}") from error

    def require_backward(self) -> None:
        """Also finds out whether the function writes to arguments that need gradients."""
        for self._copies in (False, True):
            try:
                return self._run_examples(backward=True)
            except Exception as error:
                failure = error
        self._copies = False
        raise _core.BadInput(f"grad: the plain call has no gradients: {failure}") from failure


def _refusal(error: Exception) -> str | None:
    """The plain call has taken these shapes, so if DTensor does not, `fn` has misstated them."""
    if not internals.is_declined(error) or internals.is_about_shapes(error):
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_torch = location.owner(frame.f_code.co_filename) is location.Owner.TORCH
    return MIXING if internals.is_mixing(error) and not in_torch else "dispatch"


def check(
    fn: Callable[..., Any],
    *examples: Any,
    grad: bool = False,
    seed: int | None = None,
    name: str | None = None,
    profile: ProfileLike = "nccl",
    meshes: Iterable[MeshLike] = DEFAULT_MESHES,
    cases: int = 300,
    timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
) -> Checked:
    """Searches for a way to distribute the arguments of `fn` that changes what it does.

    Args:
        examples: Arguments that `fn` takes. The tensors among them, also in lists and dicts, keep
            their dtypes and get other sizes, values and placements.
        grad: Compare gradients too: of the examples that require them, or else of all floats.
        name: The subject of a finding; by default the qualified name of `fn`.
        profile: The backend whose arithmetic reductions have, in cases without a Partial input.
        meshes: World sizes such as 3, and mesh sizes such as (2, 4).
        cases: About how many to judge.
        timeout: The seconds for which one rank may run while the others cannot.

    Raises:
        rankcheck.Discrepancy: With each distinct finding, shrunk and with a script.
        rankcheck.Unsupported: Nothing could be compared, as when DTensor declines every case.
    """
    __tracebackhide__ = True
    if not callable(fn):
        raise TypeError(f"check needs a function of tensors, not {fn!r}")
    if operator.index(cases) < 1:
        raise _core.BadInput(f"cases: {cases} is not a positive number")
    sizes, seed = mesh_sizes(meshes), session.seed_or_default(seed)
    started = time.monotonic()
    call = Call(fn, examples, {})
    search = _core.Search(name or qualified_name(fn), seed, _core.Profile(profile), SHRINK_RUNS)
    code = Code(Meshes(seed, timeout=timeout, refusal=_refusal), call.observer)
    with searching(code.meshes):
        call.require_forward()
        if grad:
            call.require_backward()
        progress = search.explore(code, call.examples, sizes, cases, grad)
        report = report_of(search, [code], place_of(fn))
    report.seconds = time.monotonic() - started
    if grad and progress.compared and not progress.backward and report.exit_status == 0:
        report.stop(3, "no case with gradients could be compared")
    mixes = any(note["site"] == MIXING for note in report.to_dict()["notes"])
    if mixes and report.exit_status == 0:
        report.stop(3, "in some cases the function mixes plain tensors with DTensors")
    return finish(report, search.dropped)
