"""Device meshes on simulated ranks, for code that is called many times."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

from rankcheck import _core
from rankcheck.torch import internals
from rankcheck.torch.scheduler import Watch
from rankcheck.torch.world import DEFAULT_TIMEOUT_SECONDS, Outcome, ProfileLike, World

Sizes = tuple[int, ...]


def headline(error: BaseException) -> str:
    first = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first[:300]}".encode(errors="backslashreplace").decode()


class Meshes:
    """Worlds and their meshes, kept because DTensor's caches make a second call much faster."""

    def __init__(
        self,
        seed: int,
        dim_names: tuple[str, ...] | None = None,
        timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
        watching: Callable[[], Watch | None] = lambda: None,
        refusal: Callable[[Exception], str | None] = lambda _: None,
    ) -> None:
        """`watching` gives the watch of each call.

        `refusal` gives the site of an error that makes a case skipped. Any other is a crash.
        """
        self._refusal = refusal
        self.seed, self.dim_names, self.timeout, self._watching = seed, dim_names, timeout, watching
        self.history: dict[Hashable, tuple[Any, _core.Trial]] = {}
        """The first trial of each layout that has run here, with its code."""
        self._worlds: dict[int, tuple[World, dict[Sizes, list[DeviceMesh]]]] = {}
        self._spare: Meshes | None = None
        self._layout: Hashable = None
        self._must_forget: set[int] = set()

    def close(self) -> None:
        while self._worlds:
            self._worlds.popitem()[1][0].close()
        if self._spare is not None:
            self._spare.close()
        self.history, self._spare = {}, None

    def afresh(self, layout: Hashable = None) -> "Meshes":
        """Other ranks, whose caches hold no plans but those for `layout`, if one is given."""
        if self._spare is None:
            self._spare = Meshes(
                self.seed, self.dim_names, self.timeout, self._watching, self._refusal
            )
        spare = self._spare
        if layout is None or layout != spare._layout:
            spare._layout, spare._must_forget = layout, set(spare._worlds)
        return spare

    def call(
        self, sizes: Sequence[int], fn: Callable[[DeviceMesh], Any], profile: ProfileLike
    ) -> Outcome[Any]:
        """Runs `fn` on every rank."""
        sizes, size = tuple(sizes), math.prod(sizes)
        watch, forgets = self._watching(), size in self._must_forget
        self._must_forget.discard(size)
        if size not in self._worlds or self._worlds[size][0].closed:
            self._worlds[size] = World(size), {}
        world, meshes = self._worlds[size]
        if sizes not in meshes:
            made = world.call(
                lambda *_: init_device_mesh("cpu", sizes, mesh_dim_names=self.dim_names)
            )
            if made.finding is not None:
                raise _core.CannotRun(f"there is no mesh {sizes}: {made.finding['message']}")
            meshes[sizes] = made.results

        def on_rank(rank: int, _size: int) -> Any:
            if forgets:
                internals.forget_plans()
            try:
                return fn(meshes[sizes][rank])
            except Exception as error:
                if site := self._refusal(error):
                    raise _core.Unsupported(f"{site}: {headline(error)}") from error
                raise

        return world.call(
            on_rank, profile=profile, seed=self.seed, timeout=self.timeout, watch=watch
        )
