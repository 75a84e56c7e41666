"""The uses of the private API of PyTorch's process groups, which a new version can break."""

import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d
from torch.distributed import distributed_c10d
from torch.distributed.checkpoint import _async_thread_executor

from rankcheck.torch.internals import Patch, Variables


def variables_of_world() -> Variables:
    """The globals in which c10d keeps a process's groups, as in a new process."""
    tables = ["_pg_map", "_pg_names", "_pg_group_ranks", "_pg_backend_config"]
    tables += ["_tags_to_pg", "_pg_to_tag"]
    settings = {"_group_count": 0, "_backend": None, "_default_pg_init_method": None}
    return [
        (vars(distributed_c10d), {name: {} for name in tables} | settings),
        (vars(distributed_c10d._world), vars(distributed_c10d._World())),
    ]


def isolate_group_names(isolated: bool) -> None:
    """Gives each thread its own table from names to groups, which functional collectives use."""
    _distributed_c10d._set_thread_isolation_mode(isolated)  # type: ignore[attr-defined]


def named_group_count() -> int:
    """How many groups this process has named; the next name follows from it."""
    return distributed_c10d._world.group_count


def set_named_group_count(count: int) -> None:
    distributed_c10d._world.group_count = count


_BACKEND = "rankcheck"


def register_backend(
    create: Callable[[str, list[int], int, dist.Store], dist.ProcessGroup],
) -> None:
    """`create` takes a group's name, its world ranks, the caller's place in it, and its store."""

    def creator(options: Any, _backend_options: object) -> dist.ProcessGroup:
        ranks = options.global_ranks_in_group or list(range(options.group_size))
        return create(options.group_id, ranks, options.group_rank, options.store)

    dist.Backend.register_backend(_BACKEND, creator, extended_api=True, devices=["cpu"])


def group_patches(join: Callable[[int, int], tuple[dist.Store, int, int]]) -> list[Patch]:
    """Makes every new group a simulated one, which still answers to the backend asked for.

    `join` takes the rank and world size that the caller states, or -1, and gives the world's.
    """

    def simulated(original: Callable[..., Any]) -> Callable[..., Any]:
        def helper(
            size: int,
            rank: int,
            ranks: list[int],
            backend: str,
            store: dist.Store,
            *args: Any,
            **kwargs: Any,
        ) -> Any:
            store = store if ranks else join(rank, size)[0]
            kwargs.update(backend_options=None, device_id=None)
            group, store = original(size, rank, ranks, _BACKEND, store, *args, **kwargs)
            if isinstance(group, dist.ProcessGroup):
                distributed_c10d._world.pg_map[group] = (backend, store)
            return group, store

        return helper

    def without_network(_original: object) -> Callable[..., Any]:
        return lambda _url, rank=-1, world_size=-1, **_options: iter([join(rank, world_size)])

    patches: list[Patch] = [
        (distributed_c10d, "_new_process_group_helper", simulated),
        (distributed_c10d, "rendezvous", without_network),
    ]
    # The flight recorder is one for the process, and takes only groups with a native backend.
    if hasattr(distributed_c10d, recorder := "_maybe_attach_flight_recorder"):
        patches.append((distributed_c10d, recorder, lambda _: lambda *_args, **_kwargs: None))
    return patches


def checkpoint_patches() -> list[Patch]:
    """Makes `async_save` save at once, because only a rank's own thread may communicate."""

    def at_once(_original: object) -> Callable[..., Any]:
        def execute_save(_executor: object, *args: Any, **kwargs: Any) -> Future[Any]:
            future: Future[Any] = Future()
            try:
                future.set_result(_async_thread_executor.save_wrapper(*args, **kwargs))
            except Exception as error:
                future.set_exception(error)
            return future

        return execute_save

    return [(_async_thread_executor._ThreadBasedAsyncCheckpointExecutor, "execute_save", at_once)]


def reducer_patches() -> list[Patch]:
    """DDP under Join keeps only the C++ half of a work, whose `wait` alone would never return."""
    kept: weakref.WeakKeyDictionary[Any, dist.Work] = weakref.WeakKeyDictionary()

    def keeping(original: Callable[..., None]) -> Callable[..., None]:
        def method(reducer: Any, work: dist.Work, *args: Any) -> None:
            kept[reducer] = work
            original(reducer, work, *args)

        return method

    return [(dist.Reducer, "_set_forward_pass_work_handle", keeping)]


def future_patches(before_wait: Callable[[Any], None]) -> list[Patch]:
    def yielding(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def wait(future: Any) -> Any:
            before_wait(future)
            return original(future)

        return wait

    return [(torch._C.Future, "wait", yielding)]


def wait_functional(outputs: Sequence[torch.Tensor]) -> None:
    """Waits for the functional collectives that fill these tensors. c10d keeps them until then."""
    for output in outputs:
        torch.ops._c10d_functional.wait_tensor(output)


def premul_factor(op: Any) -> float:
    return float(op.__getstate__()[1])


_WITH_SHORTHAND = (
    "allreduce",
    "reduce",
    "broadcast",
    "allgather",
    "reduce_scatter",
    "gather",
    "scatter",
    "barrier",
    "alltoall_base",
    "all_to_all_single",
)


def _or_shorthand(name: str, in_full: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves a call such as `group.broadcast(tensor, 0)` to the base class, which spells it out."""

    def method(group: dist.ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if given and kwargs.keys() <= {"opts"} and hasattr(given[-1], "asyncOp"):
            return in_full(group, *given)
        return getattr(dist.ProcessGroup, name)(group, *args, **kwargs)

    return method


class GroupBase(dist.ProcessGroup):
    """The private methods of a process group, and those that earlier versions name otherwise."""

    supports_coalescing = False
    supports_splitting = False

    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._store = store
        self._name = ""
        self._description = ""

    def __init_subclass__(cls) -> None:
        for earlier, current in {
            "_allgather_base": "all_gather_single",
            "_reduce_scatter_base": "reduce_scatter_single",
            "allgather_into_tensor_coalesced": "all_gather_single_coalesced",
            "reduce_scatter_tensor_coalesced": "reduce_scatter_single_coalesced",
            "alltoall_base": "all_to_all_single",
            "_start_coalescing": "start_coalescing",
            "_end_coalescing": "end_coalescing",
        }.items():
            setattr(cls, earlier, getattr(cls, current))
        for name in _WITH_SHORTHAND:
            setattr(cls, name, _or_shorthand(name, getattr(cls, name)))

    def get_group_store(self) -> dist.Store:
        return self._store

    def getBackendName(self) -> str:
        return _BACKEND

    def _set_group_name(self, name: str) -> None:
        self._name = name

    def _set_group_desc(self, description: str) -> None:
        self._description = description

    @property
    def group_name(self) -> Any:
        return self._name

    @property
    def group_desc(self) -> str:
        return self._description

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        return self
