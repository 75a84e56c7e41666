import math
import time
from functools import partial

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._pytree import tree_map_only

import rankcheck
import rankcheck.torch as rt
from run_support import only_finding, raw

DTYPES = [
    *(getattr(torch, name) for name in rankcheck._core.dtype_names),
    torch.int16,
    torch.uint32,
    torch.float8_e8m0fnu,
]


def term(rank, count, dtype):
    """Bytes that differ by rank and position."""
    values = (torch.arange(count * dtype.itemsize) * 7 + rank * 31) % 251
    return (values % 2 if dtype == torch.bool else values).to(torch.uint8).view(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_data_moves_bit_for_bit(dtype):
    def move(rank, size):
        terms = [term(other, 6, dtype) for other in range(size)]
        mine = terms[rank]

        def blank(count):
            return term(9, count, dtype)

        whole, parts = blank(18), [blank(6) for _ in terms]
        dist.all_gather_into_tensor(whole, mine)
        dist.all_gather(parts, mine)
        assert raw(whole) == [byte for t in terms for byte in raw(t)]
        assert list(map(raw, parts)) == list(map(raw, terms))

        parts = [blank(6) for _ in terms]
        dist.gather(mine, parts if rank == 1 else None, dst=1)
        assert rank != 1 or list(map(raw, parts)) == list(map(raw, terms))
        dist.scatter(got := blank(6), terms if rank == 2 else None, src=2)
        assert raw(got) == raw(mine)
        dist.broadcast(got, src=1)
        assert raw(got) == raw(terms[1])

        expected = [byte for t in terms for byte in raw(t[2 * rank : 2 * rank + 2])]
        dist.all_to_all_single(got := blank(6), mine)
        assert raw(got) == expected
        dist.all_to_all(list((got := blank(6)).chunk(3)), list(mine.chunk(3)))
        assert raw(got) == expected

    rt.run(move, 3)


@pytest.mark.parametrize(
    ("op", "expected"), [("SUM", 9), ("AVG", 3), ("PRODUCT", 24), ("MIN", 2), ("MAX", 4)]
)
def test_every_reduction_takes_every_op(op, expected):
    def reduce(rank, size):
        reduce_op = getattr(dist.ReduceOp, op)
        everywhere, at_root, scattered, listed = torch.full((4, 3), rank + 2.0)
        dist.all_reduce(everywhere, reduce_op)
        dist.reduce(at_root, 1, reduce_op)
        dist.reduce_scatter_tensor(scattered[:1], scattered, reduce_op)
        dist.reduce_scatter(listed[:1], list(listed.chunk(3)), reduce_op)
        return [t[0].item() for t in (everywhere, scattered, listed, at_root)]

    assert rt.run(reduce, 3, "ideal") == [[expected] * 3 + [last] for last in (2, expected, 4)]


def test_premul_sum_scales_each_term():
    def reduce(rank, size):
        dist.all_reduce(x := torch.tensor([rank + 1.0]), dist._make_nccl_premul_sum(0.5))
        return x.item()

    assert rt.run(reduce, 3) == [3, 3, 3]


def reduced(values, op, profile, dtype=torch.float32):
    def reduce(rank, size):
        dist.all_reduce(x := torch.tensor([values[rank]]).to(dtype), op)
        return x.item()

    return rt.run(reduce, len(values), profile)[0]


def test_the_profile_decides_what_max_makes_of_nan():
    assert math.isnan(reduced([5.0, math.nan], dist.ReduceOp.MAX, "ideal"))
    assert reduced([math.nan, 5.0], dist.ReduceOp.MAX, "nccl") == 5
    assert math.isnan(reduced([math.nan, 5.0], dist.ReduceOp.MAX, "gloo"))
    assert reduced([5.0, math.nan], dist.ReduceOp.MAX, "gloo") == 5


def test_float8_sums_saturate_under_nccl_only():
    terms = [57344.0, 57344.0]
    assert reduced(terms, dist.ReduceOp.SUM, "nccl", torch.float8_e5m2) == 57344
    assert reduced(terms, dist.ReduceOp.SUM, "ideal", torch.float8_e5m2) == math.inf


def test_uneven_and_empty_parts_arrive():
    def exchange(rank, size):
        rows = torch.full((3, 2), float(rank))
        received = torch.empty(size * rank, 2)
        dist.all_to_all_single(received, rows, [rank] * size, [0, 1, 2])
        assert received[:, 0].tolist() == [peer for peer in range(size) for _ in range(rank)]

        dist.all_gather(parts := [torch.empty(n) for n in range(size)], torch.ones(rank) * rank)
        assert [part.tolist() for part in parts] == [[], [1], [2, 2]]
        dist.reduce_scatter(total := torch.empty(rank), parts)
        assert total.tolist() == [3 * rank] * rank

    rt.run(exchange, 3)


def test_under_ideal_strided_views_are_read_and_written_in_place():
    def reduce(rank, size):
        base = torch.arange(12.0).view(3, 4) + rank
        dist.all_reduce(base.T[1::2])
        gathered = torch.zeros(2, 2 * size)
        dist.all_gather_into_tensor(gathered.T, torch.tensor([rank, 9.0]).expand(2, 2))
        dist.all_reduce(conjugate := torch.tensor([1 + 2j]))
        return base, gathered, conjugate

    expected = torch.arange(12.0).view(3, 4)
    expected[:, 1::2] = 2 * expected[:, 1::2] + 1
    base, gathered, total = rt.run(reduce, 2, "ideal")[0]
    assert torch.equal(base, expected)
    assert gathered.tolist() == [[0, 0, 1, 1], [9, 9, 9, 9]]
    assert total.item() == 2 + 4j


def test_a_collective_on_a_parameter_is_unseen_by_autograd():
    def reduce(rank, size):
        weight = torch.nn.Parameter(torch.ones(2, 2))
        loss = (weight * weight).sum()
        dist.all_reduce(weight)
        dist.all_reduce(weight.T)
        loss.backward()
        return weight.grad[0, 0].item()

    assert rt.run(reduce, 2, "ideal") == [8, 8]


def test_an_async_result_appears_only_after_a_wait_on_every_rank():
    def reduce(rank, size):
        first, second = torch.ones(2, 1)
        dist.all_reduce(first, async_op=True)
        work = dist.all_reduce(second, async_op=True)
        early = second.item()
        work.wait()
        return early, first.item(), second.item()

    assert rt.run(reduce, 3) == [(1, 3, 3)] * 3


def test_a_returned_result_is_complete_on_every_rank_only_if_it_waits_by_itself():
    def reduce(rank, size):
        dist.all_reduce(forgotten := torch.ones(1), async_op=True)
        return forgotten

    def reduce_functionally(rank, size):
        return functional.all_reduce(torch.ones(1), "sum", dist.group.WORLD)

    assert [x.item() for x in rt.run(reduce, 3)] == [1, 1, 1]
    assert [x.item() for x in rt.run(reduce_functionally, 3)] == [3, 3, 3]


def test_an_async_call_takes_the_result_of_the_one_before_it_except_on_gloo():
    def reduce(rank, size):
        whole, part = torch.ones(size), torch.zeros(1)
        dist.reduce_scatter_tensor(part, whole, async_op=True)
        dist.all_gather_into_tensor(total := torch.empty(size), part, async_op=True).wait()
        return total.tolist()

    assert rt.run(reduce, 2) == [[2, 2]] * 2
    assert only_finding(reduce, 2, "gloo")["id"].endswith("crash/backend/InputChanged")


@pytest.mark.parametrize("async_op", [True, False])
def test_so_does_any_call_on_a_part_of_that_result(async_op):
    def reduce(rank, size):
        whole, gathered = torch.ones(2 * size), torch.empty(2 * size)
        works = [dist.all_reduce(part, async_op=True) for part in whole.split([1, 2, 1])]
        dist.all_gather_into_tensor(gathered, whole.chunk(size)[rank], async_op=async_op)
        dist.barrier()
        return [work.wait() for work in works] and gathered.tolist()

    assert rt.run(reduce, 2) == [[2] * 4] * 2
    assert only_finding(reduce, 2, "gloo")["id"].endswith("crash/backend/InputChanged")


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize(
    "start",
    [
        lambda x, rank: dist.all_reduce(x, async_op=True),
        lambda x, rank: (dist.isend if rank else dist.irecv)(x, 1 - rank),
    ],
)
def test_writing_to_the_input_of_a_call_in_flight_is_a_crash(start, waits):
    def write(rank, size, part):
        flat = torch.ones(4)
        works = [start(flat[:2], rank), start(flat[:0], rank)]
        flat.data[part] /= size
        return waits and [work.wait() for work in works]

    rt.run(partial(write, part=slice(2, 4)), 2)
    finding = only_finding(partial(write, part=slice(1, 3)), 2)
    assert finding["site"] == "InputChanged"
    assert f"async call at {__file__}:{start.__code__.co_firstlineno} " in finding["message"]


def test_async_calls_on_two_groups_may_cross():
    def cross(rank, size):
        groups = [dist.new_group(), dist.new_group()]
        tensors = torch.tensor([[1.0], [10.0]])
        futures = [
            dist.all_reduce(tensors[i], group=groups[i], async_op=True).get_future()
            for i in (rank, 1 - rank)
        ]
        doubled = futures[0].then(lambda future: 2 * future.value()[0].item())
        torch.futures.wait_all(futures)
        return doubled.wait(), tensors.flatten().tolist()

    assert rt.run(cross, 2) == [(4, [2, 20]), (40, [2, 20])]


def test_results_arrive_in_the_order_of_their_calls_and_pass_one_that_is_pending():
    def body(rank, _):
        late, shared = torch.zeros(1), torch.zeros(1)
        if rank == 1:
            works = [dist.isend(torch.tensor([float(tag)]), 0, tag=tag) for tag in (3, 2)]
            dist.barrier()
            dist.barrier()
            works.append(dist.isend(torch.ones(1), 0, tag=1))
            return [work.wait() for work in works]
        works = [dist.irecv(to, 1, tag=tag) for to, tag in [(late, 1), (shared, 2), (shared, 3)]]
        dist.barrier()
        seen = (late.item(), shared.item())
        dist.barrier()
        works[0].wait()
        return seen, late.item()

    assert rt.run(body, 2, profile="gloo")[0] == ((0, 3), 1)


def test_polling_lets_the_other_ranks_run():
    def poll(rank, size):
        work = dist.all_reduce(x := torch.ones(1), async_op=True)
        while not work.is_completed():
            time.sleep(0.001)
        return x.item()

    assert rt.run(poll, 3) == [3, 3, 3]


def test_messages_go_round_a_ring():
    def ring(rank, size):
        sent, received = torch.tensor([rank]), torch.tensor([-1])
        ops = [
            dist.P2POp(dist.isend, sent, (rank + 1) % size),
            dist.P2POp(dist.irecv, received, (rank - 1) % size),
        ]
        for work in dist.batch_isend_irecv(ops):
            work.wait()
        return received.item()

    assert rt.run(ring, 4) == [3, 0, 1, 2]


def test_objects_subgroups_and_barriers_work():
    def talk(rank, size):
        pair = dist.new_group([1, 3])
        names = [None, None]
        if rank in (1, 3):
            dist.all_gather_object(names, "x" * rank, group=pair)
        dist.broadcast_object_list(names, src=3)
        dist.barrier()
        dist.monitored_barrier()
        return names

    assert rt.run(talk, 4) == [["x", "xxx"]] * 4


def test_the_shorthand_methods_of_a_group_work():
    def call(rank, size):
        x = torch.tensor([rank + 1.0])
        dist.group.WORLD.allreduce(x, op=dist.ReduceOp.MAX).wait()
        x += rank
        dist.group.WORLD.broadcast(x, 1).wait()
        dist.group.WORLD.allreduce([x]).wait()
        return x.item()

    assert rt.run(call, 2) == [6, 6]


def test_coalesced_calls_work():
    def coalesce(rank, size):
        tensors = [torch.ones(1), torch.ones(2)]
        with dist._coalescing_manager(device=torch.device("cpu"), async_ops=True) as manager:
            for tensor in tensors:
                dist.all_reduce(tensor)
        manager.wait()
        return torch.cat(tensors).tolist()

    assert rt.run(coalesce, 2) == [[2, 2, 2]] * 2


def test_functional_collectives_run_forward_and_backward():
    def compute(rank, size):
        group = dist.group.WORLD
        x = torch.full((size,), rank + 1.0, requires_grad=True)
        functional.all_gather_tensor_autograd(x, 0, group).square().sum().backward()
        results = [
            x.grad,
            functional.all_reduce(x.detach(), "max", group),
            functional.reduce_scatter_tensor(x.detach(), "sum", 0, group),
            functional.all_to_all_single(x.detach(), None, None, group),
            functional.broadcast(x.detach(), 1, group),
            *functional.all_reduce_coalesced([x.detach()], "min", group),
        ]
        dist.all_reduce(results[1])
        return [result.tolist() for result in results]

    assert rt.run(compute, 2)[0] == [[4, 4], [4, 4], [3], [1, 2], [2, 2], [1, 1]]


class Wrapper(torch.Tensor):
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, func, types, args, kwargs=None):
        return func(*tree_map_only(cls, lambda wrapper: wrapper.inner, args), **kwargs or {})


def test_a_wrapper_subclass_hands_over_its_inner_tensor():
    def reduce(rank, size):
        dist.all_reduce(wrapper := Wrapper(torch.ones(1)))
        return wrapper.inner.item()

    assert rt.run(reduce, 2) == [2, 2]


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


def sharded():
    return distribute_tensor(torch.ones(4), init_device_mesh("cpu", (2,)), [Shard(0)])


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: dist.all_reduce(freed()), "needs 16 bytes, but its storage has 0"),
        (lambda: dist.all_gather_into_tensor(freed(), torch.ones(2)), "its storage has 0"),
        (lambda: dist.all_reduce(torch.ones(2, 2).T), "has strides [1, 2]"),
        (lambda: dist.all_gather_into_tensor(torch.ones(4), torch.ones(4)[::2]), "contiguous"),
        (lambda: dist.recv(torch.ones(4)[::2], 1 - dist.get_rank()), "without gaps"),
        (lambda: dist.all_reduce(sharded()), "cannot take a DTensor"),
        (
            lambda: dist.all_reduce(TwoTensor(torch.ones(1), torch.ones(1))),
            "cannot take a TwoTensor",
        ),
        (lambda: dist.all_reduce(torch.ones(1, device="meta")), "meta tensor"),
        (lambda: dist.all_gather([torch.ones(1)], torch.ones(1)), "a list of 2 tensors"),
        (lambda: dist.all_gather_into_tensor(torch.ones(2), torch.ones(1).int()), "mix"),
        (lambda: dist.all_to_all_single(torch.ones(3, 2), torch.ones(3, 2)), "3 rows do not"),
        (lambda: dist.all_to_all_single(torch.ones(2), torch.ones(2), None, [1, 2]), "add up"),
        (lambda: dist.reduce_scatter_tensor(torch.ones(1), torch.ones(3)), "do not divide"),
    ],
)
def test_a_call_that_no_backend_takes_is_a_crash(call, complaint):
    finding = only_finding(lambda rank, size: call(), 2)
    assert finding["kind"] == "crash"
    assert complaint in finding["message"]


@pytest.mark.parametrize(
    ("call", "profile", "complaint"),
    [
        (lambda: dist.all_reduce(torch.ones(1).int(), dist.ReduceOp.AVG), "gloo", "average"),
        (lambda: dist.all_reduce(torch.ones(1).int(), dist.ReduceOp.BOR), "nccl", "BOR"),
        (lambda: dist.all_reduce(torch.ones(1).short()), "nccl", "int16"),
        (lambda: dist.recv(torch.ones(1)), "nccl", "name the sender"),
    ],
)
def test_a_call_that_the_backend_lacks_is_refused(call, profile, complaint):
    with pytest.raises(rankcheck.Unsupported, match=complaint):
        rt.run(lambda rank, size: call(), 2, profile)


@pytest.mark.parametrize(
    "call",
    [
        lambda: dist.all_reduce(torch.ones(1).int(), dist.ReduceOp.BOR),
        lambda: dist.all_reduce(torch.ones(1).to_sparse()),
        lambda: dist.recv(torch.ones(1)),
        lambda: dist.split_group(split_ranks=[[0]]),
    ],
)
def test_a_call_that_only_the_simulator_lacks_is_not_blamed_on_the_rank_that_makes_it(call):
    with pytest.raises(rankcheck.CannotRun, match="not simulated"):
        rt.run(lambda rank, size: rank == 0 and call(), 2, "gloo")


def test_64_ranks_work():
    def gather(rank, size):
        mesh = init_device_mesh("cpu", (8, 8))
        whole = torch.arange(9.0 * 13).view(9, 13)
        shards = distribute_tensor(whole, mesh, [Shard(0), Shard(1)], src_data_rank=None)
        return torch.equal(shards.full_tensor(), whole) and shards.sum().full_tensor().item()

    assert rt.run(gather, 64) == [sum(range(9 * 13))] * 64
