"""Arguments for which an op returns something, but PyTorch does not say what."""

from typing import Any

import torch

from rankcheck.torch import internals
from rankcheck.torch.audit import audit_internals
from rankcheck.torch.audit.operators import family

_SORTED = ("boundaries", "sorted_sequence")
_PER_CHANNEL = ("weight", "bias", "running_mean", "running_var")
_NOT_IN_LAPACK = ("linalg_vector_norm", "linalg__powsum", "linalg_cross")


def _names(op: Any) -> list[str]:
    return [argument.name for argument in audit_internals.arguments_of(op)]


def _calls_lapack(op: Any) -> bool:
    return family(op).lstrip("_").startswith("linalg_") and family(op) not in _NOT_IN_LAPACK


def has_precondition(op: Any) -> bool:
    return (
        op is internals.CAST
        or torch.Tag.nondeterministic_seeded in op.tags
        or _calls_lapack(op)
        or not {*_SORTED, "running_mean"}.isdisjoint(_names(op))
    )


def _require_tensors(op: Any, args: Any) -> None:
    names = _names(op)
    for name, value in zip(names, args, strict=False):
        if not isinstance(value, torch.Tensor):
            continue
        if name in _SORTED and not (value[..., :-1] <= value[..., 1:]).all():
            raise ValueError(f"{name} is not sorted")
        if _calls_lapack(op) and not value.isfinite().all():
            raise ValueError("LAPACK promises nothing for NaN and Inf")
        # These kernels read past the end of a tensor that is too short.
        if "running_mean" in names and name in _PER_CHANNEL and value.shape != args[0].shape[1:2]:
            raise ValueError(f"{name} does not have one element for each channel")


def call_if_specified(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Raises for such arguments, as for a cast out of range, and for a random result."""
    _require_tensors(op, args)
    target = kwargs.get("dtype")
    if op is internals.CAST and args[0].is_floating_point() and target not in (None, torch.bool):
        is_integer = not (target.is_floating_point or target.is_complex)
        limits = torch.iinfo(target) if is_integer else None
        values = args[0].double()
        if limits and not ((values > limits.min - 1.0) & (values < limits.max + 1.0)).all():
            raise ValueError(f"{target} cannot hold a value")
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return op(*args, **kwargs)
    before = torch.get_rng_state()
    result = op(*args, **kwargs)
    if not torch.equal(before, torch.get_rng_state()):
        raise ValueError("it draws random numbers for these values")
    return result
