"""Gives each rank its own copy of the user's modules, whose globals often depend on the rank."""

import sys
from types import ModuleType

from rankcheck.torch import location


class OwnModules:
    """The user's modules that one rank was first to import. Only it finds them in `sys.modules`."""

    def __init__(self) -> None:
        self.requested: list[str] = []
        """What the rank has set out to import during its turn, each package before its modules."""
        self._own: dict[str, ModuleType] = {}
        self._hidden: dict[str, ModuleType] = {}

    def stand_in(self, name: str, module: ModuleType) -> None:
        """For the rank: lets `module` replace one that the host has, such as `__main__`."""
        self._hidden.setdefault(name, sys.modules[name])
        self._own[name] = sys.modules[name] = module

    def install(self) -> None:
        if self._own:
            self._hidden = {name: sys.modules[name] for name in self._own if name in sys.modules}
            sys.modules.update(self._own)

    def withdraw(self) -> None:
        if not self._own and not self.requested:
            return
        for name in self.requested:
            # A module of a shared package is shared too, since it is an attribute of that package.
            package = name.rpartition(".")[0]
            if (not package or package in self._own) and _is_users(sys.modules.get(name)):
                self._own[name] = sys.modules[name]
        self.requested.clear()
        self._own = {name: sys.modules.pop(name) for name in self._own if name in sys.modules}
        sys.modules.update(self._hidden)


def _is_users(module: ModuleType | None) -> bool:
    """Whether it is Python source, or a namespace package, outside of all installed packages."""
    spec = getattr(module, "__spec__", None)
    if spec is None:
        return False
    if spec.origin is None:
        places = list(spec.submodule_search_locations or ())
    else:
        places = [spec.origin] if spec.origin.endswith(".py") else []
    return bool(places) and all(location.owner(place) is location.Owner.USER for place in places)
