"""Programs that run both on simulated ranks and, as a script, on real Gloo processes."""

import json
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def raw(tensor):
    return bytes(tensor.detach().flatten().view(torch.uint8).tolist()).hex()


def train(model, rank, steps=4):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    torch.manual_seed(100 + rank)
    losses = []
    for _ in range(steps):
        loss = (model(torch.randn(5, 7)) - torch.randn(5, 4)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(raw(loss))
    return losses


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(7, 11), nn.Tanh(), nn.Linear(11, 4))


def fsdp_training(rank, world_size):
    model = small_model()
    mesh = init_device_mesh("cpu", (world_size,))
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    return train(model, rank) + [raw(weight.full_tensor()) for weight in model.parameters()]


def ddp_training(rank, world_size):
    model = nn.parallel.DistributedDataParallel(small_model())
    return train(model, rank) + [raw(weight) for weight in model.parameters()]


def uneven_ddp_training(rank, world_size):
    model = nn.parallel.DistributedDataParallel(small_model())
    with model.join(divide_by_initial_world_size=False):
        losses = train(model, rank, 1 + rank)
    return losses + [raw(weight) for weight in model.parameters()]


def reductions(rank, world_size):
    torch.manual_seed(rank)
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        for op in (dist.ReduceOp.SUM, dist.ReduceOp.MAX, dist.ReduceOp.PRODUCT):
            terms = [torch.randn(8 * world_size).to(dtype) for _ in range(4)]
            if op == dist.ReduceOp.MAX:
                terms[0][rank::5] = torch.nan
            whole, listed = torch.empty(2, 8, dtype=dtype)
            dist.reduce_scatter_tensor(whole, terms[1], op)
            dist.reduce_scatter(listed, list(terms[1].chunk(world_size)), op)
            dist.all_reduce(terms[0], op)
            dist.all_reduce_coalesced(terms[2:], op)
            dist.reduce(terms[1], 1, op)
            results += [whole, listed, terms[0], *terms[2:]] + ([terms[1]] if rank == 1 else [])
    return [raw(result.nan_to_num(123)) for result in results]


def tagged_messages(rank, world_size):
    if rank == 0:
        works = [dist.isend(torch.tensor([tag]), 1, tag=tag) for tag in (1, 2)]
        return [work.wait() for work in works]
    received = torch.zeros(2, 1, dtype=torch.int64)
    if rank == 1:
        dist.recv(received[0], 0, tag=2)
        dist.recv(received[1], 0, tag=1)
    return received.tolist()


def other_dtypes(rank, world_size):
    torch.manual_seed(rank)
    results = []
    for dtype in (torch.float64, torch.float16, torch.int8, torch.uint8, torch.int32, torch.bool):
        for op in ("SUM", "PRODUCT", "MIN", "MAX", *["AVG"] * dtype.is_floating_point):
            term = (100 * torch.randn(13)).to(dtype if dtype.is_floating_point else torch.int32)
            term = term > 0 if dtype == torch.bool else term.to(dtype)
            dist.all_reduce(term, getattr(dist.ReduceOp, op))
            results.append(raw(term.double()))
    return results


def awkward_calls(rank, world_size):
    """What each call leaves in its first argument, or that every rank raises."""

    def own(*shape):
        return torch.arange(1.0 * torch.Size(shape).numel()).view(shape) + 100 * rank

    def each(make):
        return [make(peer) for peer in range(world_size)]

    premul = dist._make_nccl_premul_sum(0.5)
    calls = {
        "empty all_reduce": (dist.all_reduce, own(0)),
        "scalar all_reduce": (dist.all_reduce, own()),
        "premul_sum": (dist.all_reduce, own(2), premul),
        "integer avg": (dist.all_reduce, own(2).int(), dist.ReduceOp.AVG),
        "root outside": (dist.broadcast, own(2), world_size),
        "uneven all_gather": (dist.all_gather, each(lambda peer: own(peer + 1)), own(rank + 1)),
        "reshaping all_gather": (dist.all_gather, each(lambda _: own(2, 3)), own(6)),
        "stacking all_gather": (dist.all_gather_into_tensor, own(world_size, 2), own(2)),
        "flattening all_gather": (dist.all_gather_into_tensor, own(4 * world_size), own(2, 2)),
        "scalar all_gather": (dist.all_gather_into_tensor, own(world_size), own()),
        "empty all_gather": (dist.all_gather_into_tensor, own(0), own(0)),
        "stacked reduce_scatter": (dist.reduce_scatter_tensor, own(2), own(world_size, 2)),
        "flat reduce_scatter": (dist.reduce_scatter_tensor, own(2, 2), own(4 * world_size)),
        "uneven reduce_scatter": (dist.reduce_scatter, own(rank), each(own)),
        "reshaping reduce_scatter": (dist.reduce_scatter, own(6), each(lambda _: own(2, 3))),
        "even all_to_all": (dist.all_to_all, each(lambda _: own(2)), each(lambda _: own(2))),
        "uneven all_to_all": (dist.all_to_all, each(lambda _: own(rank)), each(own)),
        "reshaping all_to_all": (dist.all_to_all_single, own(world_size, 2), own(2 * world_size)),
        "too few splits": (dist.all_to_all_single, own(2), own(2), [1, 1], [1, 1]),
        "transposed on one rank": (dist.all_reduce, own(2, 2) if rank else own(2, 2).T),
        "transposed broadcast": (dist.broadcast, own(2, 2) if rank else own(2, 2).T, 0),
        "strided all_gather": (dist.all_gather_into_tensor, own(2 * world_size), own(4)[::2]),
        "transposed all_to_all": (dist.all_to_all_single, own(6, 2), own(2, 6).T),
        "transposed send": (dist.isend, own(2, 2).T, (rank + 1) % world_size),
        "negative tag": (lambda x: dist.isend(x, (rank + 1) % world_size, tag=-1), own(1)),
    }
    results = {}
    for name, (call, first, *others) in calls.items():
        try:
            call(first, *others)
        except (RuntimeError, ValueError):
            results[name] = "raises"
        else:
            results[name] = first.tolist() if torch.is_tensor(first) else list(map(raw, first))
    return results


PROGRAMS = [
    fsdp_training,
    ddp_training,
    uneven_ddp_training,
    reductions,
    other_dtypes,
    tagged_messages,
    awkward_calls,
]

if __name__ == "__main__":
    rank, world_size = int(sys.argv[1]), int(sys.argv[2])
    dist.init_process_group("gloo", f"file://{sys.argv[3]}", rank=rank, world_size=world_size)
    print(json.dumps({fn.__name__: fn(rank, world_size) for fn in PROGRAMS}))
    dist.barrier()
    dist.destroy_process_group()
