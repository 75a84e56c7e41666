import math
import os
import pickle
import signal
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial

import rankcheck
import rankcheck.torch as rt
from run_support import only_finding, place_of, states


def unequal_sizes(rank, size):
    dist.all_reduce(torch.ones(3 if rank < 2 else 2))


def test_a_mismatch_shows_the_call_sizes_and_line_of_each_rank():
    finding = only_finding(unequal_sizes, 3)
    place = place_of(unequal_sizes, "all_reduce")
    assert finding["id"] == "torch-run/unequal_sizes/collective-mismatch/subject/all_reduce"
    assert (finding["rank"], finding["status"], finding["case"]["mesh"]) == (2, "new", [3])
    assert states(finding) == {
        "0-1": f"all_reduce(sum) sends 3 float32, expects 3 at {place}",
        "2": f"all_reduce(sum) sends 2 float32, expects 2 at {place}",
    }


def test_a_discrepancy_reads_as_the_report_and_can_be_pickled():
    with pytest.raises(AssertionError, match=r"error\[collective-mismatch\]: ranks") as caught:
        rt.run(unequal_sizes, 3, name="sizes")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert copy.findings == caught.value.findings
    assert copy.findings[0]["subject"] == "sizes"


@pytest.mark.parametrize(
    ("call", "setting"),
    [
        (lambda rank, x: dist.all_reduce(x.double() if rank else x), "dtype"),
        (lambda rank, x: dist.all_reduce(x, [dist.ReduceOp.MIN, dist.ReduceOp.MAX][rank]), "op"),
        (lambda rank, x: dist.broadcast(x, rank), "root"),
        (lambda rank, x: dist.barrier() if rank else dist.all_reduce(x), "collective"),
    ],
)
def test_any_differing_setting_is_a_mismatch(call, setting):
    finding = only_finding(lambda rank, size: call(rank, torch.ones(1)), 2)
    assert finding["message"].startswith(f"ranks disagree on the {setting}")


def test_a_skipped_collective_inside_dtensor_is_blamed_on_the_users_line():
    def log_on_one_rank(rank, size):
        loss = DTensor.from_local(torch.ones(1), init_device_mesh("cpu", (size,)), [Partial()])
        if rank == 0:
            print(loss.full_tensor())

    finding = only_finding(log_on_one_rank, 3)
    assert finding["kind"] == "deadlock"
    assert states(finding)["0"].endswith(place_of(log_on_one_rank, "full_tensor"))
    assert states(finding)["1-2"] == "makes no further call"


def test_a_group_that_only_its_members_make_is_named_as_the_cause():
    def pairs(rank, size):
        for group in [dist.new_group(pair) for pair in ([0, 1], [1, 2]) if rank in pair]:
            dist.barrier(group)

    finding = only_finding(pairs, 3)
    assert finding["id"].endswith("deadlock/subject/new_group")
    assert "ranks [1, 2] to make this group (every rank must call new_group" in finding["message"]


def test_a_rank_may_exit_with_success():
    assert rt.run(lambda rank, size: rank or sys.exit(0), 2) == [None, 1]


@pytest.mark.parametrize("skip", [pytest.skip.Exception, unittest.SkipTest])
def test_a_rank_may_skip_its_test_unless_another_crashes(skip):
    def body(rank, size):
        if rank == 0:
            raise skip("no data")
        dist.all_reduce(torch.tensor([1 // (rank - 2)]))

    with pytest.raises(skip, match="no data"):
        rt.run(body, 2)
    assert only_finding(body, 3)["kind"] == "crash"


def test_sending_first_on_all_ranks_is_a_deadlock():
    def swap(rank, size):
        dist.send(torch.ones(1), 1 - rank)
        dist.recv(torch.ones(1), 1 - rank)

    assert only_finding(swap, 2)["id"].endswith("deadlock/subject/send_receive")


def test_a_call_that_nobody_waits_for_must_still_be_matched():
    def forget(rank, size):
        if rank == 1:
            dist.all_reduce(torch.ones(1), async_op=True)

    assert only_finding(forget, 2)["kind"] == "deadlock"


def test_an_exception_that_strands_the_others_is_one_crash():
    unwound = []

    def divide(rank, size):
        try:
            dist.all_reduce(torch.tensor([1 // (rank - 1)]))
        except RuntimeError:
            pytest.fail("a stranded rank must not see an ordinary exception")
        finally:
            unwound.append(rank)

    with pytest.raises(rankcheck.Discrepancy) as caught:
        rt.run(divide, 3)
    (finding,) = caught.value.findings
    assert (finding["kind"], finding["rank"], finding["site"]) == ("crash", 1, "ZeroDivisionError")
    assert finding["message"].endswith(place_of(divide, "all_reduce"))
    assert states(finding)["0, 2"].startswith("waits for rank 1: all_reduce(sum) sends 1 int64")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert sorted(unwound) == [0, 1, 2]


def test_a_deadlock_inside_a_backward_pass_unwinds():
    def train(rank, size):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        if rank != 1:
            model(torch.ones(2)).sum().backward()

    finding = only_finding(train, 3)
    assert states(finding)["0, 2"].endswith(place_of(train, "backward"))


def test_waiting_for_a_key_that_nobody_sets_is_a_deadlock():
    def wait(rank, size):
        store = dist.group.WORLD.get_group_store()
        if rank == 1:
            store.set("ready", "yes")
        assert store.get("ready") == b"yes"
        if rank == 1:
            store.get("never")

    finding = only_finding(wait, 2)
    assert (finding["kind"], finding["site"], finding["rank"]) == ("deadlock", "store", 1)
    assert finding["message"].endswith(f"never' at {place_of(wait, 'never')}")


def test_polling_for_ever_is_a_deadlock():
    def poll(rank, size):
        if rank < 2:
            work = dist.barrier(async_op=True)
            while not work.is_completed():
                time.sleep(60)

    assert only_finding(poll, 3)["id"].endswith("deadlock/subject/barrier")


def test_a_crash_ends_ranks_that_sleep_until_a_file_appears(tmp_path):
    def download(rank, size):
        if rank == 1:
            raise OSError("disk full")
        while not (tmp_path / "data").exists():
            time.sleep(0.001)

    assert "OSError: disk full" in only_finding(download, 2)["message"]


def rank_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("rank ")]


def test_a_rank_that_spins_is_stopped_by_the_timeout():
    before = rank_threads()

    def spin(rank, size):
        while rank == 1: pass  # noqa: E701 # fmt: skip
        dist.barrier()

    finding = only_finding(spin, 3, timeout=0.5)
    assert finding["kind"] == "deadlock"
    assert place_of(spin, "while") in states(finding)["1"]
    assert rank_threads() == before


def test_a_rank_that_is_stuck_in_native_code_is_left_behind():
    release = threading.Event()
    finding = only_finding(lambda rank, size: release.wait(), 2, timeout=0.5)
    assert finding["site"] == "timeout"
    assert "RANK" not in os.environ
    assert rt.run(lambda rank, size: dist.get_rank(), 2) == [0, 1]
    release.set()
    for thread in rank_threads():
        if thread.name == "rank 0":
            thread.join(1)


@pytest.mark.parametrize("communicates", [True, False])
def test_ctrl_c_ends_a_run_and_its_threads(communicates):
    before = rank_threads()

    def endless(rank, size):
        dist.barrier()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGINT)
        while True:
            if communicates or rank != 1:
                dist.barrier()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            rt.run(endless, 3)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert rank_threads() == before
    assert not dist.is_initialized()
    assert "RANK" not in os.environ


def test_a_failure_that_the_ideal_profile_lacks_is_blamed_on_the_backend():
    def find_nan(rank, size):
        dist.all_reduce(x := torch.tensor([math.nan if rank else 5.0]), dist.ReduceOp.MAX)
        assert x.isnan()

    assert only_finding(find_nan, 2)["cause"] == "backend"


def test_a_failure_is_not_run_again_where_the_profile_made_no_difference():
    calls = []

    def fail(rank, size):
        dist.all_reduce(torch.ones(1))
        calls.append(rank)
        raise ValueError

    assert only_finding(fail, 2)["cause"] == "subject"
    assert sorted(calls) == [0, 1]


@pytest.mark.parametrize(
    "use_gpu",
    [
        lambda: torch.ones(1).cuda(),
        lambda: torch.ones(1, device="cuda"),
        lambda: DTensor.from_local(torch.ones(1), init_device_mesh("cuda", (2,))),
    ],
)
def test_asking_for_a_gpu_says_what_to_change(use_gpu):
    with pytest.raises(rankcheck.CannotRun, match=r"findings\.py:\d+: .*`\.to\(device\)`"):
        rt.run(lambda rank, size: use_gpu(), 2)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"world_size": 0}, "world size: 0"),
        ({"world_size": 10**6}, "between 1 and 1024"),
        ({"profile": "mpi"}, "mpi"),
        ({"seed": -1}, "seed: -1"),
        ({"timeout": 0}, "timeout: 0"),
        ({"trace": "cases.json"}, "must end in .jsonl"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(rankcheck.BadInput, match=complaint):
        rt.run(lambda rank, size: pytest.fail("it ran"), **arguments)


def test_a_tcp_store_is_refused_before_it_can_block():
    with pytest.raises(rankcheck.CannotRun, match="TCPStore would block"):
        rt.run(lambda rank, size: dist.TCPStore("127.0.0.1", 0, size, True), 2)


def test_a_collective_from_another_thread_is_refused():
    def delegate(rank, size):
        with ThreadPoolExecutor() as pool:
            pool.submit(dist.barrier).result()

    with pytest.raises(rankcheck.CannotRun, match="only in its rank's own thread"):
        rt.run(delegate, 2)


def test_a_rank_cannot_start_a_run():
    with pytest.raises(rankcheck.CannotRun, match="ranks of its own"):
        rt.run(lambda rank, size: rt.run(print), 2)


def test_a_world_goes_on_after_a_failed_call():
    def uneven_groups(rank, size):
        if rank == 0:
            dist.new_group()
        unequal_sizes(rank, size)

    def largest(rank, size):
        x = torch.tensor([math.nan if rank else 5.0])
        dist.all_reduce(x, dist.ReduceOp.MAX, dist.new_group())
        return str(x.item()), threading.get_ident()

    with rt.World(3) as world:
        first = world.call(largest).results
        failed = world.call(uneven_groups)
        second = world.call(largest, profile="ideal").results
    assert (failed.finding["kind"], failed.results) == ("collective-mismatch", [])
    assert [value for value, _ in first + second] == ["5.0"] * 3 + ["nan"] * 3
    assert [thread for _, thread in first] == [thread for _, thread in second]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_function_whose_call_runs_nothing_is_refused():
    def generator(rank, size):
        yield

    async def coroutine(rank, size):
        pass

    for lazy in (generator, coroutine, lambda *place: generator(*place)):
        with pytest.raises(TypeError, match="runs none of its code"):
            rt.run(lazy, 2)


def test_a_finding_gives_the_file_and_line_of_its_function():
    def lonely(rank, size):
        return rank == 0 and dist.barrier()

    [origin] = only_finding(lonely, 2)["found_in"]
    assert (origin["file"], origin["line"]) == (__file__, lonely.__code__.co_firstlineno)


def transposed_broadcast(rank, size):
    whole = torch.arange(4.0).view(2, 2)
    dist.broadcast(got := torch.zeros(2, 2).T if rank else whole, 0)
    assert torch.equal(got, whole)


def differing_tags(rank, size):
    (dist.send if rank else dist.recv)(torch.ones(1), 1 - rank, tag=rank + 1)


def permuted_gather(rank, size):
    image = torch.arange(8.0).view(1, 2, 2, 2).to(memory_format=torch.channels_last)
    dist.all_gather_into_tensor(whole := torch.empty(size, 2, 2, 2), image)
    assert torch.equal(whole[:1], image)


@pytest.mark.parametrize(
    ("fn", "profile"),
    [
        (transposed_broadcast, "nccl"),
        (transposed_broadcast, "gloo"),
        (differing_tags, "gloo"),
        (permuted_gather, "nccl"),
    ],
)
def test_what_a_backend_makes_of_arguments_is_blamed_on_it_without_any_reduction(fn, profile):
    assert only_finding(fn, 2, profile)["cause"] == "backend"


def test_a_finding_stands_if_the_run_under_ideal_gets_to_what_cannot_be_simulated():
    def then_gpu(rank, size):
        transposed_broadcast(rank, size)
        torch.ones(1).cuda()

    assert only_finding(then_gpu, 2)["id"].endswith("crash/subject/ValueError")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_collective_that_dies_with_its_thread_is_no_pass():
    def in_background(rank, size):
        (thread := threading.Thread(target=unequal_sizes, args=(rank, size))).start()
        thread.join()

    with pytest.raises(rankcheck.CannotRun, match=place_of(unequal_sizes, "all_reduce")):
        rt.run(in_background, 3)


def test_catching_what_cannot_be_simulated_is_no_pass():
    def logs_errors(rank, size):
        try:
            dist.split_group(split_ranks=[[0, 1]])
        except Exception as error:
            print(error)

    with pytest.raises(rankcheck.CannotRun, match="split_group is not simulated"):
        rt.run(logs_errors, 2)
    assert rt.run(lambda rank, size: rank, 2) == [0, 1]
