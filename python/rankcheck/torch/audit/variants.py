"""Ways to call an operator: OpInfo's samples, and what those lack."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from rankcheck.torch.audit import audit_internals
from rankcheck.torch.observers import mapped

MAX_SAMPLES_READ = 80
MAX_SAMPLE_ELEMENTS = 4096
OTHER_DTYPES = (torch.int64, torch.float16, torch.uint8, torch.bool, torch.bfloat16)


@dataclass(frozen=True)
class Variant:
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)

    def tensors(self) -> list[torch.Tensor]:
        found: list[torch.Tensor] = []
        mapped((self.args, self.kwargs), torch.Tensor, found.append)
        return found

    def changed(self, change: Callable[[torch.Tensor], Any]) -> "Variant":
        args, kwargs = mapped((self.args, self.kwargs), torch.Tensor, change)
        return Variant(self.fn, args, kwargs)

    def __call__(self) -> Any:
        fresh = self.changed(lambda tensor: tensor.detach().clone())
        return self.fn(*fresh.args, **fresh.kwargs)

    def settings(self) -> str:
        """Its arguments, with `x` for each tensor."""
        shown = self.changed(lambda _: ...)
        items = [*map(repr, shown.args), *(f"{k}={v!r}" for k, v in shown.kwargs.items())]
        return ", ".join(items).replace("Ellipsis", "x")

    def runs(self) -> bool:
        with contextlib.suppress(Exception):
            self()
            return True
        return False


def samples_of(info: Any, dtype: torch.dtype) -> list[Variant]:
    """One for each set of arguments, those first whose tensors can be sharded in most ways."""
    if dtype not in info.supported_dtypes("cpu"):
        return []
    grad = dtype == torch.float32 and info.supports_autograd
    found = []
    with contextlib.suppress(Exception):
        for sample in itertools.islice(info.sample_inputs("cpu", dtype, grad), MAX_SAMPLES_READ):
            found.append(Variant(info.op, (sample.input, *sample.args), dict(sample.kwargs)))

    def awkwardness(variant: Variant) -> tuple[bool, bool, int]:
        shape = variant.tensors()[0].shape
        return shape.numel() == 0, shape.numel() == 1, abs(sum(n > 1 for n in shape) - 2)

    def is_usable(variant: Variant) -> bool:
        sizes = [tensor.numel() for tensor in variant.tensors()]
        return bool(sizes) and max(sizes) <= MAX_SAMPLE_ELEMENTS

    distinct: dict[str, Variant] = {}
    for variant in sorted(filter(is_usable, found), key=awkwardness):
        distinct.setdefault(f"{variant.settings()} {variant.tensors()[0].ndim}", variant)
    # Samples come in runs of like ones, so take one of each kind before a second of any.
    kinds: dict[str, list[Variant]] = {}
    for variant in distinct.values():
        kind = "".join(c for c in variant.settings() if not c.isdigit() and c not in ".-")
        kinds.setdefault(kind, []).append(variant)
    return [v for row in itertools.zip_longest(*kinds.values()) for v in row if v is not None]


def _with_outs(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: Any, outs: Any) -> Variant:
    def call(*args: Any, outs: dict[str, Any], **kwargs: Any) -> None:
        """Refuses to resize the tensors in `outs`, which PyTorch deprecates."""
        before = mapped(outs, torch.Tensor, lambda out: out.shape)
        fn(*args, **kwargs, **outs)
        if mapped(outs, torch.Tensor, lambda out: out.shape) != before:
            raise ValueError("out= has another shape than the result")

    return Variant(call, args, kwargs | {"outs": mapped(outs, torch.Tensor, torch.zeros_like)})


def other_forms(info: Any, sample: Variant) -> Iterator[Variant]:
    """In place, and with `out=`."""
    sample = sample.changed(torch.Tensor.detach)
    if info.inplace_variant is not None:
        yield replace(sample, fn=info.inplace_variant)
    if info.supports_out:
        with contextlib.suppress(Exception):
            result = sample()
            out = tuple(result) if isinstance(result, tuple) else result
            yield _with_outs(sample.fn, sample.args, sample.kwargs, {"out": out})


def _chained(fn: Callable[..., Any], reduce: Callable[..., Any]) -> Callable[..., Any]:
    def chain(stacked: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        return fn(reduce(stacked, dim=0), *args, **kwargs)

    return chain


def chains(sample: Variant) -> Iterator[Variant]:
    """The first argument comes from a reduction, which leaves a Partial of its own making."""
    first, *rest = sample.args
    if isinstance(first, torch.Tensor):
        stacked = torch.stack([first.detach()] * 2)
        for reduce in (torch.sum, torch.linalg.vector_norm, torch.prod):
            yield Variant(_chained(sample.fn, reduce), (stacked, *rest), sample.kwargs)


def in_dtype(variant: Variant, dtype: torch.dtype) -> Variant:
    return variant.changed(lambda t: t.detach().to(dtype) if t.is_floating_point() else t)


def _overload_call(overload: Any, values: dict[str, Any]) -> Variant:
    arguments = audit_internals.arguments_of(overload)
    args = tuple(values[a.name] for a in arguments if not a.kwarg_only)
    kwargs = {a.name: values[a.name] for a in arguments if a.kwarg_only and not a.is_out}
    outs = {a.name: values[a.name] for a in arguments if a.is_out}
    if not outs:
        return Variant(overload, args, kwargs)
    overload(*args, **kwargs, **outs)
    return _with_outs(overload, args, kwargs, outs)


def _type_of(argument: Any) -> str:
    return str(argument.real_type).replace("SymInt", "int").removeprefix("Optional[").rstrip("]")


def _generic_value(argument: Any, shape: tuple[int, ...], dtype: torch.dtype) -> Any:
    def tensor() -> torch.Tensor:
        values = (torch.arange(math.prod(shape)) % 3).reshape(shape)
        if argument.is_out:
            return torch.empty(0, dtype=torch.int64 if "ind" in argument.name else dtype)
        if argument.name in ("index", "indices", "mask", "condition"):
            return values if argument.name.startswith("ind") else values.bool()
        return (values + 1).to(dtype)

    kind = _type_of(argument)
    if argument.has_default_value():
        return argument.default_value
    if "Tensor" in kind:
        return [tensor(), tensor()] if kind.startswith("List") else tensor()
    if str(argument.real_type).startswith("Optional"):
        return None
    if kind == "List[int":
        return list(shape) if "size" in argument.name or "shape" in argument.name else [0]
    scalars = {"int": int("dim" not in argument.name), "bool": False, "ScalarType": torch.int32}
    return (scalars | {"number": 2, "float": 0.5, "List[number": [2, -3]})[kind]


def generic_call(overload: Any) -> Variant | None:
    """A call that is made up from the overload's schema, if the plain op takes one."""
    for dtype, shape in itertools.product((torch.float32, torch.int64), ((4, 4), (4,), (4, 4, 4))):
        with contextlib.suppress(Exception):
            arguments = audit_internals.arguments_of(overload)
            values = {a.name: _generic_value(a, shape, dtype) for a in arguments}
            variant = _overload_call(overload, values)
            if variant.tensors() and variant.runs():
                return variant
    return None


def _other_values(argument: Any, values: dict[str, Any]) -> list[dict[str, Any]]:
    """Changes that flip a sign, an order or a width."""
    name, kind, value = argument.name, _type_of(argument), values[argument.name]
    changes: list[Any] = []
    if name in ("dim", "dims") and kind == "List[int":
        return [{name: []}, {name: [], "keepdim": True}, {name: None, "keepdim": True}]
    if name in ("p", "ord") and kind in ("number", "float"):
        changes = [0, 1, -1, math.inf, -math.inf]
    elif kind in ("number", "float"):
        changes = [-2, 9, 0]
    elif kind == "bool" and name not in ("non_blocking", "pin_memory"):
        changes = [not value]
    elif kind == "ScalarType":
        changes = [torch.int32, torch.float16, torch.bool]
    elif kind == "Tensor" and name == "other":
        changes = [-2, 10]
    return [
        {name: change} for change in changes if isinstance(value, torch.Tensor) or change != value
    ]


def other_scalars(overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Variant]:
    """Calls of an overload that differ from the given one in an argument other than a tensor."""
    arguments = audit_internals.arguments_of(overload)
    if any(argument.is_out for argument in arguments):
        return []
    values = audit_internals.named_arguments(overload, args, kwargs)
    changes = [_other_values(argument, values) for argument in arguments]
    call = functools.partial(_overload_call, overload)
    in_turn = (change for row in itertools.zip_longest(*changes) for change in row if change)
    return [variant for change in in_turn if (variant := call(values | change)).runs()]
