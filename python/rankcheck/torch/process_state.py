"""What a real rank has to itself because it is a process, and a thread does not.

Only one rank runs at a time, so all of it is simply exchanged whenever the turn passes.
"""

import builtins
import importlib._bootstrap
import os
import random
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from rankcheck.torch import internals, location

_SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (
        lambda: (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        ),
        lambda mode: torch.use_deterministic_algorithms(mode[0], warn_only=mode[1]),
    ),
    (
        lambda: (torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()),
        lambda mode: torch.set_anomaly_enabled(*mode),
    ),
    (os.getcwd, os.chdir),
]

# The encoded table behind os.environ, which is some fifty times faster to copy and compare.
_environment: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


def _set_environment(wanted: dict[bytes, bytes]) -> None:
    for name, _ in wanted.items() ^ _environment.items():
        if name in wanted:
            os.environb[name] = wanted[name]
        else:
            del os.environb[name]


def _generators() -> list[tuple[Callable[[], Any], Callable[[Any], Any], Callable[[int], Any]]]:
    """How to read, restore and seed each global random generator."""
    generator = torch.default_generator
    found: list[Any] = [
        (generator.get_state, generator.set_state, generator.manual_seed),
        (random.getstate, random.setstate, random.seed),
    ]
    if "numpy" in sys.modules:
        legacy = sys.modules["numpy"].random
        found.append((legacy.get_state, legacy.set_state, lambda seed: legacy.seed(seed % 2**32)))
    return found


_GENERATORS = _generators()


def _variables_of_call() -> internals.Variables:
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "excepthook")}
    return [
        *internals.variables_of_call(),
        (vars(sys), streams | {"argv": list(sys.argv), "path": list(sys.path)}),
        (vars(builtins), {"print": print}),
        # Otherwise a rank that waits during an import blocks the next one that imports the same.
        (vars(importlib._bootstrap), {"_module_locks": {}}),
    ]


class ProcessState:
    """The host's state. `save` takes it from the process, and `load` puts it back."""

    def __init__(self) -> None:
        self._world_variables = internals.variables_of_world()
        self._variables = self._world_variables + _variables_of_call()
        self._settings: list[Any] = []
        self._generator_states: list[Any] = []
        self._environment: dict[bytes, bytes] = {}

    def save(self) -> None:
        for namespace, values in self._variables:
            for name in values:
                values[name] = namespace[name]
        self._settings = [get() for get, _ in _SETTINGS]
        self._generator_states = [get() for get, _, _ in _GENERATORS]
        self._environment = _environment.copy()

    def load(self) -> None:
        for namespace, values in self._variables:
            namespace.update(values)
        for (get, put), value in zip(_SETTINGS, self._settings, strict=True):
            if get() != value:
                put(value)
        for (_, put, _), state in zip(_GENERATORS, self._generator_states, strict=False):
            put(state)
        _set_environment(self._environment)


class RankState(ProcessState):
    """A rank's state. Its groups and its own modules last; the rest starts anew with each call."""

    def __init__(self) -> None:
        super().__init__()
        self._seed: int | None = None
        self._modules: dict[str, ModuleType] = {}
        self._hidden: dict[str, ModuleType] = {}
        self._newest_module = ""

    def start(self, seed: int, environment: Mapping[str, str]) -> None:
        """For the host: the rank inherits from it, as a child process would."""
        self._seed = seed
        self._variables = self._world_variables + _variables_of_call()
        self._settings = [get() for get, _ in _SETTINGS]
        self._generator_states = []
        encoded = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        self._environment = _environment | encoded

    def save(self) -> None:
        super().save()
        self._withdraw_modules()

    def load(self) -> None:
        super().load()
        if self._seed is not None:
            for _, _, seed in _GENERATORS:
                seed(self._seed)
            self._seed = None
        self._newest_module = next(reversed(sys.modules))
        self._hidden = {name: sys.modules[name] for name in self._modules if name in sys.modules}
        sys.modules.update(self._modules)

    def own_module(self, name: str, module: ModuleType) -> None:
        """For the rank: lets `module` stand in for one that the host has, such as `__main__`."""
        self._hidden.setdefault(name, sys.modules[name])
        self._modules[name] = sys.modules[name] = module

    def _withdraw_modules(self) -> None:
        """Takes the user's modules that the rank has imported out of the others' sight."""
        imported = []
        for name in reversed(sys.modules):
            if name == self._newest_module:
                break
            imported.append(name)
        for name in sorted(imported):
            parent = name.rpartition(".")[0]
            if name in self._modules or (
                (not parent or parent in self._modules) and _is_users(sys.modules[name])
            ):
                self._modules[name] = sys.modules[name]
        for name in self._modules:
            sys.modules.pop(name, None)
        sys.modules.update(self._hidden)


def _is_users(module: object) -> bool:
    """Whether it is Python source, or a namespace package, outside of all installed packages."""
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
    if spec is None:
        return False
    if spec.origin is None:
        places = list(spec.submodule_search_locations or ())
    else:
        places = [spec.origin] if spec.origin.endswith(".py") else []
    return bool(places) and all(location.owner(p) is location.Owner.USER for p in places)
