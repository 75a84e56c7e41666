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


def train(model, rank):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    torch.manual_seed(100 + rank)
    losses = []
    for _ in range(4):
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


PROGRAMS = [fsdp_training, ddp_training, reductions, tagged_messages]

if __name__ == "__main__":
    rank, world_size = int(sys.argv[1]), int(sys.argv[2])
    dist.init_process_group("gloo", f"file://{sys.argv[3]}", rank=rank, world_size=world_size)
    print(json.dumps({fn.__name__: fn(rank, world_size) for fn in PROGRAMS}))
    dist.barrier()
    dist.destroy_process_group()
