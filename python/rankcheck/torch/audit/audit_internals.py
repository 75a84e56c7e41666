"""The uses of PyTorch's private API that only the audit makes: OpInfo, and DTensor's rules."""

import contextlib
import importlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch.distributed.tensor import DTensor, _dispatch


@contextlib.contextmanager
def filling_new_memory() -> Iterator[None]:
    """The public switch would import the compiler."""
    before = torch.are_deterministic_algorithms_enabled()
    warns = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before, warn_only=warns)


def _described(op_schema: Any, *more: Any) -> str | None:
    """All about a call but its placements and mesh, if its text tells that."""

    def described(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [described(item) for item in value]
        return object() if isinstance(value, torch.Tensor) else getattr(value, "tensor_meta", value)

    arguments = described([op_schema.args_schema, list(op_schema.kwargs_schema.items())])
    text = f"{op_schema.op} {arguments} {torch.get_default_dtype()} {more}"
    return None if "<" in text else text


def share_planning() -> None:
    """Makes one rank do for all what does not depend on the rank or the mesh. It lasts.

    That is the shape and dtype of a result, and the placements that a decomposition gives.
    """
    propagator = type(DTensor._op_dispatcher.sharding_propagator)
    infer = propagator._propagate_tensor_meta_non_cached
    known: dict[str, Any] = {}

    def shared_metadata(self: Any, op_schema: Any) -> Any:
        if (key := _described(op_schema)) is None:
            return infer(self, op_schema)
        if key not in known:
            known[key] = infer(self, op_schema)
        return known[key]

    propagator._propagate_tensor_meta_non_cached = shared_metadata  # type: ignore[method-assign]
    with contextlib.suppress(ImportError):
        tracer = importlib.import_module("torch.distributed.tensor._decompositions")
        _share_tracing(tracer.DecompShardingStrategy)


def _share_tracing(tracer: Any) -> None:
    trace = tracer._propagate_through_decomp
    known: dict[str, Any] = {}

    def shared(self: Any, op_schema: Any, placements: Any, *rest: Any) -> Any:
        key = _described(op_schema, placements)
        if key is None or key not in known:
            try:
                result = trace(self, op_schema, placements, *rest)
            except Exception as error:
                result = error
            # A masked Partial holds the mask of its own rank.
            if key is not None and "Mask" not in repr(result):
                known[key] = result
        else:
            result = known[key]
        if isinstance(result, Exception):
            raise result.with_traceback(None)
        return result

    if "self" in inspect.signature(trace).parameters:
        tracer._propagate_through_decomp = shared


@contextlib.contextmanager
def redistributed_dtypes() -> Iterator[list[tuple[torch.dtype, torch.dtype]]]:
    """Lists the dtype before and after, for each argument that dispatch redistributes."""
    dtypes = []
    original = vars(_dispatch)["redistribute_local_tensor"]

    def redistribute(local: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        result = original(local, *args, **kwargs)
        dtypes.append((local.dtype, result.dtype))
        return result

    vars(_dispatch)["redistribute_local_tensor"] = redistribute
    try:
        yield dtypes
    finally:
        vars(_dispatch)["redistribute_local_tensor"] = original


def local_of(tensor: DTensor) -> torch.Tensor:
    """Unlike `to_local`, it works below autograd."""
    return tensor._local_tensor


def arguments_of(overload: Any) -> list[Any]:
    return list(overload._schema.arguments)


def named_arguments(overload: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """In the order of the schema, with the defaults."""
    values = {argument.name: argument.default_value for argument in arguments_of(overload)}
    return values | dict(zip(values, args, strict=False)) | kwargs


def operator_infos() -> list[Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return list(op_db)


def _rules() -> dict[Any, Any]:
    """By op, the sharding rule or the handler that dispatch takes, whoever registered it."""
    dispatcher = DTensor._op_dispatcher
    rules: dict[Any, Any] = {}
    for table in ("op_to_rules", "op_strategy_funcs", "op_single_dim_strategy_funcs"):
        rules |= getattr(dispatcher.sharding_propagator, table, {})
    return rules | dispatcher._custom_op_handlers


def overloads_with_rules() -> set[Any]:
    return {op for op in _rules() if isinstance(op, torch._ops.OpOverload)}


def is_planned_by_decomposition(overload: Any) -> bool:
    return overload not in _rules()


def runs_without_plan(overload: Any) -> bool:
    """Whether a handler takes it over, or it gives only numbers, which have no placements."""
    schema = overload._schema
    tensors = schema.is_mutable or any("Tensor" in str(result.type) for result in schema.returns)
    return overload in DTensor._op_dispatcher._custom_op_handlers or not tensors


def rule_name(overload: Any) -> str | None:
    """The function of PyTorch's own that is its rule or handler, if it has one."""
    rule = _rules().get(overload)
    while inner := getattr(rule, "func", None) or (
        inspect.isfunction(rule) and inspect.getclosurevars(rule).nonlocals.get("base_fn")
    ):
        rule = inner
    if not getattr(rule, "__module__", "").startswith("torch.distributed.tensor._"):
        return None
    return str(rule.__qualname__).partition(".")[0]  # type: ignore[union-attr]
