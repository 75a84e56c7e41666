"""The operators to audit: the entries of OpInfo, and whatever else has a sharding rule."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rankcheck import _core
from rankcheck.torch.audit import audit_internals


@dataclass
class Operator:
    name: str
    info: Any = None
    """Its OpInfo entry, if it has one."""
    overloads: list[Any] = field(default_factory=list)
    """Those of its name that have a rule."""


def family(overload: Any) -> str:
    """What the overloads of an op and its in-place form share: `add` for `aten.add_.Tensor`."""
    namespace, name = str(overload).split(".")[:2]
    name = name if name.endswith("__") else name.removesuffix("_")
    return name if namespace == "aten" else f"{namespace}.{name}"


def all_operators() -> list[Operator]:
    try:
        infos = audit_internals.operator_infos()
    except ImportError as error:
        raise _core.CannotRun(
            f"OpInfo cannot be imported: {error}. Run: pip install expecttest numpy"
        ) from error
    operators: dict[str, Operator] = {}
    by_family: dict[str, Operator] = {}
    for info in infos:
        name = ".".join(filter(None, (info.name, info.variant_test_name)))
        operator = operators.setdefault(name, Operator(name, info))
        by_family.setdefault(info.name.removeprefix("nn.functional.").replace(".", "_"), operator)
    for overload in sorted(audit_internals.overloads_with_rules(), key=str):
        name = family(overload)
        if name not in by_family:
            label = name if "." in name else f"aten.{name}"
            by_family[name] = operators[label] = Operator(label)
        by_family[name].overloads.append(overload)
    return list(operators.values())


def select(operators: Sequence[Operator], names: Sequence[str]) -> list[Operator]:
    """A name stands for all variants of an OpInfo entry, and an overload's for its operator."""
    known: dict[str, list[int]] = {}
    for index, operator in enumerate(operators):
        spellings = {operator.name, *map(str, operator.overloads), *map(family, operator.overloads)}
        for spelling in spellings | ({operator.info.name} if operator.info else set()):
            known.setdefault(spelling, []).append(index)
    chosen: set[int] = set()
    for name in names:
        name = name.strip().replace("::", ".").removeprefix("torch.").removeprefix("ops.")
        found = known.get(name) or known.get(name.removeprefix("aten."))
        if not found:
            close = difflib.get_close_matches(name, known, 3)
            hint = f"; did you mean {', '.join(close)}?" if close else ""
            raise _core.BadInput(f"--op: {name!r} is no OpInfo name and has no sharding rule{hint}")
        chosen.update(found)
    return [operators[index] for index in sorted(chosen)]
