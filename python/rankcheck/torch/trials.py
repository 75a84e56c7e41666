"""Runs an observer for the C++ judge: whole, or on simulated ranks."""

import contextlib
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh

from rankcheck import _core
from rankcheck.torch import internals, location
from rankcheck.torch.meshes import Meshes, headline
from rankcheck.torch.observers import Observer, Results
from rankcheck.torch.results import result_of
from rankcheck.torch.world import Outcome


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
            self.meshes.history.setdefault(self.layout(trial), (self, trial))
        return self._on(self.meshes, trial)

    def afresh(self, trial: _core.Trial) -> Outcome[list[_core.Result]]:
        return self._on(self.meshes.afresh(self.layout(trial)), trial)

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

    def layout(self, trial: _core.Trial) -> tuple[Any, ...]:
        """Trials that share it share their plans, or have other dtypes."""
        inputs = [(tensor.shape, trial.placements(i)) for i, tensor in enumerate(trial.whole)]
        return self, str([trial.mesh, trial.backward, inputs])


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
