"""Writes live objects out as source code that needs only the installed libraries."""

import ast
import base64
import contextlib
import copy
import dataclasses
import dis
import functools
import inspect
import io
import linecache
import marshal
import math
import operator
import pickle
import sys
import textwrap
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.distributed.tensor import Partial, Replicate, Shard

from rankcheck.torch import internals, location, standalone

MAX_WRITTEN_ELEMENTS = 512


def _is_installed(module_name: str) -> bool:
    """Whether the script can import it: neither the user's own code nor this package."""
    module = sys.modules.get(module_name)
    if module is None or module_name.partition(".")[0] in ("__main__", "rankcheck"):
        return False
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return module_name.partition(".")[0] == "torch" or all(
        location.owner(place) is not location.Owner.USER for place in places if place
    )


def _import_path(value: Any) -> tuple[str, str] | None:
    """The module and the attributes that lead to a library's function or class."""
    paths = [(getattr(value, "__module__", None), getattr(value, "__qualname__", None))]
    with contextlib.suppress(TypeError):
        public = (torch.overrides.resolve_name(value) or "").removeprefix("torch.")
        paths = [("torch", public), ("torch", f"ops.{public}"), *paths]
    paths.append((paths[-1][0], getattr(value, "__name__", None)))
    # These claim to be in `builtins`, which has no name for them.
    paths += [("types", name) for name in types.__all__ if getattr(types, name) is value]
    for module, path in paths:
        if isinstance(module, str) and isinstance(path, str) and _is_installed(module):
            with contextlib.suppress(AttributeError):
                if operator.attrgetter(path)(sys.modules[module]) is value:
                    return module, path
    return None


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (i.argval for i in dis.get_instructions(code) if i.opname.endswith("_GLOBAL"))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _outer_values(fn: types.FunctionType) -> dict[str, Any]:
    """The globals and the variables of enclosing functions that it uses."""
    values = {n: fn.__globals__[n] for n in _global_names(fn.__code__) if n in fn.__globals__}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


@functools.lru_cache(maxsize=32)
def _functions_in(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    return [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef | ast.Lambda)]


def read_source_of(fn: types.FunctionType) -> None:
    """Parses its file ahead of time, which for a large one takes a second."""
    _syntax_of(fn.__code__)


def _syntax_of(code: types.CodeType) -> ast.FunctionDef | ast.Lambda | None:
    """Of several lambdas on one line, the innermost that has all of the instructions."""
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and (a, c) != (b, d)]
    found = None
    for node in _functions_in("".join(linecache.getlines(code.co_filename))):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            matches = (node.name, first) == (code.co_name, code.co_firstlineno)
        else:
            start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            matches = (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and all(
                start < first and last <= end for first, last in spans
            )
        found = node if matches else found
    return copy.deepcopy(found)


class Bundle:
    """Collects the imports and definitions that its expressions need."""

    def __init__(self) -> None:
        self._imports: set[str] = set()
        self._definitions: list[str] = []
        self._bound: dict[str, Any] = {"torch": torch}

    def source(self) -> str:
        imports = sorted(self._imports | {"import torch"}, key=lambda line: (line[0] == "f", line))
        head = "\n".join(["from __future__ import annotations\n", *imports])
        return "\n\n\n".join([head, *self._definitions])

    def expression(self, value: Any) -> str:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or value is ... or kind in (bool, int, float, str, bytes, range):
            return repr(value)
        if kind in (torch.dtype, torch.layout, torch.memory_format):
            return repr(value)
        if kind in (list, tuple, torch.Size):
            items = ", ".join(map(self.expression, value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind is dict:
            pairs = (f"{self.expression(k)}: {self.expression(v)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind is torch.Tensor and _can_be_written(value):
            shape = "" if value.numel() else f".reshape({list(value.shape)})"
            return f"torch.tensor({self.expression(value.tolist())}, dtype={value.dtype}){shape}"
        if parts := _constructor_call(value):
            return self.call(*parts)
        if isinstance(value, types.ModuleType):
            return self._bind(value.__name__.rpartition(".")[2], value)
        if path := _import_path(value):
            if path[0] != "builtins":
                self._imports.add(f"import {path[0]}")
            return ".".join(path).removeprefix("builtins.")
        if isinstance(value, types.FunctionType | type):
            return self._bind(value.__name__.strip("<>").replace("lambda", "function"), value)
        if hasattr(value, "cache_info"):  # Pickle would store only its name.
            return self.expression(value.__wrapped__)
        return self._pickled(value)

    def call(self, fn: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        plain = isinstance(fn, type) and fn.__module__ != "builtins"
        name = self._bind(fn.__name__, fn) if plain else self.expression(fn)
        items = [*map(self.expression, args)]
        items += [f"{key}={self.expression(value)}" for key, value in kwargs.items()]
        if sum(map(len, items)) < 72:
            return f"{name}({', '.join(items)})"
        return f"{name}(\n" + textwrap.indent(",\n".join(items), "    ") + ",\n)"

    def _bind(self, name: str, value: Any, attributes: frozenset[str] = frozenset()) -> str:
        """Gives `value` that name in the script, or one like it. A module needs `attributes`."""
        is_module = isinstance(value, types.ModuleType)
        if is_module and not _is_installed(value.__name__):
            value = types.SimpleNamespace(**{a: getattr(value, a) for a in sorted(attributes)})
        while self._bound.get(name, value) is not value:
            name += "_"
        if name in self._bound:
            return name
        self._bound[name] = value
        path = _import_path(value)
        if isinstance(value, types.ModuleType):
            alias = "" if name == value.__name__ else f" as {name}"
            self._imports.add(f"import {value.__name__}{alias}")
        elif path and "." not in path[1]:
            alias = "" if name == path[1] else f" as {name}"
            self._imports.add(f"from {path[0]} import {path[1]}{alias}")
        elif not path and isinstance(value, types.FunctionType):
            self._definitions.append(self._function(name, value))
        elif not path and isinstance(value, type):
            self._definitions.append(self._class(name, value))
        else:
            self._definitions.append(f"{name} = {self.expression(value)}")
        return name

    def _relink(self, tree: ast.AST, outer: Mapping[str, Any]) -> None:
        """Binds the outer names that `tree` uses, under new names where the old ones are taken."""
        nodes = list(ast.walk(tree))
        used = sorted({node.id for node in nodes if isinstance(node, ast.Name)} & outer.keys())
        renamed = {}
        for name in used:
            attributes = frozenset(
                node.attr
                for node in nodes
                if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == name
            )
            renamed[name] = self._bind(name, outer[name], attributes)
        for node in nodes:
            if isinstance(node, ast.Name):
                node.id = renamed.get(node.id, node.id)
            elif isinstance(node, ast.arg):
                node.arg = renamed.get(node.arg, node.arg)
            elif isinstance(node, ast.Nonlocal | ast.Global) and set(node.names) <= renamed.keys():
                node.names = [renamed[name] for name in node.names]
                node.__class__ = ast.Global

    def _function(self, name: str, fn: types.FunctionType) -> str:
        node = _syntax_of(fn.__code__)
        if node is None:
            return f"{name} = {self._compiled(fn)}"
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        if isinstance(node, ast.FunctionDef):
            node.name, node.decorator_list, node.returns = name, [], None
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        self._relink(node, _outer_values(fn))
        node.args.defaults = [self._syntax(value) for value in fn.__defaults__ or ()]
        keywords = fn.__kwdefaults__ or {}
        node.args.kw_defaults = [
            self._syntax(keywords[a.arg]) if a.arg in keywords else None
            for a in node.args.kwonlyargs
        ]
        return (f"{name} = " if isinstance(node, ast.Lambda) else "") + ast.unparse(node)

    def _syntax(self, value: Any) -> ast.expr:
        return ast.parse(self.expression(value), mode="eval").body

    def _compiled(self, fn: types.FunctionType) -> str:
        """A function without a source file, as from an interactive session."""
        self._imports |= {"import marshal", "import types"}
        outer = {k: v for k, v in _outer_values(fn).items() if k.isidentifier()}
        free = fn.__code__.co_freevars
        cells = "".join(f"types.CellType({self.expression(outer[name])}), " for name in free)
        return (
            f"types.FunctionType(marshal.loads({marshal.dumps(fn.__code__)!r}), "
            f"{self.expression(outer)}, None, {self.expression(fn.__defaults__)}, ({cells}))"
        )

    def _class(self, name: str, kind: type) -> str:
        node = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
        assert isinstance(node, ast.ClassDef)
        outer = dict(vars(sys.modules[kind.__module__]))
        for member in vars(kind).values():
            method = inspect.unwrap(getattr(member, "__func__", getattr(member, "fget", member)))
            if isinstance(method, types.FunctionType):
                outer |= _outer_values(method)
        node.name, node.bases = name, []
        bases = [self._syntax(base) for base in kind.__bases__ if base is not object]
        self._relink(node, outer)
        node.bases = bases
        return ast.unparse(node)

    def _pickled(self, value: Any) -> str:
        definitions: list[Any] = []

        class Pickler(pickle.Pickler):
            def persistent_id(self, item: Any) -> int | None:
                is_code = isinstance(item, types.FunctionType | type) and not _import_path(item)
                if is_code and item.__module__ != "builtins":
                    definitions.append(item)
                    return len(definitions) - 1
                return None

        Pickler(buffer := io.BytesIO()).dump(value)
        text = base64.b64encode(buffer.getvalue()).decode()
        return self.call(standalone.unpickled, (text, definitions), {})


def _can_be_written(tensor: torch.Tensor) -> bool:
    dense = tensor.layout == torch.strided and not tensor.is_complex() and not tensor.requires_grad
    return dense and tensor.numel() <= MAX_WRITTEN_ELEMENTS


def _constructor_call(value: Any) -> tuple[Any, tuple[Any, ...], Mapping[str, Any]] | None:
    """The call that makes an object of a few kinds that would be unreadable as a pickle."""
    kind = type(value)
    if kind is functools.partial:
        return kind, (value.func, *value.args), value.keywords
    if kind is types.MethodType:
        return kind, (value.__func__, value.__self__), {}
    if kind is types.SimpleNamespace:
        return kind, (), vars(value)
    if kind is slice:
        return kind, (value.start, value.stop, value.step), {}
    if kind is internals.StridedShard:
        return kind, (value.dim,), {"split_factor": value.split_factor}
    if kind in (Shard, Partial, Replicate):
        return kind, tuple(getattr(value, a) for a in ("dim", "reduce_op") if hasattr(value, a)), {}
    if dataclasses.is_dataclass(kind) and kind.__module__.startswith("rankcheck."):
        return kind, (), vars(value)
    return None
