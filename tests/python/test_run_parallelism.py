"""PyTorch's own ways of training in parallel run unmodified, and match one process."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    loss_parallel,
    parallelize_module,
)

import rankcheck.torch as rt


def tensor_parallel(model, mesh):
    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def fsdp(model, mesh):
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def ddp(model, mesh):
    return nn.parallel.DistributedDataParallel(model)


def ddp_with_hook(model, mesh):
    def average(_state, bucket):
        work = dist.all_reduce(bucket.buffer(), async_op=True)
        return work.get_future().then(lambda future: future.value()[0] / mesh.size())

    model = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    model.register_comm_hook(None, average)
    return model


def fsdp_over_tensor_parallel(model, mesh):
    return fsdp(tensor_parallel(model, mesh["tp"]), mesh["dp"])


@pytest.mark.parametrize(
    ("shard", "dims"),
    [
        (ddp, {"dp": 3}),
        (ddp_with_hook, {"dp": 3}),
        (fsdp, {"dp": 3}),
        (fsdp, {"replicas": 2, "dp": 3}),
        (tensor_parallel, {"tp": 4}),
        (fsdp_over_tensor_parallel, {"dp": 2, "tp": 2}),
    ],
)
def test_gradients_match_the_unsharded_model(shard, dims):
    torch.manual_seed(0)
    whole = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 2)).double()
    world_size, tp = torch.Size(dims.values()).numel(), dims.get("tp", 1)
    batches = torch.randn(2, world_size // tp, 4, 5).double()

    def gradients(model, steps):
        for batch in steps:
            model(batch).square().mean().backward()
        grads = [weight.grad for weight in model.parameters()]
        return [grad.full_tensor() if isinstance(grad, DTensor) else grad for grad in grads]

    def train(rank, size):
        mesh = init_device_mesh("cpu", tuple(dims.values()), mesh_dim_names=tuple(dims))
        return gradients(shard(copy.deepcopy(whole), mesh), batches[:, rank // tp])

    results = rt.run(train, world_size)
    torch.testing.assert_close(results, [gradients(whole, batches)] * world_size)


def test_a_pipeline_gives_the_gradients_of_the_whole():
    torch.manual_seed(0)
    whole = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3))).double()
    inputs, target = torch.randn(2, 8, 4).double()

    def gradient(rank, size):
        layer = copy.deepcopy(whole[rank])
        schedule = Schedule1F1B(
            PipelineStage(layer, rank, size, torch.device("cpu")), 4, nn.MSELoss()
        )
        schedule.step(*[inputs] * (rank == 0), target=target)
        return layer.weight.grad

    results = rt.run(gradient, 3)
    nn.MSELoss()(whole(inputs), target).backward()
    torch.testing.assert_close(results, [layer.weight.grad for layer in whole])


def test_each_rank_gets_its_own_compiled_code():
    @torch.compile(backend="aot_eager")
    def shifted(shards):
        return shards.full_tensor() + dist.get_rank()

    def call(rank, size):
        mesh = init_device_mesh("cpu", (size,))
        return shifted(distribute_tensor(torch.arange(3.0), mesh, [Shard(0)])).tolist()

    assert rt.run(call, 2) == [[0, 1, 2], [1, 2, 3]]


def test_ranks_leave_loss_parallel_at_different_times():
    logits, labels = torch.randn(4, 6).double(), torch.tensor([0, 5, 2, 3])

    def gradient(rank, size):
        mesh = init_device_mesh("cpu", (size,))
        shards = distribute_tensor(logits, mesh, [Shard(1)]).requires_grad_()
        with loss_parallel():
            nn.functional.cross_entropy(shards, labels).backward()
        return shards.grad.full_tensor()

    expected = (logits.softmax(1) - nn.functional.one_hot(labels)) / 4
    torch.testing.assert_close(rt.run(gradient, 3), [expected] * 3)


@pytest.mark.parametrize("asynchronously", [False, True])
def test_a_checkpoint_loads_at_another_world_size(tmp_path, asynchronously):
    whole = torch.arange(35.0).view(7, 5)

    def save(rank, size):
        state = {"w": distribute_tensor(whole, init_device_mesh("cpu", (size,)), [Shard(0)])}
        if asynchronously:
            checkpoint.async_save(state, checkpoint_id=tmp_path).result()
        else:
            checkpoint.save(state, checkpoint_id=tmp_path)

    def load(rank, size):
        mesh = init_device_mesh("cpu", (2, 2))
        state = {"w": distribute_tensor(torch.zeros(7, 5), mesh, [Replicate(), Shard(1)])}
        checkpoint.load(state, checkpoint_id=tmp_path)
        return torch.equal(state["w"].full_tensor(), whole)

    rt.run(save, 3)
    assert rt.run(load, 4) == [True] * 4
