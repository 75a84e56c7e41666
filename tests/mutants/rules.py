"""The rules that make mutants, and the rewriting that puts all of them into one source.

A mutant replaces one expression. `e` becomes `(mutants::on(7) ? changed : e)`, so that one build
holds them all. Rules look at syntax and types alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Type, TypeKind
from scope import is_check

INTEGERS = {TypeKind.INT, TypeKind.UINT, TypeKind.LONG, TypeKind.ULONG}
FLOATS = {TypeKind.FLOAT, TypeKind.DOUBLE}
BOUNDARIES = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
OPPOSITES = {"==": "!=", "!=": "==", "&&": "||", "||": "&&"}
ARITHMETIC = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "+=": "-=", "*=": "/=", "|=": "="}
RANK_NAMES = {"coordinate", "index", "member", "part", "peer", "rank", "root"}
OPERATORS = {CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR}
BRANCHES = {CursorKind.IF_STMT, CursorKind.CONDITIONAL_OPERATOR}
LOOPS = {CursorKind.FOR_STMT, CursorKind.CXX_FOR_RANGE_STMT, CursorKind.WHILE_STMT}


@dataclass(frozen=True)
class Mutant:
    file: str
    start: int
    stop: int
    rule: str
    changed: str


Change = tuple[Cursor, str, str]


@cache
def source_of(file: str) -> str:
    """One character for each byte, since Clang's offsets count bytes."""
    return Path(file).read_text("latin-1")


def span(node: Cursor) -> tuple[int, int]:
    return node.extent.start.offset, node.extent.end.offset


def text(node: Cursor) -> str:
    file = node.extent.start.file
    return source_of(str(file))[slice(*span(node))] if file else ""


def type_name(of: Type) -> str:
    return re.sub(r"^const (?!.*\*)|rankcheck::", "", of.get_canonical().spelling)


def kind_of(node: Cursor) -> TypeKind:
    return node.type.get_canonical().kind


def written(node: Cursor) -> Cursor:
    """The expression without the conversions and copies that the compiler puts around it."""
    while node.kind in (CursorKind.UNEXPOSED_EXPR, CursorKind.CALL_EXPR):
        children = list(node.get_children())
        if len(children) != 1 or span(children[0]) != span(node):
            break
        node = children[0]
    return node


def is_ours(declaration: Cursor | None) -> bool:
    while declaration is not None and declaration.spelling != "rankcheck":
        declaration = declaration.semantic_parent
    return declaration is not None


def is_written_to(of: Type) -> bool:
    return of.kind == TypeKind.LVALUEREFERENCE and not of.get_pointee().is_const_qualified()


def is_throw(node: Cursor) -> bool:
    return re.match(r"\{?\s*throw\b", text(node)) is not None


def value_changes(node: Cursor, name: str = "") -> Iterator[Change]:
    """For an expression whose value is handed on, under `name` if it is an argument."""
    node = written(node)
    code = text(node)
    # A lone colon is the hidden initialiser of a range-for's variable.
    if code in ("", ":") or code.startswith("{") or not node.kind.is_expression():
        return
    if kind_of(node) in INTEGERS:
        yield node, "off by one", f"({code}) + 1"
        yield node, "off by one", f"({code}) - 1"
        if kind_of(node) == TypeKind.INT and RANK_NAMES & {name, node.spelling}:
            yield node, "swapped ranks", f"mutants::swapped({code})"
    elif kind_of(node) in FLOATS or (type_name(node.type) == "Tensor" and name):
        yield node, "early cast", f"mutants::narrowed({code})"
    elif type_name(node.type) in ("ReduceOp", "Reduction"):
        yield node, "wrong op", f"mutants::other_op({code})"


def operator_changes(node: Cursor) -> Iterator[Change]:
    left, right = list(node.get_children())[-2:] if node.kind in OPERATORS else node.get_arguments()
    symbol = source_of(str(node.extent.start.file))[span(left)[1] : span(right)[0]].strip()
    a, b = text(left), text(right)
    integers = kind_of(node) in INTEGERS and kind_of(left) != TypeKind.POINTER
    if symbol in BOUNDARIES:
        yield node, "off by one", f"{a} {BOUNDARIES[symbol]} {b}"
    elif symbol in OPPOSITES:
        yield node, "wrong condition", f"({a}) {OPPOSITES[symbol]} ({b})"
    elif node.kind not in OPERATORS:
        return
    elif symbol in ARITHMETIC and (integers or kind_of(left) != TypeKind.POINTER):
        yield node, "wrong op", f"({a}) {ARITHMETIC[symbol]} ({b})"
    if symbol == "/" and integers:
        yield node, "floor for ceiling", f"(({a}) + ({b}) - 1) / ({b})"
    if symbol in ("=", "+=", "-=", "*="):
        yield from value_changes(right)


def call_changes(node: Cursor) -> Iterator[Change]:
    callee = node.referenced
    arguments = [argument for argument in node.get_arguments() if text(argument)]
    if callee is None or not arguments or span(arguments[0]) == span(node):
        return
    if callee.spelling in ("operator==", "operator!="):
        yield from operator_changes(node)
    if callee.spelling == "operator[]":
        yield from value_changes(arguments[-1])
    if callee.spelling.startswith("operator") and callee.spelling != "operator()":
        return
    arguments = arguments[callee.spelling == "operator()" :]
    parameters = list(callee.get_arguments())
    ours = is_ours(callee)
    for position, argument in enumerate(arguments):
        parameter = parameters[position] if position < len(parameters) else None
        if parameter and is_written_to(parameter.type.get_canonical()):
            continue
        yield from value_changes(argument, parameter.spelling if parameter and ours else "")
    yield from whole_call_changes(node, arguments, ours)


def whole_call_changes(node: Cursor, arguments: list[Cursor], ours: bool) -> Iterator[Change]:
    code, start = text(node), span(node)[0]
    if node.spelling == "ceil_divide":
        a, b = map(text, arguments)
        yield node, "floor for ceiling", f"int64_t({a}) / int64_t({b})"
        return
    if node.spelling in ("min", "max"):
        other = "max" if node.spelling == "min" else "min"
        yield node, "wrong op", code.replace(node.spelling, other, 1)
    if not ours or node.referenced.kind == CursorKind.CONSTRUCTOR or not arguments:
        return
    if type_name(node.type) == type_name(arguments[0].type) == "Tensor":
        collective = node.referenced.semantic_parent.spelling == "Communicator"
        rule = "dropped collective" if collective else "dropped step"
        yield node, rule, f"rankcheck::Tensor({text(arguments[0])})"
    for first, second in pairwise(arguments):
        a, b = text(first), text(second)
        if type_name(written(first).type) == type_name(written(second).type) and a != b:
            (i, j), (k, m) = ([at - start for at in span(each)] for each in (first, second))
            yield node, "swapped arguments", code[:i] + b + code[j:k] + a + code[m:]


def own_changes(node: Cursor, children: list[Cursor]) -> Iterator[Change]:
    if node.kind in OPERATORS:
        yield from operator_changes(node)
    elif node.kind == CursorKind.CALL_EXPR:
        yield from call_changes(node)
        if node.spelling in RANK_NAMES and kind_of(node) == TypeKind.INT:
            yield node, "swapped ranks", f"mutants::swapped({text(node)})"
    elif node.kind == CursorKind.INIT_LIST_EXPR:
        for child in children:
            yield from value_changes(child)
    elif node.kind in (CursorKind.VAR_DECL, CursorKind.RETURN_STMT) and children:
        if "&" not in node.type.spelling and span(children[-1])[1] == span(node)[1]:
            yield from value_changes(children[-1])
    elif node.kind in BRANCHES and kind_of(children[0]) == TypeKind.BOOL:
        outcomes = ["false", "true"] if children[0].kind.is_expression() else []
        yield from ((children[0], "wrong condition", outcome) for outcome in outcomes)
    statements = children[-1:] if node.kind in LOOPS else []
    if node.kind in (CursorKind.COMPOUND_STMT, CursorKind.IF_STMT):
        statements = children
    for statement in statements:
        if statement.kind.is_expression() and after(statement) == ";" and is_work(statement):
            yield statement, "dropped statement", ""


def after(node: Cursor) -> str:
    return source_of(str(node.extent.start.file))[span(node)[1]]


def is_work(node: Cursor) -> bool:
    """Whether it takes part in computing the result of a valid case, at run time."""
    if node.kind == CursorKind.IF_STMT:
        return not is_throw(list(node.get_children())[-1])
    if node.kind in (CursorKind.CALL_EXPR, CursorKind.UNEXPOSED_EXPR):
        return not is_check(written(node).spelling) and not is_throw(node)
    if node.kind == CursorKind.VAR_DECL:
        return not re.match(r"(static )?constexpr\b", text(node))
    return node.kind not in (
        CursorKind.CXX_THROW_EXPR,
        CursorKind.PARM_DECL,
        CursorKind.STATIC_ASSERT,
        CursorKind.TYPE_ALIAS_DECL,
    )


def changes(node: Cursor) -> Iterator[Change]:
    if not is_work(node):
        return
    children = list(node.get_children())
    if node.kind == CursorKind.CASE_STMT or text(node).startswith("if constexpr"):
        children = children[1:]
    else:
        yield from own_changes(node, children)
    for child in children:
        yield from changes(child)


def mutants_of(function: Cursor) -> list[Mutant]:
    if re.match(r"(static |inline )*constexpr\b", text(function)):
        return []
    file, (start, stop) = str(function.location.file), span(function)
    found = {
        Mutant(file, *span(node), rule, changed): None
        for node, rule, changed in changes(function)
        if str(node.extent.start.file) == file and start <= span(node)[0] < stop
    }
    return list(found)


def rewrite(source: str, numbered: Sequence[tuple[int, Mutant]]) -> str:
    """`source` with each mutant behind its number. Lines keep their numbers."""
    edits = []
    for number, mutant in numbered:
        changed = " ".join(re.sub(r"//.*", "", mutant.changed).split())
        opening = f"(mutants::on({number}) ? " + (
            f"({changed}) : (" if changed else "void() : void("
        )
        # Where several open at one place, the longest goes first, and a statement before its value.
        edits.append((mutant.start, 1, -mutant.stop, bool(changed), opening))
        edits.append((mutant.stop, 0, 0, False, "))"))
    for at, *_, inserted in sorted(edits, reverse=True):
        source = source[:at] + inserted + source[at:]
    return '#include "tests/mutants/hooks.h"\n#line 1\n' + source
