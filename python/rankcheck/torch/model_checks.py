"""Ready-made checks of a module and the function that shards it.

They share these arguments:
    module: An `nn.Module`, which is copied and left as it is; or a function that makes one from a
        size, which is then tried with each of `sizes`.
    shard: Called as `shard(module, mesh)` on every rank. It shards the module in place, or returns
        the one to use.
    dims: The names of the mesh dims.
    meshes: Mesh sizes such as (2, 4), and world sizes, which stand for every mesh of that size.

They try the smallest mesh and size first, so each finding shows the first that has it.
"""

import copy
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypedDict, Unpack

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor

from rankcheck import _core
from rankcheck.reporting import session
from rankcheck.torch import observers, trials
from rankcheck.torch.checking import Checked, MeshLike, finish, mesh_sizes, report_of
from rankcheck.torch.meshes import Meshes, Sizes
from rankcheck.torch.observers import Observer, Publisher, Sharder
from rankcheck.torch.results import values_of
from rankcheck.torch.running import place_of, qualified_name
from rankcheck.torch.trials import Code
from rankcheck.torch.world import DEFAULT_TIMEOUT_SECONDS, ProfileLike

ModuleLike = nn.Module | Callable[[int], nn.Module]
MakeOptimizer = Callable[[list[nn.Parameter]], Any]
Settings = dict[str, int | Sequence[int]]


class Options(TypedDict, total=False):
    meshes: Iterable[MeshLike]
    dims: Sequence[str]
    sizes: Iterable[int]
    profile: ProfileLike
    seed: int | None
    name: str | None
    timeout: float | None


def _factorisations(size: int, ndim: int) -> Iterator[Sizes]:
    if ndim == 1:
        yield (size,)
        return
    for first in range(1, size + 1):
        if size % first == 0:
            yield from ((first, *rest) for rest in _factorisations(size // first, ndim - 1))


class _Sweep:
    """One check's way through its meshes and modules."""

    def __init__(
        self,
        module: ModuleLike,
        subject: Callable[..., Any],
        *,
        meshes: Iterable[MeshLike] = range(1, 9),
        dims: Sequence[str] = ("dp",),
        sizes: Iterable[int] | None = None,
        profile: ProfileLike = "nccl",
        seed: int | None = None,
        name: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._started = time.monotonic()
        self.dims = (dims,) if isinstance(dims, str) else tuple(dims)
        if not self.dims:
            raise _core.BadInput("dims: needs a name for each mesh dim")
        self.sizes = mesh_sizes(
            each
            for mesh in mesh_sizes(meshes)
            for each in (_factorisations(mesh[0], len(self.dims)) if len(mesh) == 1 else [mesh])
        )
        if wrong := next((mesh for mesh in self.sizes if len(mesh) != len(self.dims)), None):
            raise _core.BadInput(f"dims: {self.dims} does not name each dim of mesh {wrong}")
        self.profile, self._place = profile, place_of(subject)
        self.meshes = Meshes(session.seed_or_default(seed), self.dims, timeout)
        self.modules = list(self._make_modules(module, sizes))
        self.search = _core.Search(
            name or qualified_name(subject), self.meshes.seed, _core.Profile(profile), 0
        )
        self.codes: list[Code] = []

    def _make_modules(
        self, module: ModuleLike, sizes: Iterable[int] | None
    ) -> Iterator[tuple[nn.Module, Settings]]:
        if isinstance(module, nn.Module):
            if sizes is not None:
                raise _core.BadInput("sizes: needs a function that makes the module from a size")
            yield module, {}
            return
        chosen = sorted(set(range(1, 9) if sizes is None else sizes))
        if not chosen:
            raise _core.BadInput("sizes: is empty")
        for size in chosen:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.meshes.seed)
                made = module(size)
            yield made, {"size": size}

    def __iter__(self) -> Iterator[tuple[Sizes, nn.Module, Settings]]:
        for mesh in self.sizes:
            yield from ((mesh, module, settings) for module, settings in self.modules)
            self.meshes.close()

    def compare(
        self,
        observe: Callable[..., Any],
        mesh: Sizes,
        settings: Settings,
        exact_site: str = "",
        **arguments: Any,
    ) -> None:
        def observer(trial: _core.Trial) -> Observer:
            given = dict(arguments)
            if trial.precision:
                dtype = getattr(torch, trial.precision)
                given["module"] = copy.deepcopy(given["module"]).to(dtype)
                given = observers.mapped(
                    given, torch.Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x
                )
            return functools.partial(observe, **given)

        self.codes.append(code := Code(self.meshes, observer, exact_site=exact_site))
        if not self.search.try_case(code, mesh, settings).cases and not settings.get("size"):
            raise _core.BadInput(f"the unsharded run fails: {code.error}") from code.error

    def finish(self) -> Checked:
        __tracebackhide__ = True
        report = report_of(self.search, self.codes, self._place)
        report.seconds = time.monotonic() - self._started
        return finish(report, self.search.dropped)


def _data_dims(sweep: _Sweep, shard: Sharder, given: Sequence[str] | None) -> list[int]:
    def is_data_parallel(mesh: DeviceMesh) -> bool:
        parts = observers.sharded_copy(sweep.modules[0][0], shard, mesh).modules()
        return any(isinstance(p, FSDPModule | nn.parallel.DistributedDataParallel) for p in parts)

    if given is None and len(sweep.dims) == 1:
        probes = (sweep.meshes.call(mesh, is_data_parallel, "ideal") for mesh in sweep.sizes)
        return [0] if next((p.results[0] for p in probes if p.results), False) else []
    if given is None:
        given = [name for name in sweep.dims if name.startswith("dp")]
    names = [given] if isinstance(given, str) else given
    if unknown := set(names) - set(sweep.dims):
        raise _core.BadInput(f"data_dims: {min(unknown)!r} is not among the dims {sweep.dims}")
    return [dim for dim, name in enumerate(sweep.dims) if name in names]


def check_module(
    module: ModuleLike,
    shard: Sharder,
    *inputs: Any,
    grad: bool = True,
    data_dims: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Checked:
    """Compares parameters, the outputs for `inputs` and gradients with the unsharded module's.

    Along `data_dims` each rank gets a batch of its own, and gradients must be their mean. By
    default those are a single dim under FSDP or DDP, or of several the ones named `dp...`.
    """
    __tracebackhide__ = True
    sweep = _Sweep(module, shard, **options)
    with trials.searching(sweep.meshes):
        dims = _data_dims(sweep, shard, data_dims)
        for mesh, made, settings in sweep:
            sweep.compare(
                observers.observe_module,
                mesh,
                settings,
                exact_site="parameter",
                module=made,
                shard=shard,
                inputs=inputs,
                data_sizes={dim: mesh[dim] for dim in dims},
                grad=grad,
            )
    return sweep.finish()


def check_optimizer(
    module: ModuleLike,
    shard: Sharder,
    make_optimizer: MakeOptimizer,
    *,
    reference: MakeOptimizer | None = None,
    steps: int = 2,
    **options: Unpack[Options],
) -> Checked:
    """Compares the parameters after some steps on the same gradients with the unsharded ones.

    `make_optimizer` takes the list of parameters. `reference` stands in for it on the unsharded
    ones, if it works only on DTensors.
    """
    __tracebackhide__ = True
    if steps < 1:
        raise _core.BadInput(f"steps: {steps} is not a positive number")
    sweep = _Sweep(module, make_optimizer, **options)
    with trials.searching(sweep.meshes):
        for mesh, made, settings in sweep:
            sweep.compare(
                observers.observe_optimizer,
                mesh,
                settings,
                module=made,
                shard=shard,
                make_optimizer=make_optimizer,
                make_reference=reference or make_optimizer,
                steps=steps,
            )
    return sweep.finish()


def check_checkpoint(
    module: ModuleLike,
    shard: Sharder,
    load_shard: Sharder | None = None,
    **options: Unpack[Options],
) -> Checked:
    """Saves a distributed checkpoint under `shard`, and loads it under `load_shard` or `shard`.

    What is saved on one mesh is loaded on that mesh and on its two neighbours in `meshes`.
    """
    __tracebackhide__ = True
    sweep = _Sweep(module, shard, **options)
    with trials.searching(sweep.meshes):
        for mesh, made, settings in sweep:
            before = sweep.sizes[max(sweep.sizes.index(mesh) - 1, 0)]
            for pair in dict.fromkeys([(mesh, mesh), (before, mesh), (mesh, before)]):
                sweep.compare(
                    observers.observe_checkpoint,
                    mesh,
                    settings | {"saved on": pair[0], "loaded on": pair[1]},
                    exact_site="loaded",
                    module=made,
                    shards=(shard, load_shard or shard),
                    sizes=pair,
                )
    return sweep.finish()


def _plan_placements(tensor: DTensor, mesh: DeviceMesh) -> str:
    """The judge of a plan needs to know only which ranks are replicas."""
    return ",".join(
        "R" if dim is None else f"S({dim})" for dim in observers.split_dims(tensor, mesh)
    )


def check_transfer_plan(
    module: ModuleLike, shard: Sharder, publish: Publisher, **options: Unpack[Options]
) -> Checked:
    """Checks that the pieces which ranks publish cover each parameter once, and rightly.

    `publish(parameter)` gives triples `(global offset, local offset, length)`, which count the
    elements of the flattened parameter and of the rank's flattened shard.
    """
    __tracebackhide__ = True
    sweep = _Sweep(module, publish, **options)

    def on_rank(mesh: DeviceMesh, module: nn.Module) -> dict[str, Any]:
        return {
            name: (_plan_placements(tensor, mesh), (values_of(tensor.to_local()), pieces))
            for name, (tensor, pieces) in observers.plans_of(mesh, module, shard, publish).items()
        }

    with trials.searching(sweep.meshes):
        for mesh, made, _ in sweep:
            made = observers.with_values(made, 0)
            observe = functools.partial(
                observers.observe_transfer, module=made, shard=shard, publish=publish
            )
            code = Code(sweep.meshes, lambda _trial, observe=observe: observe)  # type: ignore[misc]
            outcome = sweep.meshes.call(
                mesh, functools.partial(on_rank, module=made), sweep.profile
            )
            if outcome.finding is not None:
                sweep.codes.append(code)
                sweep.search.add_stopped_plan(mesh, outcome.finding)
            for name, (placements, _) in outcome.results[0].items() if outcome.results else ():
                sweep.codes.append(code)
                whole = values_of(made.get_parameter(name))
                ranks = [plans[name][1] for plans in outcome.results]
                sweep.search.add_plan(mesh, name, whole, placements, ranks)
    return sweep.finish()
