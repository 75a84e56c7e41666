"""Small collectives on Gloo over loopback: `replay` against torch.distributed."""

import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing
from measure import Line, Programs, against, case, require, seeded

RANKS = 2
KINDS = ["all_reduce", "all_gather", "broadcast", "all_to_all"]
CALLS = list(itertools.product(range(2, 34, 2), KINDS)) * 100


def call(kind: str, rank: int, terms: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """What this rank gets, and what it should."""
    own = terms[rank].clone()
    if kind == "all_reduce":
        dist.all_reduce(own)
        return own, terms.sum(0)
    if kind == "broadcast":
        dist.broadcast(own, 0)
        return own, terms[0]
    if kind == "all_gather":
        dist.all_gather_single(out := torch.empty(terms.numel()), own)
        return out, terms.flatten()
    dist.all_to_all_single(out := torch.empty_like(own), own)
    return out, terms.chunk(RANKS, 1)[rank].flatten()


def rank_main(rank: int, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    terms = {count: torch.arange(1.0 * RANKS * count).view(RANKS, -1) for count, _ in CALLS}
    timings = []
    for _ in range(3):
        started = time.perf_counter()
        results = [call(kind, rank, terms[count]) for count, kind in CALLS]
        timings.append(time.perf_counter() - started)
        require(all(torch.equal(*pair) for pair in results), "Gloo gives a wrong result")
    dist.destroy_process_group()
    if rank == 0:
        (folder / "seconds").write_text(str(min(timings)))


def replay(programs: Programs) -> Iterator[Line]:
    """Our time includes starting the ranks. The peer's leaves that out, and its comparisons."""
    torch.multiprocessing.spawn(rank_main, (programs.scratch,), RANKS)
    theirs = len(CALLS) / float((programs.scratch / "seconds").read_text())
    path = programs.write_cases(
        case(
            "collective", [RANKS], seeded("float32", [count], seed=seed), args={"collective": kind}
        )
        for seed, (count, kind) in enumerate(CALLS)
    )
    ours = len(CALLS) / programs.command("replay", "--backend", "gloo", path).seconds
    name = f"`replay --backend gloo`, {RANKS} ranks"
    yield against(name, ours, "cases/s", "torch.distributed", theirs, 1)
