"""Makes a call of an operator into code for the search, by watching what the plain op does."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

import torch

from rankcheck import _core
from rankcheck.torch import internals
from rankcheck.torch.audit import audit_internals, preconditions
from rankcheck.torch.audit.variants import Variant
from rankcheck.torch.calls import Call
from rankcheck.torch.meshes import Meshes
from rankcheck.torch.observers import Observer
from rankcheck.torch.tensors import from_core
from rankcheck.torch.trials import Code

MAX_RESULT_ELEMENTS = 1 << 18


@dataclass
class Prepared:
    variant: Variant
    call: Call
    code: Code
    backward: bool
    steps: list[tuple[Any, Any, Any]]
    """The ops that the plain call dispatches to, with their arguments."""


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


def _gentle_observer(call: Call, trial: _core.Trial) -> Observer:
    """Rejects NaN, Inf and integers other than the examples', which kernels take for indices."""
    for given, example in zip(trial.whole, call.examples, strict=True):
        tensor = from_core(given)
        floats = tensor.is_floating_point()
        if not (tensor.isfinite().all() if floats else tensor.equal(from_core(example))):
            raise ValueError("such inputs may crash the kernel")
    return call.observer(trial)


def prepare(variant: Variant, meshes: Meshes, gentle: bool) -> Prepared | None:
    """None if the plain op does not take the variant."""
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
    code = Code(meshes, call.observer, unspecified, MAX_RESULT_ELEMENTS)
    if gentle:
        code.observer = functools.partial(_gentle_observer, call)
    if not unspecified and any(preconditions.has_precondition(op) for op, _, _ in steps):
        code.guard = lambda: internals.Intercepting(preconditions.call_if_specified)
    return Prepared(variant, call, code, backward, steps)
