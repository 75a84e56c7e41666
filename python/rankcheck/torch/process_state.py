"""What a real rank has to itself because it is a process, and a thread does not.

Only one rank runs at a time, so all of it is simply exchanged whenever the turn passes.
"""

import builtins
import contextlib
import importlib._bootstrap
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import torch

from rankcheck.torch import c10d_internals, internals
from rankcheck.torch.generators import Generators
from rankcheck.torch.own_modules import OwnModules


def _folder() -> str | None:
    with contextlib.suppress(FileNotFoundError):
        return os.getcwd()
    return None


def _change_folder(folder: str | None) -> None:
    """A rank may well be in a temporary folder that is gone."""
    with contextlib.suppress(FileNotFoundError):
        os.chdir(folder or "")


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
    (_folder, _change_folder),
]

# Scripts set these alike on all ranks, so it is enough to put them back after a call.
_FLAGS: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    *(
        (partial(getattr, backend, name), partial(setattr, backend, name))
        for backend, name in [
            (torch.backends.cudnn, "benchmark"),
            (torch.backends.cudnn, "deterministic"),
            (torch.backends.cudnn, "allow_tf32"),
            (torch.backends.mkldnn, "enabled"),
        ]
    ),
]


@contextlib.contextmanager
def flags_restored() -> Iterator[None]:
    def read(get: Callable[[], Any]) -> Any:
        # PyTorch refuses to tell a precision that was set through both its old and its new API.
        with contextlib.suppress(RuntimeError):
            return get()

    before = [read(get) for get, _ in _FLAGS]
    try:
        yield
    finally:
        for (get, put), value in zip(_FLAGS, before, strict=True):
            if value is not None and read(get) != value:
                put(value)


# The encoded table behind os.environ, which is some fifty times faster to copy and compare.
_environment: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


def _set_environment(wanted: dict[bytes, bytes]) -> None:
    for name, _ in wanted.items() ^ _environment.items():
        if name not in wanted:
            del os.environb[name]
        elif _environment.get(name) != wanted[name]:
            os.putenv(name, wanted[name])
            _environment[name] = wanted[name]


# What warnings.catch_warnings replaces.
_CAUGHT_WARNINGS = ("filters", "showwarning", "_showwarnmsg_impl")


def _variables_of_call() -> internals.Variables:
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "excepthook")}
    return [
        *internals.variables_of_call(),
        (vars(sys), streams | {"argv": list(sys.argv), "path": list(sys.path)}),
        (vars(builtins), {"print": print}),
        (vars(warnings), {name: vars(warnings)[name] for name in _CAUGHT_WARNINGS}),
        # Otherwise a rank that waits during an import blocks the next one that imports the same.
        (vars(importlib._bootstrap), {"_module_locks": {}}),
    ]


class ProcessState:
    """The host's state. `save` takes it from the process, and `load` puts it back."""

    _settings_in_force: ClassVar[list[Any]] = []
    """As the last `save` found them, which always comes just before a `load`."""

    def __init__(self) -> None:
        self._world_variables = c10d_internals.variables_of_world()
        self._variables = self._world_variables + _variables_of_call()
        self._settings: list[Any] = []
        self._environment: dict[bytes, bytes] = {}
        self._generators = Generators()
        self._seed: int | None = None

    def save(self) -> None:
        for namespace, values in self._variables:
            for name in values:
                values[name] = namespace[name]
        self._settings = ProcessState._settings_in_force = [get() for get, _ in _SETTINGS]
        if self._environment != _environment:
            self._environment = _environment.copy()
        self._generators.save()

    def load(self) -> None:
        for namespace, values in self._variables:
            namespace.update(values)
        if self._settings != self._settings_in_force:
            for (get, put), value in zip(_SETTINGS, self._settings, strict=True):
                if get() != value:
                    put(value)
        _set_environment(self._environment)
        if self._seed is None:
            self._generators.load()
        else:
            self._generators.seed(self._seed)
            self._seed = None


class RankState(ProcessState):
    """A rank's state. Its groups and its own modules last; the rest starts anew with each call."""

    def __init__(self) -> None:
        super().__init__()
        self.modules = OwnModules()

    def start(self, seed: int, environment: Mapping[str, str]) -> None:
        """For the host: the rank inherits from it, as a child process would."""
        self._seed = seed
        self._variables = self._world_variables + _variables_of_call()
        self._settings = [get() for get, _ in _SETTINGS]
        encoded = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        self._environment = _environment | encoded

    def save(self) -> None:
        super().save()
        self.modules.withdraw()

    def load(self) -> None:
        super().load()
        self.modules.install()
