"""What the checks run, once without a mesh and once on every rank.

Each observer returns its results by name. Scripts contain this source, so it uses only PyTorch.
"""

import copy
import inspect
import math
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, distribute_tensor

Results = dict[str, Any]
Observer = Callable[[DeviceMesh | None], Results]
Sharder = Callable[[Any, DeviceMesh], Any]
Publisher = Callable[[DTensor], Iterable[tuple[int, int, int]]]


@dataclass
class Spread:
    """An argument: the whole tensor, and what each rank holds of it."""

    whole: torch.Tensor
    placements: list[Placement]
    ranks: list[torch.Tensor]
    grad: bool = False

    def on(self, mesh: DeviceMesh | None) -> torch.Tensor:
        if mesh is None:
            tensor = self.whole.clone()
        else:
            local = self.ranks[dist.get_rank()]
            tensor = DTensor.from_local(
                local, mesh, self.placements, shape=self.whole.shape, stride=self.whole.stride()
            )
        return tensor.requires_grad_() if self.grad else tensor


def mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """`value` with each item of that kind changed, however deep in lists, tuples and dicts."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(item, kind, change) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(mapped(item, kind, change) for item in value)
    if type(value) in (dict, OrderedDict):
        return type(value)((key, mapped(item, kind, change)) for key, item in value.items())
    return value


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, str | bytes | type | ModuleType | DeviceMesh | nn.Module):
        return ()
    if inspect.isroutine(value):
        return ()
    if hasattr(value, "__array_interface__"):
        return [("items", value.tolist())]
    if hasattr(value, "__dataclass_fields__"):
        return ((field, getattr(value, field)) for field in value.__dataclass_fields__)
    if isinstance(value, set | frozenset):
        return enumerate(sorted(item for item in value if isinstance(item, int | float)))
    if isinstance(value, Sequence | Iterator):
        return enumerate(value)
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    parts = {name: getattr(value, name, None) for name in (*getattr(value, "__dict__", ()), *slots)}
    return [(n, part) for n, part in parts.items() if torch.is_tensor(part) or n[0] != "_"]


def named(name: str, value: Any, within: tuple[int, ...] = ()) -> Results:
    """The tensors and numbers in `value`, as `name`, `name[0]` or `name[key]`."""
    if isinstance(value, torch.Tensor | bool | int | float | complex):
        return {name: value}
    if getattr(getattr(value, "dtype", None), "kind", "?") in "biufc":
        return {name: torch.tensor(value.copy())}
    results: Results = {}
    for key, item in () if id(value) in within else _parts(value):
        results |= named(f"{name}[{key}]", item, (*within, id(value)))
    return results


def as_tensor(value: Any) -> Any:
    """A number keeps all of its digits."""
    if isinstance(value, torch.Tensor):
        return value
    dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    return torch.tensor(value, dtype=next(d for k, d in dtypes.items() if isinstance(value, k)))


def whole(value: Any) -> Any:
    return value.full_tensor() if isinstance(value, DTensor) else value


def seeds_of_backward(outputs: Results) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The outputs that have gradients, and unequal weights for their elements."""
    tensors = [t for t in outputs.values() if isinstance(t, torch.Tensor) and t.requires_grad]
    weights = []
    for tensor in tensors:
        weight = (1 + torch.arange(tensor.numel()) % 7 / 4).to(tensor.dtype).reshape(tensor.shape)
        if isinstance(tensor, DTensor):
            places = [p if type(p) is Shard else Replicate() for p in tensor.placements]
            weight = distribute_tensor(weight, tensor.device_mesh, places, src_data_rank=None)
        weights.append(weight)
    return tensors, weights


def observe_function(
    mesh: DeviceMesh | None,
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    copies: bool = False,
) -> Results:
    """With `copies`, `fn` is given no leaves of the autograd graph, and so may write to them."""
    leaves: list[torch.Tensor] = []
    inputs: list[torch.Tensor] = []

    def place(spread: Spread) -> torch.Tensor:
        leaves.append(spread.on(mesh))
        inputs.append(leaves[-1].clone() if copies and spread.grad else leaves[-1])
        return inputs[-1]

    args, kwargs = mapped((args, kwargs), Spread, place)
    results = named("output", fn(*args, **kwargs)) | named("input", inputs)
    wanted = {index: leaf for index, leaf in enumerate(leaves) if leaf.requires_grad}
    if wanted:
        changed = {k: v for k, v in results.items() if not any(v is leaf for leaf in leaves)}
        outputs, weights = seeds_of_backward(changed or results)
        grads = torch.autograd.grad(outputs, list(wanted.values()), weights, allow_unused=True)
        results |= named("grad", dict(zip(wanted, grads, strict=True)))
    return results


def sharded_copy(module: nn.Module, shard: Sharder, mesh: DeviceMesh | None) -> Any:
    module = copy.deepcopy(module)
    returned = None if mesh is None else shard(module, mesh)
    return returned if isinstance(returned, nn.Module) else module


def unwrapped(module: nn.Module) -> Any:
    return module.module if isinstance(module, nn.parallel.DistributedDataParallel) else module


def with_values(module: nn.Module, seed: int) -> nn.Module:
    """A copy whose parameters are random, so that one element cannot pass for another."""
    module, generator = copy.deepcopy(module), torch.Generator().manual_seed(seed)
    for parameter in module.parameters():
        values = torch.randint(-1024, 1025, parameter.shape, generator=generator)
        parameter.detach().copy_(values / 1024 if parameter.is_floating_point() else values)
    return module


def observe_module(
    mesh: DeviceMesh | None,
    module: nn.Module,
    shard: Sharder,
    inputs: tuple[Any, ...],
    data_sizes: dict[int, int],
    grad: bool,
) -> Results:
    """`data_sizes` has the mesh dims along which batches differ. Gradients are their mean."""
    model = sharded_copy(module, shard, mesh)
    results = named("parameter", dict(unwrapped(model).named_parameters()))
    batches = list(range(math.prod(data_sizes.values())))
    if mesh is not None:
        own = 0
        for dim, size in data_sizes.items():
            own = own * size + mesh.get_local_rank(dim)
        batches = [own]
    outputs = []
    for batch in batches:
        rolled = mapped(inputs, torch.Tensor, lambda x, by=batch: x.roll(by))  # type: ignore[misc]
        outputs.append(named("output", model(*rolled)))
        if grad:
            tensors, weights = seeds_of_backward(outputs[-1])
            # Rolling may leave the inputs as they were, and equal gradients need no averaging.
            torch.autograd.backward(tensors, [weight * (1 + batch / 4) for weight in weights])
    for name, output in outputs[0].items():
        if data_sizes:
            output = torch.stack([torch.as_tensor(whole(each[name])) for each in outputs])
        if data_sizes and mesh is not None:
            places = [Shard(0) if dim in data_sizes else Replicate() for dim in range(mesh.ndim)]
            output = DTensor.from_local(output, mesh, places)
        results[name] = output
    for name, parameter in unwrapped(model).named_parameters():
        if parameter.grad is not None:
            mean = parameter.grad if len(batches) == 1 else parameter.grad / len(batches)
            results[f"grad[{name}]"] = mean
    return results


def observe_optimizer(
    mesh: DeviceMesh | None,
    module: nn.Module,
    shard: Sharder,
    make_optimizer: Callable[[list[nn.Parameter]], Any],
    make_reference: Callable[[list[nn.Parameter]], Any],
    steps: int,
) -> Results:
    model = unwrapped(sharded_copy(module, shard, mesh))
    optimizer = (make_reference if mesh is None else make_optimizer)(list(model.parameters()))
    for step in range(steps):
        # Sharded as parameters, the gradients lie exactly as those do.
        grads = sharded_copy(with_values(module, step), shard, mesh)
        for parameter, grad in zip(model.parameters(), grads.parameters(), strict=True):
            parameter.grad = grad.detach() if parameter.requires_grad else None
        optimizer.step()
    return named("parameter", dict(model.named_parameters()))


def plans_of(
    mesh: DeviceMesh, module: nn.Module, shard: Sharder, publish: Publisher
) -> dict[str, tuple[DTensor, list[tuple[int, int, int]]]]:
    parameters = unwrapped(sharded_copy(module, shard, mesh)).named_parameters()
    return {
        name: (tensor, [(int(start), int(at), int(count)) for start, at, count in publish(tensor)])
        for name, tensor in parameters
        if isinstance(tensor, DTensor)
    }


def split_dims(tensor: DTensor, mesh: DeviceMesh) -> list[int | None]:
    """For each dim of `mesh`, the dim of `tensor` that it splits; None where ranks are replicas."""
    by_name = dict(zip(tensor.device_mesh.mesh_dim_names or (), tensor.placements, strict=False))
    return [getattr(by_name.get(name), "dim", None) for name in mesh.mesh_dim_names or ()]


def observe_transfer(
    mesh: DeviceMesh | None, module: nn.Module, shard: Sharder, publish: Publisher
) -> Results:
    """Each parameter as a receiver rebuilds it: NaN where pieces are missing or overlap."""
    if mesh is None:
        return named("pieces", {n: p.detach().double() for n, p in module.named_parameters()})
    results = {}
    for name, (tensor, pieces) in plans_of(mesh, module, shard, publish).items():
        dims = split_dims(tensor, mesh)
        replica = tuple(mesh.get_local_rank(i) for i, dim in enumerate(dims) if dim is None)
        ranks: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(ranks, (replica, tensor.to_local().detach().flatten(), pieces))
        rebuilt = torch.zeros(tensor.numel()).double()
        claims = {replica: torch.zeros_like(rebuilt) for replica, _, pieces in ranks if pieces}
        for replica, buffer, published in ranks:
            for start, at, count in published:
                rebuilt.narrow(0, start, count).add_(buffer.narrow(0, at, count))
                claims[replica].narrow(0, start, count).add_(1)
        # Replicas may share one cover between them, or each publish a whole one.
        total = sum(claims.values(), torch.zeros_like(rebuilt))
        for own in [total] if (total == 1).all() else [own for own in claims.values() if own.any()]:
            rebuilt[own != 1] = math.nan
        rebuilt /= total
        results[f"pieces[{name}]"] = rebuilt.view(tensor.shape)
    return results


def observe_checkpoint(
    mesh: DeviceMesh | None,
    module: nn.Module,
    shards: tuple[Sharder, Sharder],
    sizes: tuple[Sequence[int], Sequence[int]],
) -> Results:
    """Saves with the first of `shards` and `sizes`, and loads with the second.

    Each mesh takes the first ranks of `mesh`.
    """
    saved, blank = with_values(module, 0), with_values(module, 1)
    if mesh is None:
        return named("loaded", saved.state_dict())
    for buffer in blank.buffers():
        buffer.copy_(buffer == 0)
    with tempfile.TemporaryDirectory() as own_folder:
        shared: list[Any] = [own_folder]
        dist.broadcast_object_list(shared)
        for source, shard, size, transfer in zip(
            (saved, blank), shards, sizes, (dcp.save, dcp.load), strict=True
        ):
            ranks = torch.arange(math.prod(size))
            part = DeviceMesh("cpu", ranks.view(*size), mesh_dim_names=mesh.mesh_dim_names)
            group, state = dist.new_group(ranks.tolist()), {}
            if dist.get_rank() < len(ranks):
                state = unwrapped(sharded_copy(source, shard, part)).state_dict()
                transfer(state, checkpoint_id=shared[0], process_group=group)
            dist.barrier()
    if len(ranks) < mesh.size():
        shared = [{name: whole(value) for name, value in state.items()}]
        dist.broadcast_object_list(shared)
        state = shared[0]
    return named("loaded", state)
