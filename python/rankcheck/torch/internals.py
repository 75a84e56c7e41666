"""The uses of PyTorch's private API, which a new version can break. The audit has its own."""

import dis
import re
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import torch
import torch.distributed as dist

OLDEST_VERSION = (2, 11)
NEWEST_VERSION = (2, 16)
CONTROL_VERSION = (2, 8)
"""Its public faults, since repaired, test the audit. Nothing else is promised of it."""


def require_supported(version: str) -> None:
    found = tuple(int(part) for part in re.findall(r"\d+", version)[:2])
    if not OLDEST_VERSION <= found <= NEWEST_VERSION and found != CONTROL_VERSION:
        oldest, newest = ("{}.{}".format(*end) for end in (OLDEST_VERSION, NEWEST_VERSION))
        raise ImportError(
            f"rankcheck.torch supports torch {oldest} to {newest}, but torch {version} is "
            f"installed. Run: pip install 'torch=={newest}.*'"
        )
    if not dist.is_available():
        raise ImportError("rankcheck.torch needs a build of torch that has torch.distributed")


require_supported(torch.__version__)

# ruff: noqa: E402
from torch._C import _distributed_c10d
from torch.distributed import _functional_collectives, device_mesh, distributed_c10d
from torch.distributed.checkpoint import _async_thread_executor
from torch.distributed.tensor import DTensor, _collective_utils, _random, _redistribute
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils import _python_dispatch

Patch = tuple[object, str, Callable[[Any], Any]]
"""An owner, the name of its function, and what makes the ranks' version from the original."""

Namespace = dict[str, Any]
Variables = list[tuple[Namespace, dict[str, Any]]]


def variables_of_world() -> Variables:
    """The globals in which c10d keeps a process's groups, as in a new process."""
    tables = ["_pg_map", "_pg_names", "_pg_group_ranks", "_pg_backend_config"]
    tables += ["_tags_to_pg", "_pg_to_tag"]
    settings = {"_group_count": 0, "_backend": None, "_default_pg_init_method": None}
    return [
        (vars(distributed_c10d), {name: {} for name in tables} | settings),
        (vars(distributed_c10d._world), vars(distributed_c10d._World())),
    ]


def variables_of_call() -> Variables:
    """The globals that context managers and seeding change, as a rank starts with them."""
    dispatcher = vars(DTensor._op_dispatcher)
    modes = vars(_python_dispatch)
    planning = (
        "_FORCE_MIN_COST_REDISTRIBUTION_PLAN",
        "_DISABLE_REDISTRIBUTE_TRANSFORM_OPTIMIZATION",
    )
    return [
        (modes, {name: False for name in modes if name.startswith("_is_in_")}),
        (vars(_random), {"_rng_tracker": None}),
        (vars(_redistribute), {k: v for k, v in vars(_redistribute).items() if k in planning}),
        (dispatcher, {"_custom_op_handlers": dict(dispatcher["_custom_op_handlers"])}),
    ]


def isolate_group_names(isolated: bool) -> None:
    """Gives each thread its own table from names to groups, which functional collectives use."""
    _distributed_c10d._set_thread_isolation_mode(isolated)  # type: ignore[attr-defined]


def forget_meshes() -> None:
    """Empties the process-wide caches that would keep every rank's meshes and groups alive."""
    _redistribute._gen_transform_infos.cache_clear()
    getattr(_redistribute, "clear_redistribute_planner_cache", lambda: None)()
    _collective_utils.MeshTopoInfo.build_from_mesh.cache_clear()


def forget_thread() -> None:
    """Empties a thread's own cache while it can: once it has been joined, Python may be ending."""
    getattr(torch._C, "_clear_DTensor_sharding_propagator_cache", lambda: None)()


def forget_plans() -> None:
    """Makes DTensor plan each op anew on this thread."""
    forget_thread()
    DTensor._op_dispatcher.sharding_propagator.propagate_op_sharding.cache.cache_clear()


def is_implicit_zero(tensor: torch.Tensor) -> bool:
    """Autograd has gradients that are known to be zero, and have no memory."""
    return bool(tensor._is_zerotensor())


def mesh_patches(identity: Callable[[], int]) -> list[Patch]:
    """Makes the meshes of different ranks unequal, since they key process-wide caches.

    DeviceMesh does so itself only for a backend named "threaded", and by thread ids, which the
    system uses again.
    """

    def marking(original: Callable[..., None]) -> Callable[..., None]:
        def method(mesh: Any, /, *args: Any, **kwargs: Any) -> None:
            original(mesh, *args, **kwargs)
            mesh._thread_id = identity()
            mesh._hash = None

        return method

    methods = [
        name for name in ("__init__", "__setstate__") if name in vars(device_mesh.DeviceMesh)
    ]
    return [(device_mesh.DeviceMesh, name, marking) for name in methods]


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


FIRST_USE_OF_CUDA = (torch.cuda, "_lazy_init")

# DTensor infers shapes with fake tensors, which call this. Some versions then point the whole
# process at an object that dies with the calling thread. Ranks need no stand-in for CUDA.
FAKING_OF_CUDA = [
    (torch._C, name) for name in ["_ensureCUDADeviceGuardSet"] if hasattr(torch._C, name)
]


def named_group_count() -> int:
    """How many groups this process has named; the next name follows from it."""
    return distributed_c10d._world.group_count


def set_named_group_count(count: int) -> None:
    distributed_c10d._world.group_count = count


_seen_by_kernel: list[torch.Tensor] = []
_library = torch.library.Library("rankcheck", "DEF")
_library.define("collective(Tensor(a!) tensor) -> ()")
_library.impl("collective", _seen_by_kernel.append, "CPU")


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """What a subclass that handles ops itself hands to the kernel of a collective.

    A wrapper of one tensor gives that tensor. One that knows no collectives, as DTensor, raises.
    """
    if not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        return tensor
    if isinstance(tensor, _functional_collectives.AsyncCollectiveTensor):
        return unwrapped(tensor.trigger_wait())
    try:
        with torch.no_grad():
            torch.ops.rankcheck.collective(tensor)
        (inner,) = _seen_by_kernel
    except Exception as error:
        raise TypeError(f"a collective cannot take a {type(tensor).__name__}") from error
    finally:
        _seen_by_kernel.clear()
    return inner


def drop_functional_work(outputs: Sequence[torch.Tensor]) -> None:
    """Takes the work on these tensors out of c10d's registry, which keeps it until a wait."""
    for output in outputs:
        torch.ops._c10d_functional.wait_tensor(output)


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def future_patches(before_wait: Callable[[Any], None]) -> list[Patch]:
    def yielding(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def wait(future: Any) -> Any:
            before_wait(future)
            return original(future)

        return wait

    return [(torch._C.Future, "wait", yielding)]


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


StridedShard = _StridedShard
CAST = torch.ops.aten._to_copy.default


def is_cut_in_order(tensor: DTensor) -> bool:
    """Whether the mesh dims that shard one tensor dim do so from the first to the last."""
    order = getattr(tensor._spec, "shard_order", None) or ()
    return all(list(entry.mesh_dims) == sorted(entry.mesh_dims) for entry in order)


def is_mixing(error: Exception) -> bool:
    """Whether an op was given both plain tensors and DTensors. The error comes from C++."""
    return "got mixed torch.Tensor and DTensor" in str(error)


def is_declined(error: Exception) -> bool:
    """Whether DTensor raised it on purpose or while planning, as opposed to failing in a kernel."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    if "torch.distributed.tensor._sharding_prop" in modules or is_mixing(error):
        return True
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    return (
        last is not None
        and modules[-1].startswith("torch.distributed.tensor.")
        and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )


def is_about_shapes(error: BaseException | None) -> bool:
    """Whether what DTensor rejects is not a layout, but the whole shapes or dtypes it was told of.

    It runs each op on fake tensors of those shapes, and `from_local` can compare the ranks'.
    """
    calls: set[str] = set()
    while error is not None:
        lacks_values = type(error).__module__ == "torch._subclasses.fake_tensor"
        if lacks_values or isinstance(error, NotImplementedError):
            return False
        calls |= {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
        error = error.__cause__
    return not calls.isdisjoint({"_propagate_tensor_meta_non_cached", "check_tensor_meta"})


class Intercepting(_python_dispatch.TorchDispatchMode):
    """Hands each op, also of a backward pass, to `handle(op, args, kwargs)`."""

    def __init__(self, handle: Callable[[Any, Any, dict[str, Any]], Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._handle = handle

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handle(func, args, kwargs or {})


_STANDARD_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def single_precision(dtype: torch.dtype) -> Intercepting:
    """Makes every op use one dtype for all floats of 16 bits and more."""

    def handle(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        def converted(value: Any) -> Any:
            if isinstance(value, torch.dtype) and value in _STANDARD_FLOATS:
                return dtype
            if type(value) is torch.Tensor and value.dtype in _STANDARD_FLOATS:
                return value if op._schema.is_mutable else value.to(dtype)
            return [converted(item) for item in value] if type(value) is list else value

        if op.is_view or op.namespace != "aten":
            return op(*args, **kwargs)
        return op(*map(converted, args), **{k: converted(v) for k, v in kwargs.items()})

    return Intercepting(handle)
