"""The same DTensor cases under rt.run and under PyTorch's two simulators, in cases a second.

A case distributes a small tensor, applies an op, and gathers the result. Each timing covers whole
rounds of all cases, after one round that fills DTensor's caches. Simulators take turns, and each
keeps its best timing.
"""

import argparse
import itertools
import threading
import time

import torch
import torch.distributed as dist
from torch.distributed._local_tensor import LocalTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.testing._internal.distributed import fake_pg, multi_threaded_pg

import rankcheck.torch as rt

OPS = [torch.relu, lambda x: x.sum(0), lambda x: (x * 2).t(), lambda x: x.mean(1)]
CASES = list(itertools.product(OPS, [Shard(0), Shard(1), Replicate()]))


def run_cases(mesh):
    whole = torch.arange(mesh.size() * 2.0 * (mesh.size() + 1)).view(mesh.size() + 1, -1)
    return [op(distribute_tensor(whole, mesh, [at])).full_tensor() for op, at in CASES], whole


def timed(size, rounds):
    mesh = init_device_mesh("cpu", (size,))
    results, whole = run_cases(mesh)
    for result, (op, _) in zip(results, CASES, strict=True):
        assert not isinstance(result, DTensor) and torch.allclose(result, op(whole))
    dist.barrier()
    started = time.perf_counter()
    for _ in range(rounds):
        run_cases(mesh)
    dist.barrier()
    return time.perf_counter() - started


def with_rankcheck(size, rounds):
    return max(rt.run(lambda _rank, size: timed(size, rounds), size))


def with_local_tensor(size, rounds):
    dist.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=size)
    try:
        with LocalTensorMode(size):
            return timed(size, rounds)
    finally:
        dist.destroy_process_group()


def with_threaded_group(size, rounds):
    store, seconds = dist.HashStore(), []

    def rank_main(rank):
        dist.init_process_group("threaded", store=store, rank=rank, world_size=size)
        seconds.append(timed(size, rounds))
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
    assert len(seconds) == size
    return max(seconds)


SIMULATORS = {
    "rt.run": with_rankcheck,
    "LocalTensorMode": with_local_tensor,
    "threaded group": with_threaded_group,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[2, 8, 64])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print(f"{'ranks':>5}", *(f"{name:>16}" for name in SIMULATORS))
    for size in options.sizes:
        rounds = max(1, 48 // size)
        timings = [
            [simulator(size, rounds) for simulator in SIMULATORS.values()]
            for _ in range(options.repeats)
        ]
        rates = [rounds * len(CASES) / min(column) for column in zip(*timings, strict=True)]
        print(f"{size:>5}", *(f"{rate:>16.1f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
