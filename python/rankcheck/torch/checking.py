"""`check`, a function on DTensors against the same on plain tensors, and how every check ends."""

import math
import operator
import shlex
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rankcheck import _core
from rankcheck.arguments import require_world_size
from rankcheck.reporting import Finding, conclude, session
from rankcheck.torch import internals, location
from rankcheck.torch.calls import Call
from rankcheck.torch.meshes import Meshes, Sizes
from rankcheck.torch.reproducing import script_of
from rankcheck.torch.running import place_of, qualified_name
from rankcheck.torch.trials import Code, searching
from rankcheck.torch.world import DEFAULT_TIMEOUT_SECONDS, ProfileLike

MeshLike = int | Sequence[int]

DEFAULT_MESHES: list[MeshLike] = [2, 3, 4, 5, (2, 2), (2, 3), (3, 2)]
SHRINK_RUNS = 200
MIXING = "plain_operand"
"""The site of the refusal of an op to which the code itself gives a plain tensor and a DTensor."""


def mesh_sizes(meshes: Iterable[MeshLike]) -> list[Sizes]:
    """Each mesh once, the smallest first."""
    found = {
        tuple(map(operator.index, mesh if isinstance(mesh, Iterable) else [mesh]))
        for mesh in meshes
    }
    if not found or not all(sizes and min(sizes) > 0 for sizes in found):
        raise _core.BadInput("meshes: needs world sizes such as 3, or mesh sizes such as (2, 4)")
    return sorted(found, key=lambda sizes: (require_world_size(math.prod(sizes)), sizes))


@dataclass(frozen=True)
class Checked:
    """What a check that found nothing has covered."""

    compared: int
    """The cases that passed."""
    skipped: int
    """Those that DTensor declined, or whose values cannot be compared."""
    dropped: int
    """The variations that the plain call rejects."""
    notes: list[Finding]


def report_of(search: _core.Search, codes: Sequence[Code], place: tuple[str, int]) -> _core.Report:
    """`codes` has the code of each call that was made to `search`."""
    return search.report(
        place[0],
        shlex.join(session.command()),
        lambda source, trial, found: script_of(codes[source], trial, found),
        line=place[1],
    )


def finish(report: _core.Report, dropped: int) -> Checked:
    """Raises unless something was compared and nothing was found."""
    __tracebackhide__ = True
    contents = report.to_dict()
    summary, notes = contents["summary"], contents["notes"]
    if summary["passed"] + summary["failed"] == 0:
        reasons = [n["message"] for n in notes if n["kind"] == "refused" and n["site"] != "dropped"]
        report.stop(3, "; ".join(["no case could be compared", *reasons]))
    conclude(report)
    if report.exit_status > 1:
        raise _core.Unsupported(f"{report.to_dict()['stopped']}\n\n{report.text().rstrip()}")
    return Checked(summary["passed"], summary["skipped"], dropped, notes)


def _refusal(error: Exception) -> str | None:
    """The plain call has taken these shapes, so if DTensor does not, `fn` has misstated them."""
    if not internals.is_declined(error) or internals.is_about_shapes(error):
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_torch = location.owner(frame.f_code.co_filename) is location.Owner.TORCH
    return MIXING if internals.is_mixing(error) and not in_torch else "dispatch"


def check(
    fn: Callable[..., Any],
    *examples: Any,
    grad: bool = False,
    seed: int | None = None,
    name: str | None = None,
    profile: ProfileLike = "nccl",
    meshes: Iterable[MeshLike] = DEFAULT_MESHES,
    cases: int = 300,
    timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
) -> Checked:
    """Searches for a way to distribute the arguments of `fn` that changes what it does.

    Args:
        examples: Arguments that `fn` takes. The tensors among them, also in lists and dicts, keep
            their dtypes and get other sizes, values and placements.
        grad: Compare gradients too: of the examples that require them, or else of all floats.
        name: The subject of a finding; by default the qualified name of `fn`.
        profile: The backend whose arithmetic reductions have, in cases without a Partial input.
        meshes: World sizes such as 3, and mesh sizes such as (2, 4).
        cases: About how many to judge.
        timeout: The seconds for which one rank may run while the others cannot.

    Raises:
        rankcheck.Discrepancy: With each distinct finding, shrunk and with a script.
        rankcheck.Unsupported: Nothing could be compared, as when DTensor declines every case.
    """
    __tracebackhide__ = True
    if not callable(fn):
        raise TypeError(f"check needs a function of tensors, not {fn!r}")
    if operator.index(cases) < 1:
        raise _core.BadInput(f"cases: {cases} is not a positive number")
    sizes, seed = mesh_sizes(meshes), session.seed_or_default(seed)
    started = time.monotonic()
    call = Call(fn, examples, {})
    search = _core.Search(name or qualified_name(fn), seed, _core.Profile(profile), SHRINK_RUNS)
    code = Code(Meshes(seed, timeout=timeout, refusal=_refusal), call.observer)
    with searching(code.meshes):
        call.require_forward()
        if grad:
            call.require_backward()
        progress = search.explore(code, call.examples, sizes, cases, grad)
        report = report_of(search, [code], place_of(fn))
    report.seconds = time.monotonic() - started
    if grad and progress.compared and not progress.backward and report.exit_status == 0:
        report.stop(3, "no case with gradients could be compared")
    mixes = any(note["site"] == MIXING for note in report.to_dict()["notes"])
    if mixes and report.exit_status == 0:
        report.stop(3, "in some cases the function mixes plain tensors with DTensors")
    return finish(report, search.dropped)
