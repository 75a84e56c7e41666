"""The uses of the private API of tensors, DTensor and dispatch, which a new version can break."""

import dis
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import _functional_collectives, device_mesh
from torch.distributed.tensor import DTensor, _collective_utils, _random, _redistribute
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils import _python_dispatch

Patch = tuple[object, str, Callable[[Any], Any]]
"""An owner, the name of its function, and what makes the ranks' version from the original."""

Namespace = dict[str, Any]
Variables = list[tuple[Namespace, dict[str, Any]]]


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


FIRST_USE_OF_CUDA = (torch.cuda, "_lazy_init")

# DTensor infers shapes with fake tensors, which call this. Some versions then point the whole
# process at an object that dies with the calling thread. Ranks need no stand-in for CUDA.
FAKING_OF_CUDA = [
    (torch._C, name) for name in ["_ensureCUDADeviceGuardSet"] if hasattr(torch._C, name)
]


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


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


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
