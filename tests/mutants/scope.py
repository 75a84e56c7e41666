"""Finds the functions that the `reference` subjects can reach."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Diagnostic, Index, conf

# The walk stops at these files. They are the machine that a subject runs on, or they say what a
# case means, so that a change to them asks another question and does not give a wrong answer.
PLATFORM = {"call", "communicator", "errors", "group", "mesh", "rank"}
CONTAINERS = {"copy_bytes", "memory_budget", "shape", "small_vector", "storage", "tensor"}
NUMBERS = {"cast", "dtype", "element", "float_format", "scalar"}
MEANING = {"args", "case", "elementwise_op", "fold", "placement", "property", "reducer", "settings"}

FUNCTIONS = {
    CursorKind.CONSTRUCTOR,
    CursorKind.CXX_METHOD,
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
}
SCOPES = {
    CursorKind.CLASS_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.NAMESPACE,
    CursorKind.STRUCT_DECL,
}

Place = tuple[str, int]


def parse(sources: Iterable[Path], root: Path) -> Cursor:
    """The sources as one translation unit."""
    text = "".join(f'#include "{source}"\n' for source in sources)
    unit = Index.create().parse("all.cpp", ["-std=c++20", f"-I{root}"], [("all.cpp", text)])
    errors = [str(found) for found in unit.diagnostics if found.severity >= Diagnostic.Error]
    if errors:
        raise SystemExit("\n".join(errors))
    return unit.cursor


def place_of(cursor: Cursor) -> Place:
    return (str(cursor.location.file), cursor.location.offset)


def is_check(name: str) -> bool:
    """Checks of arguments never fire on a valid case, and `reserve` only saves time."""
    return re.match(r"require|validate|invariant|reserve$", name) is not None


def functions_in(scope: Cursor, root: Path) -> Iterator[Cursor]:
    for child in scope.get_children():
        if not str(child.location.file).startswith(str(root)):
            continue
        if child.kind in FUNCTIONS:
            yield child
        elif child.kind in SCOPES:
            yield from functions_in(child, root)


def reference_entries(function: Cursor) -> Iterator[Cursor]:
    """The braced lists that make a Subject whose role is `reference`."""
    if "reference" not in (token.spelling for token in function.get_tokens()):
        return
    for node in function.walk_preorder():
        if node.kind == CursorKind.INIT_LIST_EXPR and any(
            child.spelling == "reference" for child in node.get_children()
        ):
            yield node


def is_mutable(function: Cursor) -> bool:
    reads_case = any("Args" in argument.type.spelling for argument in function.get_arguments())
    stem = Path(str(function.location.file)).stem
    excluded = stem in PLATFORM | CONTAINERS | NUMBERS | MEANING
    return not (excluded or reads_case or is_check(function.spelling))


def reachable(units: Iterable[Cursor], root: Path) -> list[Cursor]:
    """The definitions, in source order."""
    functions = {place_of(f): f for unit in units for f in functions_in(unit, root)}
    declarations = defaultdict(list)
    named = defaultdict(list)
    for function in functions.values():
        declarations[place_of(function.canonical)].append(function)
        named[function.spelling].append(function)

    def callees(node: Cursor) -> list[Cursor]:
        if node.kind == CursorKind.OVERLOADED_DECL_REF:
            count = conf.lib.clang_getNumOverloadedDecls(node)
            places = [place_of(conf.lib.clang_getOverloadedDecl(node, i)) for i in range(count)]
            return [functions[place] for place in places if place in functions]
        target = node.referenced if node.kind.is_expression() else None
        if target is None or target.kind not in FUNCTIONS:
            return []
        if target.kind == CursorKind.CXX_METHOD and target.is_virtual_method():
            return [method for method in named[target.spelling] if method.is_virtual_method()]
        return [functions[place_of(target)]] if place_of(target) in functions else []

    pending = [entry for function in functions.values() for entry in reference_entries(function)]
    found: dict[Place, Cursor] = {}
    while pending:
        for node in pending.pop().walk_preorder():
            for callee in callees(node):
                for declaration in declarations[place_of(callee.canonical)]:
                    if place_of(declaration) not in found and is_mutable(declaration):
                        found[place_of(declaration)] = declaration
                        pending.append(declaration)
    return [found[place] for place in sorted(found) if found[place].is_definition()]
