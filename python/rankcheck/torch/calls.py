"""A function with example arguments, and its call for each trial of a search."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from rankcheck import _core
from rankcheck.torch import internals
from rankcheck.torch.observers import Observer, Spread, mapped, observe_function
from rankcheck.torch.results import values_of
from rankcheck.torch.tensors import DTYPE_NAMES, NeedsCpu, from_core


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
