"""A run's collectives, saved as cases for the installed `rankcheck` command."""

import json

import pytest
import torch
import torch.distributed as dist

import gloo_programs
import rankcheck.torch as rt
from run_support import command, only_finding, place_of


def every_collective(rank, size):
    x = torch.arange(3.0) + 10 * rank
    for _ in range(2):
        dist.all_reduce(x.clone(), dist.ReduceOp.MAX)
    dist.reduce(x.clone(), 2)
    dist.reduce_scatter(torch.empty(1), list(x.chunk(3)), dist.ReduceOp.AVG)
    dist.all_gather([torch.empty(3) for _ in range(3)], x)
    dist.gather(x, [torch.empty(3) for _ in range(3)] if rank == 1 else None, 1)
    dist.scatter(torch.empty(1), list(x.chunk(3)) if rank == 1 else None, 1)
    dist.broadcast(x.clone(), 1)
    dist.all_to_all_single(torch.empty(3), x.repeat(rank), [0, 1, 2], [rank] * 3)
    dist.all_reduce(torch.ones(100_000, dtype=torch.bfloat16))
    dist.barrier()
    if rank < 2:
        [dist.send, dist.recv][rank](x, 1 - rank)


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_distinct_call_becomes_a_case_with_its_values_and_line(tmp_path):
    rt.run(every_collective, 3, "gloo", trace=tmp_path / "trace.jsonl")
    first, *_, exchange, large, _barrier, message = cases = read(tmp_path / "trace.jsonl")
    assert len(cases) == 13  # Gloo scatters a list by one all-reduce for each chunk.
    assert first["name"] == place_of(every_collective, "ReduceOp.MAX")
    assert (first["args"], first["profile"]) == ({"collective": "all_reduce", "op": "max"}, "gloo")
    assert first["inputs"][0]["ranks"] == [[0, 1, 2], [10, 11, 12], [20, 21, 22]]
    assert exchange["args"]["splits"] == [[6, 0, 0], [1, 4, 1], [2, 2, 2]]
    assert exchange["inputs"][0]["ranks"][1] == [10, 0, 0, 0, 11, 12]
    assert large["inputs"] == [{"dtype": "bfloat16", "shape": [100_000], "seed": 0}]
    assert (message["mesh"], message["inputs"][0]["shape"]) == ([2], [3])


def test_the_calls_before_a_finding_are_saved_too(tmp_path):
    def hang(rank, size):
        for _ in range(1 + rank):
            dist.barrier()

    only_finding(hang, 2, trace=tmp_path / "trace.jsonl")
    assert [case["args"] for case in read(tmp_path / "trace.jsonl")] == [{"collective": "barrier"}]


@pytest.mark.parametrize("program", [every_collective, gloo_programs.fsdp_training])
@pytest.mark.parametrize("arguments", [["check"], ["replay", "--backend", "gloo"]], ids=str)
def test_the_command_takes_a_trace(tmp_path, program, arguments):
    trace = tmp_path / "trace.jsonl"
    rt.run(program, 3, "gloo", trace=trace)
    assert f"{len(read(trace))} passed, 0 failed, 0 skipped" in command(*arguments, trace)
