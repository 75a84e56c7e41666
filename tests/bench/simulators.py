"""Small DTensor cases under rankcheck and under PyTorch's two simulators.

A peer runs its cases once to fill DTensor's caches, and is then timed on those same cases.
"""

import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.distributed as dist
from measure import Line, Programs, against, case, require, seeded
from torch.distributed._local_tensor import LocalTensor, LocalTensorMode
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.testing._internal.distributed import fake_pg, multi_threaded_pg

import rankcheck.torch as rt

# One rank's side of some cases, which checks their results.
Work = Callable[[DeviceMesh], None]


def timed(size: int, work: Work, repeats: int) -> float:
    mesh = init_device_mesh("cpu", (size,))
    timings = []
    for _ in range(1 + repeats):
        dist.barrier()
        started = time.perf_counter()
        work(mesh)
        dist.barrier()
        timings.append(time.perf_counter() - started)
    return min(timings[1:])


def with_rankcheck(size: int, work: Work, repeats: int) -> float:
    return float(max(rt.run(lambda _rank, _size: timed(size, work, repeats), size)))


def with_local_tensor(size: int, work: Work, repeats: int) -> float:
    dist.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=size)
    try:
        with LocalTensorMode(size):
            return timed(size, work, repeats)
    finally:
        dist.destroy_process_group()
        rt.internals.forget_meshes()


def with_threaded_group(size: int, work: Work, repeats: int) -> float:
    store, seconds = dist.HashStore(), []

    def rank_main(rank: int) -> None:
        dist.init_process_group("threaded", store=store, rank=rank, world_size=size)
        try:
            seconds.append(timed(size, work, repeats))
        except Exception as error:
            multi_threaded_pg.ProcessLocalGroup.exception_handle(error)
            raise
        dist.destroy_process_group()

    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    multi_threaded_pg._install_threaded_pg()
    # Its threads run at once, so PyTorch's own tests give shape inference a lock, too.
    propagator = type(DTensor._op_dispatcher.sharding_propagator)
    unlocked, propagator._fake_mode_lock = propagator._fake_mode_lock, threading.Lock()
    threads = [threading.Thread(target=rank_main, args=(rank,)) for rank in range(size)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    propagator._fake_mode_lock = unlocked
    multi_threaded_pg._uninstall_threaded_pg()
    torch._C._distributed_c10d._set_thread_isolation_mode(False)
    rt.internals.forget_meshes()
    require(len(seconds) == size, "a rank of the threaded group failed")
    return max(seconds)


def rows_to_columns(wholes: list[torch.Tensor], mesh: DeviceMesh) -> None:
    """The lean way: every rank cuts its shard and its right result from the whole."""
    for whole in wholes:
        rows = distribute_tensor(whole, mesh, [Shard(0)], src_data_rank=None)
        local = rows.redistribute(mesh, [Shard(1)]).to_local()
        held = local._local_tensors if isinstance(local, LocalTensor) else {dist.get_rank(): local}
        width = -(-whole.size(1) // mesh.size())
        with torch._C._DisableTorchDispatch():
            for rank, shard in held.items():
                right = whole[:, rank * width : (rank + 1) * width]
                require(torch.equal(shard, right), "a peer gives a wrong shard")


def rows_to_columns_and_back(wholes: list[torch.Tensor], mesh: DeviceMesh) -> None:
    """As a test is usually written: scattered from rank 0, and gathered to be compared."""
    for whole in wholes:
        columns = distribute_tensor(whole, mesh, [Shard(0)]).redistribute(mesh, [Shard(1)])
        require(torch.equal(columns.full_tensor(), whole), "a peer gives a wrong tensor")


def redistribute(size: int, programs: Programs) -> Iterator[Line]:
    """The peers run only the start of the list, since at 256 ranks they take seconds a case."""
    draw = random.Random(0)
    shapes = [[draw.randint(1, 33), draw.randint(1, 33)] for _ in range(100_000 // size)]
    cases = [
        case("redistribute", [size], seeded("float32", shape, "S(0)", seed), args={"to": "S(1)"})
        for seed, shape in enumerate(shapes)
    ]
    few = [torch.randn(shape) for shape in shapes[: max(1, 128 // size)]]
    lean, threaded, gathering = (
        len(few) / simulator(size, partial(work, few), 3 if size < 64 else 1)
        for simulator, work in [
            (with_local_tensor, rows_to_columns),
            (with_threaded_group, rows_to_columns),
            (with_local_tensor, rows_to_columns_and_back),
        ]
    )

    by_file = len(cases) / programs.command("check", "-j1", programs.write_cases(cases)).seconds
    by_library = len(cases) / programs.library_seconds("cases")
    name, unit = f"Shard(0) to Shard(1), {size} ranks", "cases/s"
    for way, ours, target in [
        ("library", by_library, 1000),
        ("`check`", by_file, 500 if size == 2 else 1000),
    ]:
        compare = partial(against, f"{name}, {way}", ours, unit)
        yield compare("LocalTensorMode", gathering, target)
        yield compare("LocalTensorMode, lean", lean, target)
        if way == "library":
            yield compare("threaded group, lean", threaded)


OPS = [torch.relu, lambda x: x.sum(0), lambda x: (x * 2).t(), lambda x: x.mean(1)]
OP_CASES = list(itertools.product(OPS, [Shard(0), Shard(1), Replicate()]))


def distribute_apply_gather(rounds: int, mesh: DeviceMesh) -> None:
    whole = torch.arange(mesh.size() * 2.0 * (mesh.size() + 1)).view(mesh.size() + 1, -1)
    for _ in range(rounds):
        results = [op(distribute_tensor(whole, mesh, [at])).full_tensor() for op, at in OP_CASES]
    for result, (op, _) in zip(results, OP_CASES, strict=True):
        require(torch.allclose(result, op(whole)), "a simulator gives a wrong result")


def torch_run(size: int, _programs: Programs) -> Iterator[Line]:
    rounds = max(1, 48 // size)
    ours, local, threaded = (
        rounds * len(OP_CASES) / simulator(size, partial(distribute_apply_gather, rounds), 2)
        for simulator in (with_rankcheck, with_local_tensor, with_threaded_group)
    )
    name = f"DTensor ops under `rt.run`, {size} ranks"
    yield against(name, ours, "cases/s", "LocalTensorMode", local)
    yield against(name, ours, "cases/s", "threaded group", threaded)
