"""Arguments for which an op returns something, but PyTorch does not say what."""

from typing import Any

import torch

from rankcheck.torch import internals

_SORTED = ("boundaries", "sorted_sequence")


def has_precondition(op: Any) -> bool:
    return (
        op is internals.CAST
        or torch.Tag.nondeterministic_seeded in op.tags
        or any(a.name in _SORTED for a in internals.arguments_of(op))
    )


def call_if_specified(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Raises for an unsorted sequence to search, a cast out of range, and a random result."""
    for argument, value in zip(internals.arguments_of(op), args, strict=False):
        if argument.name in _SORTED and not (value[..., :-1] <= value[..., 1:]).all():
            raise ValueError(f"{argument.name} is not sorted")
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
