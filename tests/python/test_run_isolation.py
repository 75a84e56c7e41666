"""Ranks behave as processes: nothing leaks between them, between runs, or to the caller."""

import gc
import io
import os
import random
import sys
import time
import warnings
import weakref

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.utils import _python_dispatch
from torch.utils.flop_counter import FlopCounterMode

import rankcheck
import rankcheck.torch as rt


def draw():
    return torch.randn(1).item(), random.gauss(), np.random.randn()


def test_each_rank_draws_from_generators_of_its_own():
    def draws(rank, size):
        first = draw()
        dist.barrier()
        return first, draw()

    expected = []
    for seed in (10, 11, 12):
        torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
        expected.append((draw(), draw()))
    assert rt.run(draws, 3, seed=10) == expected


def test_each_rank_has_its_own_environment_and_settings(tmp_path):
    def observe(rank, size):
        if rank == 1:
            os.environ["ONLY_ONE"] = "set"
            os.chdir(tmp_path)
            torch.set_default_dtype(torch.float64)
            torch.set_grad_enabled(False)
            sys.stdout = io.StringIO()
        dist.barrier()
        return (
            [os.getenv(name) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "ONLY_ONE")],
            [
                os.getcwd() == str(tmp_path),
                torch.ones(1).dtype == torch.float64,
                not torch.is_grad_enabled(),
                isinstance(sys.stdout, io.StringIO),
            ],
        )

    assert rt.run(observe, 3) == [
        (["0", "0", "3", None], [False] * 4),
        (["1", "1", "3", "set"], [True] * 4),
        (["2", "2", "3", None], [False] * 4),
    ]


def test_a_dispatch_mode_stays_on_its_rank():
    def observe(rank, size):
        if rank == 0:
            with FlopCounterMode(display=False):
                dist.barrier()
                return _python_dispatch.is_in_torch_dispatch_mode()
        seen = _python_dispatch.is_in_torch_dispatch_mode()
        dist.barrier()
        return seen

    assert rt.run(observe, 2) == [True, False]


def global_state():
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        dict(os.environ),
        os.getcwd(),
        (torch.get_default_dtype(), torch.is_anomaly_enabled(), torch.get_num_threads()),
        (torch.get_float32_matmul_precision(), torch.backends.cudnn.benchmark),
        (sys.excepthook, sys.stdout, list(sys.path), list(warnings.filters), time.sleep),
        (dist.is_initialized(), dist.get_pg_count(), dist.init_process_group),
        (torch.cuda.is_available, DeviceMesh.__init__),
        dict(DTensor._op_dispatcher._custom_op_handlers),
    )


@pytest.fixture
def settable_flags():
    """Importing PyTorch's test utilities, as other tests do, freezes the flags of its backends."""
    with torch.backends.__allow_nonbracketed_mutation():
        yield


@pytest.mark.parametrize("fails", [False, True])
def test_the_callers_state_is_restored(fails, tmp_path, settable_flags):
    def meddle(rank, size):
        draw()
        os.environ["MEDDLED"] = "yes"
        os.chdir(tmp_path)
        sys.path.append("elsewhere")
        torch.set_default_dtype(torch.float16)
        torch.set_anomaly_enabled(True)
        torch.set_num_threads(7)
        torch.set_float32_matmul_precision("medium")
        torch.backends.cudnn.benchmark = True
        DTensor._op_dispatcher._custom_op_handlers[torch.ops.aten.abs.default] = print
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            dist.barrier(dist.new_group())
            if fails and rank == 0:
                dist.barrier()

    before = global_state()
    with rt.World(3) as world:
        assert (world.call(meddle).finding is not None) == fails
        assert global_state() == before
    assert global_state() == before


def test_a_real_group_of_the_caller_survives(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def count(*_):
        return functional.all_reduce(torch.ones(1), "sum", dist.group.WORLD).item()

    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        assert rt.run(count, 3) == [3, 3, 3]
        assert count() == 1
    finally:
        dist.destroy_process_group()


def redistribute_uneven(rank, size):
    mesh = init_device_mesh("cpu", (2, 2))
    whole = torch.arange(15.0).view(5, 3)
    shards = distribute_tensor(whole, mesh, [Shard(0), Shard(0)])
    moved = (shards + 1).redistribute(mesh, [Shard(1), Shard(0)])
    return moved.to_local().shape, torch.equal(moved.full_tensor(), whole + 1)


UNEVEN_RESULTS = [((rows, columns), True) for columns in (2, 1) for rows in (3, 2)]


def test_no_rank_inherits_the_plans_of_another_or_of_an_earlier_run(monkeypatch):
    monkeypatch.setattr(rt.internals, "forget_meshes", lambda: None)
    for _ in range(12):
        assert rt.run(redistribute_uneven, 4) == UNEVEN_RESULTS


def test_worlds_that_are_open_together_stay_apart():
    with rt.World(4) as first, rt.World(4) as second:
        second.call(lambda rank, size: dist.new_group())
        for world in (first, second, first):
            assert world.call(redistribute_uneven).results == UNEVEN_RESULTS


def test_a_run_leaves_no_group_or_tensor_alive():
    def work(rank, size):
        redistribute_uneven(rank, size)
        never_read = functional.all_reduce(torch.ones(1), "sum", dist.group.WORLD)
        return weakref.ref(dist.group.WORLD), weakref.ref(never_read.elem)

    references = rt.run(work, 4)
    gc.collect()
    assert [reference() for pair in references for reference in pair] == [None] * 8


def test_a_dtensor_saved_in_one_run_loads_in_the_next():
    def ones(size):
        return distribute_tensor(torch.ones(2), init_device_mesh("cpu", (size,)), [Replicate()])

    def save(rank, size):
        torch.save(ones(size), file := io.BytesIO())
        return file.getvalue()

    saved = rt.run(save, 2)
    sums = rt.run(lambda rank, size: ones(size) + torch.load(io.BytesIO(saved[rank])), 2)
    assert sums[1].to_local().tolist() == [2, 2]


def test_a_group_kept_in_shared_memory_is_reported():
    cache = {}
    with pytest.raises(rankcheck.CannotRun, match="rank 1 uses a process group of another rank"):
        rt.run(lambda rank, size: dist.barrier(cache.setdefault("group", dist.group.WORLD)), 2)


def test_the_users_modules_are_imported_once_for_each_rank(tmp_path, monkeypatch):
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings" / "ranks.py").write_text(
        "import os, torch, torch.distributed as dist\n"
        "RANK = int(os.environ['RANK'])\n"
        "dist.all_reduce(COUNT := torch.ones(1))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def load(rank, size):
        from settings import ranks

        dist.barrier()
        import settings.ranks

        return ranks.RANK, ranks.COUNT.item(), settings.ranks is ranks

    for size in (2, 3):
        assert rt.run(load, size) == [(rank, size, True) for rank in range(size)]
    assert "settings" not in sys.modules


def test_a_worker_written_for_spawn_may_make_its_own_group(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_DIST_INIT_BARRIER", "1")

    def worker(rank, size):
        dist.init_process_group("nccl", f"file://{tmp_path}/store", rank=rank, world_size=size)
        dist.all_reduce(x := torch.ones(1), group=dist.new_group(backend="gloo"))
        backend = dist.get_backend()
        dist.destroy_process_group()
        return backend, x.item()

    assert rt.run(worker, 3) == [("nccl", 3)] * 3


def test_a_fixed_world_size_that_is_not_the_worlds_is_reported():
    with pytest.raises(rankcheck.CannotRun, match="world_size=2 on rank 0 of 3"):
        rt.run(lambda rank, size: dist.init_process_group("gloo", rank=rank, world_size=2), 3)
