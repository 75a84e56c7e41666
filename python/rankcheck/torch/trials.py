"""Runs an observer for the C++ judge: whole, or on simulated ranks."""

import contextlib
import functools
import logging
import math
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh

from rankcheck import _core
from rankcheck.reporting import Finding, conclude, session
from rankcheck.torch import internals, location, standalone
from rankcheck.torch.bundling import Bundle
from rankcheck.torch.meshes import Meshes, headline
from rankcheck.torch.observers import Observer, Results
from rankcheck.torch.results import result_of
from rankcheck.torch.world import Outcome

ENDLESS_SECONDS = 10.0
"""How long the script of an endless call waits for it, if the check itself had no timeout."""


@contextlib.contextmanager
def _computing_in(precision: str | None) -> Iterator[None]:
    if precision is None:
        yield
        return
    default = torch.get_default_dtype()
    torch.set_default_dtype(getattr(torch, precision))
    try:
        with internals.single_precision(getattr(torch, precision)):
            yield
    finally:
        torch.set_default_dtype(default)


def _observed(
    observe: Observer, trial: _core.Trial, mesh: DeviceMesh | None, limit: float = math.inf
) -> list[_core.Result]:
    with torch.enable_grad(), _computing_in(trial.precision):
        results = observe(mesh)
    if any(torch.is_tensor(value) and value.numel() > limit for value in results.values()):
        raise ValueError("its result is too large")
    with torch.no_grad():
        return [result_of(name, value, mesh) for name, value in results.items()]


@dataclass(eq=False)
class Code:
    """What `_core.Search` calls."""

    meshes: Meshes
    observer: Callable[[_core.Trial], Observer]
    unspecified: str = ""
    """Why its values cannot be compared, if that is known beforehand."""
    max_elements: float = math.inf
    """Inputs that give a larger result count as rejected."""
    guard: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    """Surrounds the plain call, and may make it reject its inputs."""
    exact_site: str = ""
    """The results that are only moved, and so cannot be rounded."""
    error: Exception | None = None
    """What the plain call last raised."""

    def plain(self, trial: _core.Trial) -> tuple[list[_core.Result], str] | str:
        before = torch.get_rng_state()
        try:
            with self.guard():
                results = _observed(self.observer(trial), trial, None, self.max_elements)
            drew = not torch.equal(before, torch.get_rng_state())
        except Exception as error:
            self.error = error
            return headline(error)
        finally:
            torch.set_rng_state(before)
        return results, "it draws random numbers" if drew else self.unspecified

    def sharded(self, trial: _core.Trial) -> Outcome[list[_core.Result]]:
        if trial.precision is None:
            self.meshes.history.setdefault(self._layout(trial), (self, trial))
        return self._on(self.meshes, trial)

    def afresh(self, trial: _core.Trial) -> Outcome[list[_core.Result]]:
        return self._on(self.meshes.afresh(self._layout(trial)), trial)

    def places(self, trial: _core.Trial) -> set[str]:
        """Where code other than PyTorch's computes on the ranks. Casts do not count."""
        observe, found = self.observer(trial), set()

        def note(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            if op is not internals.CAST:
                found.add(location.instruction_outside_torch())
            return op(*args, **kwargs)

        def noting(mesh: DeviceMesh | None) -> Results:
            with internals.Intercepting(note):
                return observe(mesh)

        self.meshes.call(trial.mesh, lambda mesh: _observed(noting, trial, mesh), trial.profile)
        return found

    def _on(self, meshes: Meshes, trial: _core.Trial) -> Outcome[list[_core.Result]]:
        observe = self.observer(trial)
        return meshes.call(trial.mesh, lambda mesh: _observed(observe, trial, mesh), trial.profile)

    def _layout(self, trial: _core.Trial) -> tuple[Any, ...]:
        """Trials that share it share their plans, or have other dtypes."""
        inputs = [(tensor.shape, trial.placements(i)) for i, tensor in enumerate(trial.whole)]
        return self, str([trial.mesh, trial.backward, inputs])

    def _after(self, earlier: Sequence[tuple["Code", _core.Trial]]) -> "Code":
        def observer(trial: _core.Trial) -> Observer:
            calls = [code.observer(call.in_precision_of(trial)) for code, call in earlier]
            return functools.partial(standalone.after, calls, self.observer(trial))

        return replace(self, observer=observer)

    def _with_history(self, trial: _core.Trial, kind: str) -> "Code":
        """The code after those earlier calls that make it fail."""

        def suffices(calls: Sequence[tuple[Code, _core.Trial]]) -> bool:
            return _core.kind_afresh(self._after(calls), trial) == kind

        keys = list(self.meshes.history)
        before = [self.meshes.history[key] for key in keys[: keys.index(self._layout(trial))]]
        earlier = [(code, call) for code, call in before if call.mesh == trial.mesh]
        shapes = [tensor.shape for tensor in trial.whole]
        alike = [each for each in earlier if any(t.shape in shapes for t in each[1].whole)]
        earlier = alike if suffices(alike) else earlier
        while middle := len(earlier) // 2:
            half = next(filter(suffices, (earlier[middle:], earlier[:middle])), None)
            if half is None:
                break
            earlier = half
        return self._after(earlier)

    def script(self, trial: _core.Trial, finding: Finding) -> str:
        """A program for torchrun that shows the finding on Gloo."""
        values = [float(finding[key]["value"]) for key in ("expected", "actual") if key in finding]
        # Half of the difference that was found, so that rounding does not pass for the fault.
        gap = abs(values[0] - values[1]) / 2 if values else 0.0
        site = finding["site"].partition(":")[0]
        settings: dict[str, Any] = {
            "sizes": tuple(trial.mesh),
            "dim_names": self.meshes.dim_names,
            "site": site,
            "gap": gap if math.isfinite(gap) else sys.float_info.max,
        }
        if site == "timeout":
            settings["seconds"] = self.meshes.timeout or ENDLESS_SECONDS
        code = self._with_history(trial, finding["kind"]) if needs_cache(finding) else self
        about = [finding["id"], finding["message"], ""]
        about.append(f"Run: torchrun --standalone --nproc-per-node {math.prod(trial.mesh)} FILE")
        head = "".join(f"# {ascii(line)[1:-1]}".rstrip() + "\n" for line in about)
        bundle = Bundle()
        try:
            call = bundle.call(standalone.show, (code.observer(trial),), settings)
        except Exception as error:
            reason = f"The code under test cannot be written into a script. {headline(error)}"
            return f"{head}raise SystemExit({reason!r})\n"
        return f"{head}{bundle.source()}\n\n\n{call}\n"


def needs_cache(finding: Finding) -> bool:
    """Whether it shows only after another call, whose plan DTensor has kept."""
    return "cache" in finding["site"].partition(":")[2].split("+")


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


@contextlib.contextmanager
def searching(meshes: Meshes) -> Iterator[None]:
    """Odd inputs make PyTorch warn and log, which is no news and may be set to raise."""
    with contextlib.closing(meshes), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        level = logging.root.manager.disable
        logging.disable(max(level, logging.ERROR))
        try:
            yield
        finally:
            logging.disable(level)


def report_of(search: _core.Search, codes: Sequence[Code], place: tuple[str, int]) -> _core.Report:
    """`codes` has the code of each call that was made to `search`."""
    return search.report(
        place[0],
        shlex.join(session.command()),
        lambda source, trial, found: codes[source].script(trial, found),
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
